"""How messages map to events: the `events` section, and each topic's overrides of it."""

import math
import re
from datetime import UTC, datetime, tzinfo
from typing import Any, ClassVar, Literal
from zoneinfo import ZoneInfo

from msgspec import structs

from prmonitor._config.expressions import parse_expression
from prmonitor._config.units import Section, Text, check_url
from prmonitor._events.fields import CLASS_FIELDS, FIELDS, PLAIN_FIELDS, Field

_RESERVED_LABELS = {
    *("model", "version", "class", "window", "metric", "rule", "actual", "predicted", "bound"),
    *("le", "job", "instance", "alertname", "severity", "replica", "diagnosis", "message"),
    *("class_names", "namespace", "pod", "alertstate"),
    *("without", "inf", "nan"),  # not names in PromQL
}


def label_name(field: str) -> str:
    """The Prometheus label that a `group_by` field becomes."""
    return re.sub(r"[^a-zA-Z0-9_]+", "_", field).strip("_")


class Time(Section, frozen=True):
    unit: Literal["s", "ms", "us", "ns", "spreadsheet"] | None = None  # else told by size
    format: Text | None = None  # for strptime; else RFC 3339
    zone: Text | None = None  # of times that name none; else the database's, or UTC

    def __post_init__(self) -> None:
        self.tzinfo()
        if self.format:
            try:
                datetime.strptime(
                    datetime(2000, 1, 1, tzinfo=UTC).strftime(self.format), self.format
                )
            except (ValueError, re.error):
                readable = False
            else:
                readable = bool(re.search("%[YyGcx]", self.format))
            if not readable:
                raise ValueError(
                    f"{self.format!r} is not a strptime format with a year, like '%d/%m/%Y %H:%M'"
                )

    def tzinfo(self) -> tzinfo:
        if self.zone is None:
            return UTC
        try:
            if re.fullmatch(r"[+-]\d\d:?\d\d", self.zone):
                return datetime.strptime(self.zone, "%z").tzinfo or UTC
            return UTC if self.zone.upper() in ("UTC", "Z") else ZoneInfo(self.zone)
        except (KeyError, ValueError, OSError):
            problem = f"{self.zone!r} is not a time zone such as UTC, Europe/Paris or +09:00"
            raise ValueError(problem) from None


class Registry(Section, frozen=True):
    url: Text
    username: Text | None = None
    password: Text | None = None
    ca_file: Text | None = None
    subject: Text | None = None  # else TOPIC-value
    skip: tuple[Text, ...] = ()  # ids of schemas whose messages are rejected

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("give credentials as `username` and `password`, not in the URL")
        check_url(self.url)
        if (self.username is None) != (self.password is None):
            raise ValueError("give both `username` and `password`, or neither")


class Protobuf(Section, frozen=True):
    message: Text
    descriptor_set: Text | None = None

    def __post_init__(self) -> None:
        if not self.descriptor_set and self.message != "inference.ModelInferResponse":
            raise ValueError("give descriptor_set, the file that protoc --descriptor_set_out wrote")


