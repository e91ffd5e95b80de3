"""What was taken from the files for each field, so that a report can say."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from prmonitor._events.fields import CLASS_FIELDS, flags
from prmonitor._sources.files.columns import candidates


@dataclass
class Taken:
    columns: dict[str, list[str]] = field(default_factory=dict)  # by field; files may differ
    seen: Counter[str] = field(default_factory=Counter)  # as `Decoder.seen`
    headers: set[str] = field(default_factory=set)  # of tables' class columns
    other_predictions: list[str] = field(default_factory=list)  # columns that were passed over

    multilabel: bool = False

    def add(self, columns: Mapping[str, str], names: Sequence[str]) -> None:
        for name, column in columns.items():
            if column not in self.columns.setdefault(name, []):
                self.columns[name].append(column)
        if "prediction" in columns:
            others = candidates(names, "prediction")
            self.other_predictions += [name for name in others if name not in columns.values()]

    def as_json(self) -> dict[str, str]:
        order = dict.fromkeys(
            name for name in (*CLASS_FIELDS, *self.columns) if name in self.columns
        )
        columns = {name: ", ".join(self.columns[name]) for name in order}
        lists = "sets" if self.multilabel else "batches" if self._batches else None
        return columns | ({"lists": lists} if lists else {})

    def notes(self, chosen: Mapping[str, str]) -> Iterator[str]:
        """Readings that change the figures, and that nobody asked for."""
        if "count" in self.columns and "count" not in chosen:
            yield (
                f"The column {self.columns['count'][0]!r} weights the rows: each stands for that "
                f"many events. To count each row once, give {flags()['count']} ''."
            )
        if self._batches:
            yield (
                "Lists were read as batches, one event for each item. If a list is one event's "
                "set of classes, give --multilabel; if it is one-hot or scores, --argmax."
            )

    @property
    def _batches(self) -> bool:
        return not self.multilabel and any(self.seen[f"{name} lists"] for name in CLASS_FIELDS)
