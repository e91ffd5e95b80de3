"""All that the daemon knows of a source of events."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from prmonitor._config.schema import Config, Setting
from prmonitor._events.batch import Batch, Reject


class Delivery(NamedTuple):
    batch: Batch
    rejects: list[Reject]
    where: Callable[[int], str]  # an origin, in words
    cursor: Any  # plain values, never changed afterwards, that are saved with these counts
    backlog: bool  # whether part of a backlog is still to come
    save_now: bool = False  # for a cursor that a restart could not find again
    unfinished: bool = False  # whether there may be more, backlog or not: the join waits for it


class Status(NamedTuple):
    up: bool
    samples: Sequence[tuple[str, Mapping[str, str], float | None]] = ()  # family, labels, value
    notices: Mapping[str, Any] = {}  # for the page; those of one name are added up
    seen: Counter[str] = Counter()  # what its decoders have noticed, for the input warnings


class Sink(Protocol):
    """A source that calls neither of these for two minutes is taken to have stalled."""

    def deliver(self, delivery: Delivery) -> None:
        """Returns once it is counted. The daemon is not ready before each source's first."""

    def wait(self, seconds: float) -> bool:
        """Returns True, and at once, when it is time to stop."""


class Source(Protocol):
    setting: ClassVar[Setting[Any]]  # its key in the config
    name: str  # under which its cursor is saved
    families: dict[str, tuple[str, str]]  # each metric's type and help

    @classmethod
    def configured(cls, config: Config) -> Sequence[Self]:
        """Those that the config asks for."""

    def run(self, cursor: Any, sink: Sink) -> None:
        """A thread's whole work, from the saved cursor or None."""

    def status(self) -> Status: ...
