"""What `report` and `backtest` are asked. Each field is a flag, and an option in Python."""

import codecs
import difflib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from prmonitor._config.load import presets
from prmonitor._config.schema import Config, JoinSettings
from prmonitor._config.units import Duration, Instant
from prmonitor._errors import InputError
from prmonitor._events.fields import CLASS_FIELDS, FIELDS, PLAIN_FIELDS, flags
from prmonitor._events.time import DAY
from prmonitor._settings import load_config
from prmonitor._sources.files.class_columns import patterns_by_field
from prmonitor._sources.files.content import ReadOptions
from prmonitor._sources.files.frames import Frame
from prmonitor._views.comparison import MARGIN

COLUMNS, CLASSES, READING = "columns", "classes and scores", "reading"  # groups of options
FOR_EVER = Duration(36_500 * DAY)


class Option(NamedTuple):
    help: str
    metavar: str | None = None
    # `repeated` is given once for each value, and `listed` once with commas between the values.
    shape: Literal["one", "switch", "repeated", "listed", "pair", "table", "config"] = "one"
    group: str = ""
    parse: Callable[[str], object] = str  # raises ValueError
    choices: Sequence[str] | None = None


def _option(*arguments: Any, default: object = None, **keywords: Any) -> Any:
    option = Option(*arguments, **keywords)
    default = {"switch": False, "repeated": (), "listed": ()}.get(option.shape, default)
    return field(default=default, metadata={"option": option})


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise ValueError(f"{text!r} is not a number from 0 to 1, such as 0.8")


_of_classes = partial(Option, group=CLASSES)
# Each of these stands for the key of its name under `events`.
_EVENTS_KEYS = {
    "threshold": _of_classes("the prediction is a score, and positive from X up", "X", parse=float),
    "positive_class": _of_classes("the class that scores are of", "CLASS"),
    "argmax": _of_classes(
        "this holds a score for each class, or is one-hot; may be repeated",
        shape="repeated",
        choices=CLASS_FIELDS,
    ),
    "softmax": _of_classes(
        "whether a vector's scores are logits (default: auto, if outside 0 to 1)",
        choices=("auto", "always", "never"),
    ),
    "class_names": _of_classes("the names of indexes, or of a vector's places", "A,B", "listed"),
    "match_classes": _of_classes("predictions are free text that names a class", shape="switch"),
    "multilabel": _of_classes("each event has a set of classes, such as tags", shape="switch"),
    "separator": _of_classes("what stands between a set's classes (default: any of , ; |)", "TEXT"),
    "no_prediction": _of_classes(
        "what a label with no prediction is (default: auto, a miss unless the key is missing)",
        choices=("auto", "miss", "reject"),
    ),
    "ignore_label": _of_classes("skip events with this label", "CLASS", "repeated"),
    "preset": Option("a model server's or a database's log", group=READING, choices=presets()),
}
# The field that each of these names the column of.
_COLUMN_FIELDS = {flag[2:].replace("-", "_"): name for name, flag in flags().items()}