class Events(Section, frozen=True):
    updatable: ClassVar[bool] = False  # whether a message may replace an earlier one with its id

    preset: Text | None = None  # already laid under the other keys by the loader
    registry: Registry | None = None
    protobuf: Protobuf | None = None
    root: Text | None = None
    where: Text | None = None
    fields: dict[str, Text] = {}
    group_by: tuple[Text, ...] = ()
    attributes: tuple[Text, ...] = ()
    examples: bool = False
    argmax: tuple[Literal["prediction", "label"], ...] = ()
    softmax: Literal["auto", "always", "never"] = "auto"  # where a vector is not probabilities
    threshold: float | None = None
    positive_class: Text | None = None
    class_names: tuple[Text, ...] = ()
    aliases: dict[str, str | None] = {}
    match_classes: bool = False  # whether a prediction is free text that names a declared class
    multilabel: bool = False
    separator: str | None = None  # of a set's classes in a text; else any of , ; and |
    no_prediction: Literal["auto", "miss", "reject"] = "auto"  # a miss, unless its key is missing
    missing: tuple[Text, ...] = ()
    ignore_labels: tuple[Text, ...] = ()
    time: Time = Time()

    def __post_init__(self) -> None:
        if len(set(self.class_names)) < len(self.class_names):
            raise ValueError("a name is listed twice in class_names")
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise ValueError("threshold must be a finite number")
        if (
            self.multilabel
            and self.threshold is None
            and "score" in self.fields.keys() - self.group_by
        ):
            raise ValueError(
                "with multilabel, `score` is a score for each class, and needs `threshold`"
            )
        if self.multilabel and any(field.name == "judge" for field in self.extra_fields()):
            raise ValueError("a judge's verdict is one class, so it cannot go with multilabel")
        if self.multilabel and (self.argmax or self.positive_class):
            raise ValueError("multilabel takes `threshold`, and not argmax or positive_class")
        if (
            self.threshold is not None
            and len(self.class_names) not in (0, 2)
            and not self.multilabel
        ):
            raise ValueError("with a threshold, class_names must be two: [negative, positive]")
        if self.multilabel and self.match_classes:
            raise ValueError(
                "match_classes finds one class in an answer, so multilabel cannot use it"
            )
        positive, names = self.positive_class, self.class_names
        if positive and self.threshold is not None and names and positive != names[1]:
            raise ValueError("with a threshold, positive_class must be the second of class_names")
        if positive and names and positive not in (*names, *self.aliases.values()):
            raise ValueError(f"positive_class {positive!r} is not in class_names")
        for name in {*CLASS_FIELDS, "class_names"}.intersection(self.attributes):
            raise ValueError(f"{name} cannot be one of the attributes")
        labels = [label_name(field) for field in self.group_by]
        for field, label in zip(self.group_by, labels, strict=True):
            if not label[:1].isalpha() or label in _RESERVED_LABELS or labels.count(label) > 1:
                raise ValueError(
                    f"group_by {field!r} cannot become the label {label!r}; group by another "
                    f"name, and point that name at {field!r} under `fields`"
                )

    def check(self, config: Any) -> None:
        declared = config.classes or any(model.classes for model in config.models.values())
        if self.match_classes and not declared:
            raise ValueError(
                "match_classes needs the classes: list them in `classes`, or give --classes A,B"
            )

    def extra_fields(self) -> list[Field]:
        """The mapped fields that only accumulators read. A name in `group_by` is only a group."""
        mapped = self.fields.keys() - self.group_by
        if self.multilabel:  # whose scores are the prediction's own
            mapped.discard("score")
        if "judge" in self.attributes:  # such as the judge's name
            mapped.discard("judge")
        return [field for field in FIELDS if field.name in mapped and field.extra]

    def vector_fields(self) -> list[str]:
        """The fields in which a flat list of numbers is one event's scores, and not a batch."""
        return [
            field
            for field in CLASS_FIELDS
            if field in self.argmax
            or "tensor" in parse_expression(self.fields.get(field, field)).calls
        ]

    def of_labels(self) -> "Events":
        """For a plain `id` and `label`. Only what names the classes stays."""
        plain, unread = Events(), ("registry", "protobuf", "root", "where", "fields", "argmax")
        reset = {key: getattr(plain, key) for key in (*unread, "group_by", "attributes")}
        return structs.replace(self, **reset)

    def attribute_names(self) -> list[str]:
        return [name for name in dict.fromkeys(self.attributes) if name not in self.group_by]

    def expressions(self) -> dict[str, str]:
        """Where each field is read from. One that is not mapped is read under its own name."""
        return {
            name: name for name in (*PLAIN_FIELDS, *self.group_by, *self.attributes)
        } | self.fields


class Topic(Events, frozen=True, kw_only=True):
    short = "name"

    name: Text
