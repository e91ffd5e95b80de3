"""The files of one command: read in turn, paired if they are halves, and their faults kept."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, Self

from msgspec.structs import replace

from prmonitor._config.limits import Limits
from prmonitor._config.schema import Config, Join
from prmonitor._config.units import Duration
from prmonitor._decode.build import Decoded
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._events.rejects import Reject
from prmonitor._events.time import DAY
from prmonitor._sources.files.columns import flag, listed
from prmonitor._sources.files.content import Content, Options
from prmonitor._sources.files.events import halves, read_events
from prmonitor._sources.files.opening import blaming, display_name, open_content
from prmonitor._sources.files.reading import Reading

_MOST_KEPT = 100
_FOR_EVER = Duration(3650 * DAY)
_NO_TIME = "the event has no time, which a backtest needs"

Opened = tuple[Content, Callable[[], int]]


class Inputs:
    """A context manager. Inside it, `config` has a join if the files call for one."""

    def __init__(
        self, paths: Sequence[str], config: Config, options: Options, *, timed: bool = False
    ) -> None:
        if list(paths).count("-") > 1:
            raise InputError("standard input can be read only once")
        if config.limits.message_events == Limits().message_events:  # a file may be two long lists
            config = replace(config, limits=replace(config.limits, message_events=10**7))
        self.config = config
        self.options = options
        self.current = ""  # the name of the file being read
        self.rejected = 0
        self.rejects: list[dict[str, Any]] = []  # the first ones
        self._paths, self._timed = paths, timed
        self._pipes: dict[str, Opened] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if len(self._paths) > 1 and not self.config.join:
            with ExitStack() as stack:
                kinds = [self._halves(path, stack) for path in self._paths]
                self._stack = stack.pop_all()
            if all({field} in kinds for field in CLASS_FIELDS):
                self.config = replace(self.config, join=Join(_FOR_EVER))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def size(self) -> int | None:
        """In bytes, unless there is a pipe among the files."""
        return sum(map(os.path.getsize, self._paths)) if all(map(_is_file, self._paths)) else None

    def batches(self, on_progress: Callable[[int], object] = int) -> Iterator[Batch]:
        """`on_progress` is told how many bytes have been read."""
        done = 0
        for path in self._paths:
            self.current = display_name(path)
            with blaming(path), ExitStack() as stack:
                content, position = self._pipes.get(path) or self._open(path, stack)
                for batch in self._usable(path, content):
                    on_progress(done + position())
                    yield batch
                done += position()

    def _usable(self, path: str, content: Content) -> Iterator[Batch]:
        used, first = False, None
        for decoded in read_events(content, self._reading(path)):
            batch, rejects = _with_times(decoded) if self._timed else decoded
            self.rejected += len(rejects)
            self.rejects += [
                {"file": self.current, "line": line, "reason": reason, "detail": detail}
                for line, reason, detail in rejects[: _MOST_KEPT - len(self.rejects)]
            ]
            first = first or next(iter(rejects), None)
            if len(batch):
                used = True
                yield batch
        if not used:
            raise InputError(_nothing_usable(content, first))

    def _halves(self, path: str, lasting: ExitStack) -> set[str]:
        """A pipe cannot be opened again, so it stays open."""
        with blaming(path), ExitStack() as brief:
            opened = self._open(path, brief if _is_file(path) else lasting)
            if not _is_file(path):
                self._pipes[path] = opened
            return halves(opened[0], self._reading(path))

    def _open(self, path: str, stack: ExitStack) -> Opened:
        chosen = self._reading(path).chosen
        return stack.enter_context(open_content(path, self.options, chosen, self.config.limits))

    def _reading(self, path: str) -> Reading:
        return Reading.of(path, self.config, self.options, timed=self._timed)


def _is_file(path: str) -> bool:
    return path != "-" and os.path.isfile(path)


def _with_times(decoded: Decoded) -> Decoded:
    batch, rejects = decoded
    if batch.timed.all():
        return decoded
    untimed = [Reject(at, "bad_timestamp", _NO_TIME) for at in batch.origin[~batch.timed].tolist()]
    return Decoded(batch.take(batch.timed), sorted(rejects + untimed))


def _nothing_usable(content: Content, first: Reject | None) -> str:
    if not first:
        return "it holds no events"
    message = f"no usable row; {content.unit} {first.origin}: {first.detail}"
    field = "timestamp" if first.detail == _NO_TIME else first.reason.removeprefix("no_")
    if field in (*CLASS_FIELDS, "id", "timestamp") and content.names:
        return f"{message}. Name the {field} with {flag(field)}: there are {listed(content.names)}."
    if first.reason == "bad_timestamp":
        return f"{message}. Give its spelling with --time-format, such as '%d/%m/%Y %H:%M'."
    return message