@dataclass(frozen=True, kw_only=True)
class Request:
    """Wherever it takes a path, a `Frame` will do."""

    files: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # by field; "" for none
    events: Mapping[str, Any] = field(default_factory=dict)  # the _EVENTS_KEYS that are given
    predictions: str | None = _option("a file of predictions alone", "FILE", "table")
    labels: str | None = _option(
        "and their labels, paired by id, or else by position", "FILE", "table"
    )
    config: str | Mapping[str, Any] | None = _option(
        "a config file, as for `run`", "FILE", "config"
    )
    group_by: tuple[str, ...] = _option(
        "split by this; may be repeated", "COLUMN", "repeated", COLUMNS
    )
    attribute: tuple[str, ...] = _option(
        "search this for where a fall lies; may be repeated", "COLUMN", "repeated", COLUMNS
    )
    class_columns: tuple[str, ...] = _option(
        "a column for each class, such as 'p_*'; repeat it for the labels' columns",
        "PATTERN",
        "repeated",
        COLUMNS,
    )
    classes: tuple[str, ...] = _option(
        "list these even if unseen, and trust them as they are", "A,B", "listed", CLASSES
    )
    reference: str | None = _option(
        "labelled events that show what is normal", "FILE", "table", CLASSES
    )
    no_header: bool = _option(
        "the first row is an event; columns are 1, 2, ...", None, "switch", READING
    )
    encoding: str | None = _option("such as cp1252 or cp932 (default: Unicode)", group=READING)
    sheet: str | None = _option("the sheet of a workbook", group=READING)
    time_format: str | None = _option("such as '%d/%m/%Y %H:%M'", "FORMAT", group=READING)
    missing: tuple[str, ...] = _option(
        "a value that means none, such as NA", "TEXT", "repeated", READING
    )

    def __post_init__(self) -> None:
        if len(self.sides) == 1 or bool(self.sides) == bool(self.files):
            raise InputError("give either FILE, or both --predictions FILE and --labels FILE")
        for name in patterns_by_field(self.class_columns).keys() & self.columns.keys():
            raise InputError(f"give either --class-columns or --{name} for the {name}")
        try:
            b"  ".decode(codecs.lookup(self.encoding or "utf-8").name, "ignore")
        except (LookupError, ValueError):
            raise InputError(f"--encoding: {self.encoding!r} is not an encoding") from None

    @classmethod
    def options(cls) -> dict[str, Option]:
        columns = dict.fromkeys(_COLUMN_FIELDS, Option("", "COLUMN", group=COLUMNS))
        own = {f.name: f.metadata["option"] for f in fields(cls) if f.metadata}
        return columns | _EVENTS_KEYS | own

    @classmethod
    def of(cls, tables: object, given: Mapping[str, object]) -> Self:
        """From one table or path, or a list of them, and options whose values are of any kind."""
        known = cls.options()
        names = {f"{name}s": name for name, option in known.items() if option.shape == "repeated"}
        names |= {name: name for name in known}
        values: dict[str, Any] = {}
        for name, value in given.items():
            if name not in names:
                [nearest] = difflib.get_close_matches(name, names, n=1, cutoff=0)
                raise TypeError(f"unknown option {name!r}; did you mean {nearest!r}?")
            if value is not None:
                values[names[name]] = _value(known[names[name]], name, value)
        columns = {own: values.pop(name) for name, own in _COLUMN_FIELDS.items() if name in values}
        events = {name: values.pop(name) for name in _EVENTS_KEYS if name in values}
        listed = tables if isinstance(tables, list | tuple) else [] if tables is None else [tables]
        titles = (f"table {at}" if listed[1:] else "table" for at in range(1, len(listed) + 1))
        files = tuple(map(_path, listed, titles))
        return cls(files=files, columns=columns, events=events, **values)

    @classmethod
    def in_keywords(cls, message: str) -> str:
        """A message that offers flags, with their names in Python."""
        flags = {flag_of(name): f"`{name}`" for name in cls.options()}
        return re.sub(r"(?<![\w-])--[a-z-]+", lambda flag: flags.get(flag[0], flag[0]), message)

    @property
    def sides(self) -> tuple[str, ...]:
        return tuple(path for path in (self.predictions, self.labels) if path)

    def read_options(self) -> ReadOptions:
        columns = dict(self.columns)
        if "threshold" in self.events and columns.get("score"):
            columns.setdefault("prediction", columns["score"])
        return ReadOptions(
            columns=columns,
            group_by=self.group_by,
            attributes=self.attribute,
            class_columns=patterns_by_field(self.class_columns),
            encoding=self.encoding,
            sheet=self.sheet,
            time_format=self.time_format,
            missing=frozenset(self.missing),
            header=not self.no_header,
        )

    def load_config(self, *, examples: bool) -> Config:
        """With the options that stand for keys. A column may have any name, so it is quoted."""
        mapped = {name: name for name in self.attribute if name not in PLAIN_FIELDS}
        mapped |= {
            f.name: self.columns[f.name] for f in FIELDS if f.extra and f.name in self.columns
        }
        vectors = () if self.events.get("multilabel") else patterns_by_field(self.class_columns)
        events = {
            **self.events,
            "fields": {name: json.dumps(at) if at else None for name, at in mapped.items()},
            "attributes": self.attribute,
            "examples": examples,
            "threshold": str(self.events.get("threshold", "")),
            "argmax": tuple(dict.fromkeys([*self.events.get("argmax", ()), *vectors])),
        }
        events["ignore_labels"] = events.pop("ignore_label", ())
        sections = {
            "events": {key: value for key, value in events.items() if value},
            "classes": self.classes,
            # These presets' messages hold only half of a pair.
            "join": self.events.get("preset") not in (None, "cloudevents") and {"wait": "3650d"},
            "alerts": self.reference and {"drop": {"reference": self.reference}},
        }
        return load_config(self.config, {key: value for key, value in sections.items() if value})


