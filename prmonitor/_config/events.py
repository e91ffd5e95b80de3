"""How messages map to events: the `events` section, and each topic's overrides of it."""

import re

from prmonitor._config.section import Section, Text

FIELDS = ("id", "timestamp", "model", "version", "prediction", "label", "count", "deleted")
_RESERVED_LABELS = {
    *("model", "version", "class", "window", "metric", "rule", "actual", "predicted", "bound"),
    *("le", "job", "instance", "alertname", "severity", "replica", "diagnosis", "message"),
}


def label_name(field: str) -> str:
    """The Prometheus label that a `group_by` field becomes."""
    return re.sub(r"[^a-zA-Z0-9_]+", "_", field).strip("_")


class Events(Section, frozen=True):
    fields: dict[str, Text] = {}
    group_by: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        labels = [label_name(field) for field in self.group_by]
        for field, label in zip(self.group_by, labels, strict=True):
            if not label[:1].isalpha() or label in _RESERVED_LABELS or labels.count(label) > 1:
                raise ValueError(
                    f"group_by {field!r} cannot become the label {label!r}; group by another "
                    f"name, and point that name at {field!r} under `fields`"
                )

    def field_names(self) -> tuple[str, ...]:
        return (*FIELDS, *self.group_by)


class Topic(Events, frozen=True, kw_only=True):
    name: Text
