"""The contract between a source of events and the rest of the program."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from prmonitor._config.events import Events
from prmonitor._config.schema import Config, Setting
from prmonitor._decode.build import Decoded
from prmonitor._events.batch import Batch, Reject
from prmonitor._events.columns import Ints
from prmonitor._exports import Family, Point


class Delivery(NamedTuple):
    """Decoded messages, and the cursor from which to read on after them. It may be empty."""

    batch: Batch
    rejects: list[Reject]
    where: Callable[[int], str]  # describes an origin for the log, as in "topic t ... offset 7"
    cursor: Any  # plain values, never changed afterwards, that are saved with these counts
    backlog: bool  # whether part of a backlog is still to come, which holds alerts
    save_now: bool = False  # whether to checkpoint at once, as a restart could not find this cursor
    unfinished: bool = False  # whether more may come, backlog or not, so that the join must wait


class Status(NamedTuple):
    """A source's health and figures at one moment."""

    up: bool
    points: Sequence[Point] = ()  # for /metrics, each in one of the source's `families`
    notices: Mapping[str, bool | list[str]] = {}  # for the page; those of one name are added up
    seen: Counter[str] = Counter()  # its decoders' signs of misread input
    down: str | None = None  # why nothing can be read, free of secrets; None until a try has failed


class SampledMessages(NamedTuple):
    """Some messages, and what they became."""

    unit: str  # what a number counts, such as "line"
    numbers: Ints  # each message's line, row or offset
    decoded: Decoded  # its origins index `numbers`


class SourceSample(NamedTuple):
    """What `prmonitor check` shows of one topic, table or the like, in the order shown."""

    title: str = ""
    warnings: Sequence[str] = ()
    messages: Sequence[SampledMessages] | None = None  # None if they could not be read
    mapping: Events = Events()  # that the messages were read by
    seen: Counter[str] | None = None  # its decoder's; with it, the guards against misreading apply


class Sink(Protocol):
    """The daemon, as a source sees it.

    A source that calls neither method for two minutes is taken to have stalled.
    """

    def deliver(self, delivery: Delivery) -> None:
        """Counts the delivery, and returns when that is done or the daemon is stopping.

        The daemon is not ready until each source has made a delivery with no backlog, so a source
        with nothing to read must make an empty one.
        """

    def wait(self, seconds: float) -> bool:
        """Sleeps for that long. Returns True, and at once, when the source is to stop."""


class Source(Protocol):
    """Something that the daemon reads events from, such as Kafka or a table.

    A new source is a class that fits this, listed in `SOURCES`. It must pass
    `tests/sources/test_source_contract.py`. Its module is imported by every command, so it should
    import its client library only once it is configured.
    """

    setting: ClassVar[Setting[Any]]  # its key in the config, and the type of that key's value
    families: ClassVar[dict[str, Family]]  # the metrics that `status` gives
    name: str  # unique among sources, and stable, since the cursor is saved under it

    @classmethod
    def configured(cls, config: Config) -> Sequence[Self]:
        """Returns the sources of this kind that the config asks for, which may be none.

        It connects to nothing. It raises InputError for settings that can never work, such as
        those that need a library which is not installed.
        """

    def run(self, cursor: Any, sink: Sink) -> None:
        """Reads and delivers until `sink.wait` says to stop. It is called once, on its own thread.

        `cursor` is that of the last delivery that was saved, or None at the first start. Reading
        must go on from exactly there, so that each event counts once through a crash.

        An outage is no error: the source shows it in `status`, logs it at a bounded rate, and
        tries again. Anything that it raises stops the daemon.
        """

    def status(self) -> Status:
        """Returns the present health and metrics, without waiting for anything.

        Other threads call it at any time, even before `run`.
        """

    def samples(self) -> Iterator[SourceSample]:
        """Reads a few messages for `prmonitor check`, and changes nothing where they come from.

        It is called in place of `run`. A config is often checked far from its servers, so one that
        cannot be reached gives a warning. If a server answers, and what it holds cannot fit the
        config, this raises InputError.
        """
