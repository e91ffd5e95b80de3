"""The decoder's input, the raw fields that it draws from that, and the ways it can fail."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar, overload

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Column, Encoded, Ints
from prmonitor._events.encoded_sets import EncodedSets

_In = TypeVar("_In")
_Out = TypeVar("_Out")

Headers = Sequence[tuple[str, bytes | None]]
# A column of `RawFields`: True where a null prediction is not the model's answer. See `KeyCheck`.
KEYLESS = "/keyless"


class Parsed(NamedTuple):
    """A message that was not JSON text, already read into the values that JSON would hold."""

    value: Any


Body = bytes | Parsed | None


@dataclass(frozen=True)
class Messages:
    """The bodies of some messages. None is a tombstone.

    The other parts of a Kafka record are slow to fetch, so each is a function that is called only
    if the mapping needs it.
    """

    values: Sequence[Body]
    times: Callable[[], Sequence[int]] | None = None  # epoch milliseconds; negative if unknown
    keys: Callable[[], Sequence[bytes | None]] | None = None
    headers: Callable[[], Sequence[Headers | None]] | None = None


class Lines(Sequence[bytes]):
    """JSON Lines that are parsed in one call, and split only if something asks for a line.

    Every line begins with `{` and ends with `}`, so no JSON value can run on into the next.
    """

    def __init__(self, text: bytes, starts: Ints, stops: Ints) -> None:
        self.text, self.sizes = text, stops - starts
        self._starts, self._stops = starts, stops

    @classmethod
    def of(cls, text: bytes) -> Self | None:
        """Returns None unless every line has that form."""
        codes = np.frombuffer(text, np.uint8)[: len(text) - text.endswith(b"\n")]
        breaks = np.flatnonzero(codes == ord("\n"))
        starts, stops = np.append(0, breaks + 1), np.append(breaks, len(codes))
        if b"\r" in text or (stops == starts).any():
            return None
        braced = (codes[starts] == ord("{")) & (codes[stops - 1] == ord("}"))
        return cls(text, starts, stops) if braced.all() else None

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.text.split(b"\n")[: len(self)])

    @overload
    def __getitem__(self, at: int) -> bytes: ...

    @overload
    def __getitem__(self, at: slice) -> Sequence[bytes]: ...

    def __getitem__(self, at: int | slice) -> bytes | Sequence[bytes]:
        if not isinstance(at, slice):
            return self.text[self._starts[at] : self._stops[at]]
        places = range(len(self))[at]
        return self if places == range(len(self)) else [self[place] for place in places]


@dataclass
class RawFields:
    """Unchecked values, as a column for each field. A field that no row has may be left out."""

    columns: dict[str, list[Any] | Encoded]
    origin: Ints  # each row's index among the messages, ascending
    rejects: list[Reject] = field(default_factory=list)
    extra: dict[str, Column] = field(default_factory=dict)  # those that need no checking
    sets: tuple[EncodedSets, Ints, Ints] | None = None  # in place of the prediction and the label
    was_split: bool = False  # whether rows were items of lists


class Refused(Exception):
    """A message or a value cannot be counted. `reason` is one of `REASONS`."""

    def __init__(self, reason: str, detail: str) -> None:
        self.reason, self.detail = reason, detail

    def at(self, origin: int) -> Reject:
        return Reject(origin, self.reason, self.detail)


class Unavailable(Exception):
    """Something that decoding needs is down; the same messages should be tried again later."""


class Unusable(Unavailable):
    """A registered schema cannot be read with, which is no fault of the messages that name it."""

    def __init__(self, schema: object, cause: object) -> None:
        way_on = f"To reject its messages and read on, add {schema} to registry.skip"
        super().__init__(f"schema {schema} cannot be used: {str(cause)[:300]}. {way_on}")


def too_large(body: bytes, limits: Limits) -> Refused:
    limit = f"limits.message_bytes ({limits.message_bytes:,})"
    return Refused("too_large", f"{len(body):,} bytes, over {limit}")


def too_many_events(events: int, limits: Limits) -> Refused:
    limit = f"limits.message_events ({limits.message_events:,})"
    detail = f"{events:,} events in one message, over {limit}; send them in parts"
    return Refused("too_large", detail)


def too_many_parts(limits: Limits) -> Refused:
    most = f"{limits.message_parts:,} lists, objects or cells"
    detail = f"over {most}, which is ten times limits.message_events; send it in parts"
    return Refused("too_large", detail)


def map_or(
    convert: Callable[[_In], _Out], values: Iterable[_In], rescue: Callable[[int, Exception], _Out]
) -> list[_Out]:
    """Maps at C speed, and replaces each value that raises by `rescue(index, error)`."""
    results: list[_Out] = []
    remaining = map(convert, values)
    while True:
        try:
            results.extend(remaining)
        except (ValueError, TypeError, RecursionError) as error:
            results.append(rescue(len(results), error))
        else:
            return results