@dataclass(frozen=True, kw_only=True)
class ReportRequest(Request):
    floor: float | None = _option(
        "exit with status 1 if any class's precision or recall is below X", "X", parse=_share
    )
    compare: tuple[str, str] | None = _option(
        "judge one version against another; exit with status 1 if it is worse",
        "BASELINE CANDIDATE",
        "pair",
    )
    margin: float = _option(
        f"how much lower a precision or recall may be, and be no worse (default: {MARGIN})",
        "X",
        parse=_share,
        default=MARGIN,
    )
    from_: int | None = _option("only events from this time on", "TIME", parse=Instant.parse)
    to: int | None = _option("only events before this time", "TIME", parse=Instant.parse)


@dataclass(frozen=True, kw_only=True)
class BacktestRequest(Request):
    examples: bool = _option("give each incident the ids of some of its errors", shape="switch")


@dataclass(frozen=True, kw_only=True)
class QueueRequest(Request):
    """Its files always pair by id."""

    @classmethod
    def options(cls) -> dict[str, Option]:
        unused = ("predictions", "labels", "reference", "multilabel", "separator")
        return {name: option for name, option in super().options().items() if name not in unused}

    def load_config(self, *, examples: bool) -> Config:
        return replace(super().load_config(examples=examples), join=JoinSettings(FOR_EVER))


def flag_of(option: str) -> str:
    return f"--{option.rstrip('_').replace('_', '-')}"


def _value(option: Option, name: str, value: Any) -> object:
    many = isinstance(value, Iterable) and not isinstance(value, str)
    match option.shape:
        case "switch":
            return bool(value)
        case "config":
            return value if isinstance(value, Mapping) else os.fspath(value)
        case "table":
            is_column = (
                isinstance(value, list | tuple | np.ndarray)
                or len(getattr(value, "shape", ())) == 1
            )
            return _path({name: value} if is_column else value, name)
        case "one":
            return _checked(option, name, value)
        case "listed" if not many:
            return tuple(_text(value).split(",")) if value != "" else ()
    values = tuple(_checked(option, name, each) for each in (value if many else [value]))
    if option.shape == "pair" and len(values) != 2:
        raise InputError(f"{name} takes 2 values")
    return values


def _checked(option: Option, name: str, value: object) -> object:
    if isinstance(value, Iterable) and not isinstance(value, str):
        kind = "a column's name" if option.metavar == "COLUMN" else "one value"
        raise InputError(f"{name} must be {kind}, and not {type(value).__name__}")
    if option.choices and value not in option.choices:
        raise InputError(f"{name} must be one of {', '.join(option.choices)}")
    try:
        return option.parse(_text(value))
    except ValueError as error:
        raise InputError(f"{flag_of(name)}: {error}") from None


def _path(table: object, name: str) -> str:
    return os.fspath(table) if isinstance(table, str | os.PathLike) else Frame.of(table, name)


def _text(value: Any) -> str:
    """A class is the same whether it is given as 1, 1.0 or "1", and as True or "true"."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)
