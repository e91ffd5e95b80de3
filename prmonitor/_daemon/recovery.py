"""Keeps an event that raises an exception in our own code from costing any other event."""

import json
import logging
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from prmonitor._aggregate.reference import References
from prmonitor._config.schema import Config
from prmonitor._daemon.rejects import Rejects
from prmonitor._decode.decoder import dead_letter
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.columns import Encoded, Ints, values_of
from prmonitor._events.time import rfc3339
from prmonitor._pipeline.pipeline import Checkpoint, Pipeline
from prmonitor._state.log import Command
from prmonitor._state.store import DaemonState, Store

log = logging.getLogger(__name__)
_T = TypeVar("_T")

# By their stored names. Each takes its arguments and its time, and is run again after a crash.
COMMANDS: dict[str, Callable[[Pipeline, Any, int], None]] = {
    "accept": Pipeline.accept,
    "delete_model": Pipeline.delete_model,
    "erase": Pipeline.erase,
    "hand_out": lambda pipeline, ids, _: pipeline.queue.hand_out(ids),
}
_MOST_RESOLVED = 500
_MOST_UNSAVED_BYTES = 48 * 2**20
_MOST_TRIES = 200  # each costs a load of the state, and finding one event takes up to 20


class _Unsaved(NamedTuple):
    batch: Batch  # whose origins are places in `origins`
    at: int
    origins: Ints
    where: Callable[[int], str]
    unread: int
    at_once: bool  # whether they are counted before `count` returns, so that it can tell of faults

    def size(self) -> int:
        """Roughly the bytes that keeping it takes."""
        batch = self.batch
        extra = (c.codes if isinstance(c, Encoded) else c for c in batch.extra.values())
        texts = len(batch.classes) + len(batch.segments) + len(batch) * (batch.id is not None)
        return 4000 + 60 * texts + sum(c.nbytes for c in (*batch.columns().values(), *extra))


_Change = _Unsaved | Command


