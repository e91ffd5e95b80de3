"""The steps that change a monitor, and the search among them for an event that breaks it."""

import copy
import json
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple

from prmonitor._core.accepting import accept
from prmonitor._core.monitor import Monitor
from prmonitor._decode.decoder import dead_letter
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.columns import Encoded, Ints, values_of
from prmonitor._events.time import rfc3339
from prmonitor._state.daemon_records import Command

# By their stored names. Each takes its arguments and its time, and is run again after a crash.
COMMANDS: dict[str, Callable[[Monitor, Any, int], Any]] = {"accept": accept}
_MOST_TRIES = 200  # each costs a load of the state, and finding one event takes up to 20


class Rows(NamedTuple):
    batch: Batch  # whose origins are places in `origins`
    at: int
    origins: Ints
    where: Callable[[int], str]
    unread: int  # the time from which other sources had more to give

    def is_part_of(self, other: object) -> bool:
        return isinstance(other, Rows) and other.origins is self.origins

    def size(self) -> int:
        """Roughly the bytes that keeping it takes."""
        batch = self.batch
        extra = (c.codes if isinstance(c, Encoded) else c for c in batch.extra.values())
        texts = len(batch.classes) + len(batch.segments) + len(batch) * (batch.id is not None)
        return 4000 + 60 * texts + sum(c.nbytes for c in (*batch.columns().values(), *extra))


Step = Rows | Command


def apply(monitor: Monitor, step: Step) -> Any:
    if isinstance(step, Command):
        return COMMANDS[step.command](monitor, step.arguments, step.at)
    return monitor.add(step.batch, step.at, step.unread)[1]


def rehearse(monitor: Monitor) -> None:
    """Judges the open steps that have news, and keeps no verdict."""
    for model in monitor.watched():
        if model.pauses.unjudged_since is not None:
            copy.copy(model.watch).preview(resolve=False, whole=False)


def sift(
    steps: list[Step], saved: Callable[[], Monitor], use: Callable[[Monitor], None]
) -> tuple[list[Step], list[tuple[Step, list[Reject]]]]:
    """The steps that a `saved` monitor can take and then be `use`d, and the rest, as rejects.

    A step that raises may leave the monitor half changed, so each failure starts from a new one.
    """
    usable = _failure(saved(), [], use) is None  # or else every event would get the blame
    kept: list[Step] = []
    faults, monitor, tries, waiting = [], saved(), 0, [steps] if steps else []
    while waiting:
        part = waiting.pop()
        error = _failure(monitor, part, use if usable else lambda _: None)
        if error is None:
            kept += part
            continue
        monitor, tries = saved(), tries + 1
        for step in kept:
            apply(monitor, step)
        first = part[0]
        if len(part) > 1:
            waiting += [part[len(part) // 2 :], part[: len(part) // 2]]
        elif isinstance(first, Rows) and len(first.batch) > 1 and tries < _MOST_TRIES:
            half = len(first.batch) // 2
            for rows in (slice(half, None), slice(half)):
                waiting.append([first._replace(batch=first.batch.take(rows))])
        else:
            faults.append((first, [dead_letter(at, error, text) for at, text in _texts(first)]))
    return kept, faults


def _failure(
    monitor: Monitor, steps: list[Step], use: Callable[[Monitor], None]
) -> Exception | None:
    try:
        for step in steps:
            apply(monitor, step)
        use(monitor)
    except sqlite3.DatabaseError:
        raise
    except Exception as error:
        return error
    return None


def _texts(step: Step) -> list[tuple[int, str]]:
    """Each event in the plain format, in which it can be posted again."""
    if isinstance(step, Command):
        return [(0, repr(step))]
    batch, texts = step.batch, []
    extra = {name: values_of(column) for name, column in batch.extra.items()}
    for row, origin in enumerate(batch.origin.tolist()):
        classes = {"prediction": batch.predicted[row], "label": batch.actual[row]}
        event: dict[str, Any] = {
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
