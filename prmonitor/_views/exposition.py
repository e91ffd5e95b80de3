"""Prometheus's text format. prometheus-client takes ten times as long over per-class series."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress, repeat
from typing import NamedTuple

import msgspec
import numpy as np

from prmonitor._events.arrays import Floats, Ints

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
PREFIX = "prmonitor_"


class Family(NamedTuple):
    kind: str
    help: str


def label_text(labels: Mapping[str, str]) -> bytes:
    return ",".join(f'{name}="{_escape(value)}"' for name, value in labels.items()).encode()


def class_labels(names: Sequence[str]) -> list[bytes]:
    """Each class's label, closing brace included, for `Exposition.add_each`."""
    return [f',class="{_escape(name)}"}} '.encode() for name in names]


class Exposition:
    """Collects samples in any order. An undefined value, None or NaN, gives no series."""

    def __init__(self, families: Mapping[str, Family]) -> None:
        self._families = families
        self._lines: dict[str, list[bytes]] = {name: [] for name in families}

    def add(self, name: str, labels: bytes, value: float | None, suffix: str = "") -> None:
        if value is not None:
            series = (PREFIX + name + suffix).encode() + (b"{%b}" % labels if labels else b"")
            self._lines[name].append(b"%b %b\n" % (series, str(value).encode()))

    def add_each(
        self, name: str, labels: bytes, classes: list[bytes], values: Ints | Floats
    ) -> None:
        defined = ~np.isnan(values)
        numbers = values[defined].tolist()
        if numbers:
            texts = msgspec.json.encode(numbers)[1:-1].split(b",")
            head = b"\n%b{%b" % ((PREFIX + name).encode(), labels)
            parts = zip(repeat(head), compress(classes, defined.tolist()), texts)
            self._lines[name].append(b"".join(chain.from_iterable(parts))[1:] + b"\n")

    def render(self) -> bytes:
        parts = []
        for name, lines in self._lines.items():
            if lines:
                kind, text = self._families[name]
                parts += [f"# HELP {PREFIX}{name} {text}\n# TYPE {PREFIX}{name} {kind}\n".encode()]
                parts += lines
        return b"".join(parts)


def _escape(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")
