"""Prometheus's text format. prometheus-client takes ten times as long over per-class series."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, repeat
from typing import NamedTuple

import msgspec
import numpy as np

from prmonitor._events.columns import Floats, Ints
from prmonitor._exports import Family, Point

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PREFIX = "prmonitor_"


def label_text(labels: Mapping[str, str]) -> bytes:
    return ",".join(f'{name}="{_escape(value)}"' for name, value in labels.items()).encode()


def class_labels(names: Sequence[str]) -> list[bytes]:
    """Each class's label, closing brace included, for `Exposition.add_each`."""
    return [f',class="{_escape(name)}"}} '.encode() for name in names]


class _Each(NamedTuple):
    labels: bytes
    classes: list[bytes]
    values: Ints | Floats


class Exposition:
    """Collects samples in any order. An undefined value, None or NaN, gives no series.

    Arrays stay arrays until they are rendered, since their text is ten times their size.
    """

    def __init__(self, families: Mapping[str, Family]) -> None:
        self._families = families
        self._lines: dict[str, list[bytes | _Each]] = {name: [] for name in families}

    def add(self, name: str, labels: bytes, value: float | None, suffix: str = "") -> None:
        if value is not None and value == value:
            series = (PREFIX + name + suffix).encode() + (b"{%b}" % labels if labels else b"")
            self._lines[name].append(b"%b %b\n" % (series, str(value).encode()))

    def add_points(self, points: Iterable[Point], more: Mapping[str, str] = {}) -> None:
        for name, labels, value in points:
            self.add(name, label_text({**labels, **more}), value)

    def add_each(
        self, name: str, labels: bytes, classes: list[bytes], values: Ints | Floats
    ) -> None:
        self._lines[name].append(_Each(labels, classes, values))

    def parts(self) -> Iterator[bytes]:
        for name, lines in self._lines.items():
            kind, text = self._families[name]
            head = f"# HELP {PREFIX}{name} {text}\n# TYPE {PREFIX}{name} {kind}\n".encode()
            for line in lines:
                if part := line if isinstance(line, bytes) else _render(name, *line):
                    yield head + part
                    head = b""


def _render(name: str, labels: bytes, classes: list[bytes], values: Ints | Floats) -> bytes:
    defined = ~np.isnan(values)
    numbers = values[defined].tolist()
    if not numbers:
        return b""
    texts = msgspec.json.encode(numbers)[1:-1].split(b",")
    head = b"\n%b{%b" % ((PREFIX + name).encode(), labels)
    parts = zip(repeat(head), compress(classes, defined.tolist()), texts)
    return b"".join(chain.from_iterable(parts))[1:] + b"\n"


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