class Guard:
    """Holds the pipeline, and every change to it since the last checkpoint.

    When the pipeline raises, it is made again from the checkpoint, and the changes are bisected.
    Those at fault go to the dead letters, and the rest are made again.
    """

    def __init__(
        self,
        config: Config,
        references: References,
        store: Store,
        saved: Checkpoint | None,
        rejects: Rejects,
        still_alive: Callable[[], object],
    ) -> None:
        self._config, self._references, self._store = config, references, store
        self._rejects, self._still_alive = rejects, still_alive
        self.pipeline = self._pipeline(saved)
        self._changes: list[_Change] | None = []  # None once too many have waited for a full disk
        self._bytes, self._rules_broken = 0, False

    @property
    def full(self) -> bool:
        """Whether it is time for a checkpoint, so that it can let go of the changes."""
        return self._bytes >= _MOST_UNSAVED_BYTES

    def count(
        self, batch: Batch, at: int, where: Callable[[int], str], unread: int, *, at_once: bool
    ) -> list[tuple[Reject, int]]:
        """Returns a reject for each row that was not counted, with its number of events."""
        if not len(batch):
            return []
        numbered = replace(batch, origin=np.arange(len(batch)))
        events = _Unsaved(numbered, at, batch.origin, where, unread, at_once)
        refused = self.apply(events)
        counts = [int(batch.count[reject.origin]) for reject in refused]
        return list(zip(self._reject(events, refused), counts, strict=True))

    def apply(self, change: _Change) -> list[Reject]:
        self._bytes += 1000 if isinstance(change, Command) else change.size()
        if self._bytes > 3 * _MOST_UNSAVED_BYTES:
            self._changes = None
        elif self._changes is not None:
            self._changes.append(change)
        try:
            return _apply(self.pipeline, change)
        except Exception as error:
            return self._recover(error, change)

    def do(self, work: Callable[[Pipeline], _T]) -> _T:
        """A second failure is no event's fault, and is raised."""
        try:
            return work(self.pipeline)
        except Exception as error:
            self._recover(error)
        return work(self.pipeline)

    def try_rules(self, work: Callable[[Pipeline], object]) -> bool:
        """Open steps that cannot be evaluated are no reason to stop counting."""
        try:
            return not self._rules_broken and bool(self.do(work))
        except Exception as error:
            if isinstance(error, sqlite3.DatabaseError) or self._changes is None:
                raise
            log.exception("the rules fail on an open step, and no unsaved event is the cause")
            self._rules_broken = True
            return False

    def configure(self, config: Config, references: References, now: int) -> None:
        self._config, self._references = config, references
        self.do(lambda pipeline: pipeline.configure(config, references))
        self.try_rules(lambda pipeline: pipeline.evaluate_open(now))

    def save(self, daemon: Callable[[], DaemonState], uncounted: int) -> None:
        self._rules_broken = False
        self.try_rules(Pipeline.dry_run)  # the last moment at which an event can be taken out again
        self.do(lambda pipeline: self._store.save(pipeline.checkpoint(), daemon(), uncounted))
        self._changes, self._bytes = [], 0

    def _recover(self, error: Exception, current: _Change | None = None) -> list[Reject]:
        """Makes the pipeline again, less what is at fault. Returns the current events' rejects."""
        if isinstance(error, sqlite3.DatabaseError) or self._changes is None:
            raise error
        log.error("going back to the last checkpoint to find an event at fault", exc_info=error)
        self._changes, faults = self._bisect(self._changes)
        self._restore([])
        refused = [(change, _apply(self.pipeline, change)) for change in self._changes]
        self._bytes = max(self._bytes, _MOST_UNSAVED_BYTES)  # to save at once
        for change, rejects in faults:
            if isinstance(change, Command):
                self._rejects.add(rejects, lambda _: "a command", change.at)
            elif not _is_part(change, current):
                self._reject(change, rejects)
        return [r for change, found in refused + faults if _is_part(change, current) for r in found]

    def _bisect(
        self, changes: list[_Change]
    ) -> tuple[list[_Change], list[tuple[_Change, list[Reject]]]]:
        """The changes that the saved pipeline can take, and the rest with their dead letters."""
        self._restore([])
        usable = self._failure([], self._use) is None  # or else every event would get the blame
        kept: list[_Change] = []
        faults, tries, waiting = [], 0, [changes] if changes else []
        self._restore(kept)
        while waiting:
            part = waiting.pop()
            if (error := self._failure(part, self._use if usable else Pipeline.flush)) is None:
                kept += part
                continue
            self._restore(kept)  # since what raised may have left it half changed
            first, tries = part[0], tries + 1
            if len(part) > 1:
                waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
            elif isinstance(first, _Unsaved) and len(first.batch) > 1 and tries < _MOST_TRIES:
                half = len(first.batch) // 2
                for rows in (slice(half, None), slice(half)):
                    waiting.append([first._replace(batch=first.batch.take(rows))])
            else:
                faults.append((first, [dead_letter(at, error, text) for at, text in _texts(first)]))
        return kept, faults

    def _failure(
        self, changes: list[_Change], then: Callable[[Pipeline], None]
    ) -> Exception | None:
        try:
            for change in changes:
                _apply(self.pipeline, change)
            then(self.pipeline)
        except sqlite3.DatabaseError:
            raise
        except Exception as error:
            return error
        return None

    def _use(self, pipeline: Pipeline) -> None:
        """All that is done with a pipeline, besides changing it."""
        pipeline.evaluate_open()
        pipeline.snapshot()
        with suppress(sqlite3.OperationalError):
            self._store.dry_run(pipeline.checkpoint())

    def _restore(self, changes: list[_Change]) -> None:
        self._still_alive()
        found = self._store.load(self._config, self._references)
        self.pipeline = self._pipeline(found[0] if found else None)
        for change in changes:
            _apply(self.pipeline, change)

    def _pipeline(self, saved: Checkpoint | None) -> Pipeline:
        ids, history = self._store.ids, self._store.history
        return Pipeline(
            self._config,
            self._references,
            ids,
            saved,
            most_resolved=_MOST_RESOLVED,
            history=history,
            queues=True,
        )

    def _reject(self, events: _Unsaved, rejects: list[Reject]) -> list[Reject]:
        traced = [each._replace(origin=int(events.origins[each.origin])) for each in rejects]
        self._rejects.add(traced, events.where, events.at)
        return traced


def _apply(pipeline: Pipeline, change: _Change) -> list[Reject]:
    if isinstance(change, Command):
        COMMANDS[change.command](pipeline, change.arguments, change.at)
        return []
    refused = pipeline.process(change.batch, change.at, change.unread).rejects
    if change.at_once:
        pipeline.flush()
    return refused


def _is_part(part: _Change, whole: _Change | None) -> bool:
    return (
        isinstance(part, _Unsaved) and isinstance(whole, _Unsaved) and part.origins is whole.origins
    )


def _texts(change: _Change) -> list[tuple[int, str]]:
    """Each event in the plain format, in which it can be posted again."""
    if isinstance(change, Command):
        return [(0, repr(change))]
    batch, texts = change.batch, []
    extra = {name: values_of(column) for name, column in batch.extra.items()}
    for row, origin in enumerate(batch.origin.tolist()):
        classes = {"prediction": batch.predicted[row], "label": batch.actual[row]}
        event: dict[str, object] = {
            **({} if batch.id is None else {"id": batch.id[row]}),
            "timestamp": rfc3339(int(batch.time[row])),
            **batch.segments[batch.segment[row]].labels(),
            **{name: batch.classes[code] for name, code in classes.items() if code != NO_CLASS},
            "count": int(batch.count[row]),
            **({"deleted": True} if batch.deleted is not None and batch.deleted[row] else {}),
            **{name: column[row] for name, column in extra.items()},
        }
        texts.append((origin, json.dumps(event, default=str)))
    return texts
