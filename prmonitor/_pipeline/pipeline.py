"""The core that `run`, `report` and `backtest` all drive: batches in, snapshots out."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from prmonitor._aggregate.aliases import former_names, renamed_rows
from prmonitor._aggregate.history import Slice
from prmonitor._aggregate.reference import NO_REFERENCE, Reference, References
from prmonitor._aggregate.series import SeriesTable
from prmonitor._alerts.evaluator import Evaluator
from prmonitor._alerts.rules.drop import reference_path
from prmonitor._alerts.store import AlertStore, StoredAlerts, Transition
from prmonitor._alerts.watchdog import Heard, RejectShare, SourceNews, Watchdog
from prmonitor._config.schema import Config
from prmonitor._events.batch import Batch, Reject, concatenate
from prmonitor._events.class_sets import expanded, without_empty_predictions
from prmonitor._events.columns import encoded, runs
from prmonitor._events.fields import EXAMPLE_ID
from prmonitor._join.join import ALL_READ, Deduplicator, Join, JoinState, ModelTotals
from prmonitor._join.labels import LabelJoin
from prmonitor._join.revisions import Reviser
from prmonitor._join.store import JoinStore
from prmonitor._pipeline.erase import erased, traces
from prmonitor._pipeline.limits import lacking_room, new_segments, predictions_of, refusals
from prmonitor._pipeline.model import Model, ModelState, eviction_period
from prmonitor._pipeline.periods import History
from prmonitor._pipeline.queue import Item, LabelQueue, Waits
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot

# Each model costs about as much for each batch as counting a thousand rows does. So rows wait until
# there are enough for every model among them, but not long by the wall clock.
_ROWS_A_MODEL, _MOST_ROWS, _LONGEST_WAIT = 2000, 200_000, 250


class SharedState(Struct):
    """What the state file holds besides the models and the alerts."""

    join: JoinState = field(default_factory=JoinState)
    exceeded: dict[str, int] = {}
    reject_shares: dict[str, RejectShare] = {}  # by source
    queue: LabelQueue = field(default_factory=LabelQueue)


class Checkpoint(NamedTuple):
    """A pipeline's whole state but for the join's ids. It is valid until the next change."""

    shared: SharedState
    alerts: StoredAlerts
    models: Mapping[str, ModelState]
    revisions: Mapping[str, int] = {}  # of each model, and under "" of the alerts


class Processed(NamedTuple):
    events: int  # that were taken in
    rejects: list[Reject]  # the rows that a limit refused
    joined: list[Batch]  # what the join made of the rest


class Pipeline:
    """All models, their counts and their alerts. One thread at a time may use it.

    It does no I/O but for reading the join's ids and the history, and reads no clock. `now` is the
    wall time, which decides only when a silent model's windows drain and when an open step is
    evaluated early. All else depends on the order of the events alone, so a backtest shows what a
    daemon would do.

    If a method raises, the pipeline may be half changed, and must be made again from a checkpoint.
    """

    def __init__(
        self,
        config: Config,
        references: References | None = None,
        store: JoinStore | None = None,
        saved: Checkpoint | None = None,
        *,
        rules: bool = True,
        in_order: bool = True,
        join: type[Join] | None = None,
        most_resolved: int = sys.maxsize,
        history: History | None = None,
        queues: bool = False,
    ) -> None:
        """Unless the events come roughly `in_order` of time, no wait ends before `finish`."""
        saved = saved or Checkpoint(SharedState(), StoredAlerts(), {})
        join = join or _join_for(config)
        self._join = join(config, saved.shared.join, store or JoinStore.temporary(), in_order)
        self._series, self._rules = SeriesTable(config.limits), rules
        self._series.exceeded.update(saved.shared.exceeded)
        self._alerts = AlertStore(saved.alerts, most_resolved)
        self._watchdog = Watchdog(saved.shared.reject_shares, self._alerts)
        self._history = history
        self.queue, self._queues = saved.shared.queue, queues and not config.multilabel
        self._models = {name: self._model(name, state) for name, state in saved.models.items()}
        numbers_pairs = issubclass(join, LabelJoin | Reviser)
        for name, model in self._models.items() if numbers_pairs else ():  # it may have been off
            totals = saved.shared.join.models.setdefault(name, ModelTotals())
            totals.pairs = max(totals.pairs, model.pairs_counted)
        self._buffer: list[Batch] = []
        self._buffered = self._buffered_at = self._now = self._revision = 0
        self._shown: dict[str, ModelSnapshot] = {}
        self._changed: set[str] = set()  # since the last snapshot
        self._waiting: set[str] = set()  # the models whose open steps may need evaluating early
        self._deleted: set[str] = set()  # ids that examples may still hold
        self.notes = self.configure(config, references or {})  # what that changed of `saved`

    def configure(self, config: Config, references: References) -> list[str]:
        """Takes new settings for alerts and models. Returns what that changed, in words."""
        self.flush()
        self.config, self._references = config, references
        self._multilabel = config.multilabel
        self._join.configure(config)
        own = {name: join.wait for name in config.models if (join := config.join_of(name))}
        self._waits = Waits(config.join.wait if config.join else 0, own)
        # A prediction may have waited in the join since before its class was renamed.
        self._aliases = lru_cache(config.limits.models)(
            lambda model: {**former_names(config, model), **config.model(model).aliases}
        )
        notes = (note for model in self._models.values() for note in self._configure(model))
        return list(dict.fromkeys(notes))

    def process(self, batch: Batch, now: int = 0, unread: int = ALL_READ) -> Processed:
        """Takes in some events. Other sources have yet to give theirs from the time `unread` on."""
        events, rejects, joined = 0, [], []
        for admitted, refused in self._within_limits(batch):
            events += int(admitted.count.sum())
            rejects += refused
            self._note_deletions(admitted)
            for rows in self._join.process(admitted, unread) if len(admitted) else ():
                joined.append(rows)
                if self._queues and self.config.join:
                    self.queue.add(renamed_rows(rows, self._aliases), self._waits)
                self._buffer_rows(rows, now)
        return Processed(events, rejects, joined)

    def flush(self) -> None:
        """Counts the rows that wait, and evaluates the steps that they close."""
        batch, self._buffer, self._buffered = concatenate(self._buffer), [], 0
        if not len(batch):
            return
        batch = renamed_rows(batch, self._aliases)
        batch = expanded(batch) if self._multilabel else without_empty_predictions(batch)
        for name, rows in _by_model(batch):
            if name not in self._models:
                self._models[name] = self._model(name, ModelState())
                self._configure(self._models[name])
            self._touch(name).process(rows, self._now)
            self._waiting.add(name)

    def tick(self, now: int) -> bool:
        """Evaluates early the open steps whose events have paused. Says whether there was any."""
        self.flush()
        waiting = [self._models[name] for name in sorted(self._waiting & self._models.keys())]
        due = [(model, each) for model in waiting for each in model.evaluators if each.is_due(now)]
        for model, evaluator in due:
            self._touch(model.name)
            evaluator.evaluate_early(now)
        self._waiting = {m.name for m in waiting if any(each.waits for each in m.evaluators)}
        return bool(due)

    def watch(self, sources: Mapping[str, SourceNews], now: int, *, backlog: bool) -> set[str]:
        """Raises and ends the alerts about the input itself. Returns the sources long down."""
        self.flush()
        self._watchdog.look(self.config, self._heard(), sources, now, backlog)
        return self._watchdog.given_up

    def evaluate_open(self, now: int | None = None) -> None:
        """Evaluates every open step early. With no `now`, it is taken that no more will come."""
        for evaluator in self._evaluators():
            evaluator.evaluate_early(now)

    def finish(self, now: int = 0, *, everything: bool = False) -> list[Batch]:
        """The input is over: ends the waits that are over by its newest time, or all of them."""
        joined = list(self._join.finish(everything))
        for rows in joined:
            self._buffer_rows(rows, now)
        self.evaluate_open()
        self.publish_alerts()
        return joined

    def accept(self, incident: str, now: int) -> None:
        """Makes an incident's levels the new normal."""
        merged = (a.incident for a in self._alerts.stored.published if incident in a.merged_from)
        incident = next(merged, incident)
        for evaluator in self._evaluators():
            evaluator.accept(incident, now)
        self._watchdog.accept(incident, self._heard(), now)

    def delete_model(self, name: str, now: int) -> None:
        """With its history and its alerts. Later events of it begin a new one."""
        self.flush()
        if name in self._models:
            self._drop(name)
        self._alerts.delete(name)
        self._join.delete_model(name)
        if self._history:
            self._history.delete(name)

    def erase(self, ids: list[str], now: int) -> None:
        """Takes out these ids and their attributes. The counts stay."""
        self.flush()
        segments = [each for model in self._series.models.values() for each in model.ids]
        states = [self._alerts.stored, *(model.state() for model in self._models.values())]
        found = self._join.erase(ids, segments) | set(traces(states, set(ids)))
        self._deleted.update(ids)
        self.queue.remove(ids)
        self._erase(self._models)
        for model in self._models.values():
            model.erase_values(found)

    def open_hours(self) -> dict[str, list[Slice]]:
        """By model, the part of the history that has not been filed yet."""
        self.flush()
        return {name: model.open_hours for name, model in self._models.items()}

    def to_label(self, n: int, model: str | None) -> list[Item]:
        """The queue's next ids."""
        self.queue.remove(self._deleted)
        return self.queue.choose(n, model, self._waits, self._join.state.watermarks.newest)

    def publish_alerts(self) -> list[Transition]:
        """Snapshots show the alerts as they stood at the last call of this."""
        self.flush()
        return self._alerts.publish()

    def snapshot(self, *, backlog: bool = False) -> Snapshot:
        """It costs time only for the models that have changed since the last."""
        self.flush()
        self._erase(self._changed)
        known = len(self._shown)
        self._shown = self._shown | {name: self._models[name].snapshot() for name in self._changed}
        if len(self._shown) > known:
            self._shown = dict(sorted(self._shown.items()))
        self._changed = set()
        alerts, matches_ids = self._alerts.stored, self.config.join or self.config.dedupe
        return Snapshot(
            config=self.config,
            models=self._shown,
            join=self._join.snapshot() if matches_ids else None,
            exceeded=dict(self._series.exceeded),
            firing=alerts.published,
            resolved=alerts.resolved,
            backlog=backlog,
        )

    def dry_run(self) -> None:
        """Raises whatever evaluating the open steps would, and keeps no verdict."""
        self.flush()
        for name in self._waiting & self._models.keys():
            for evaluator in self._models[name].evaluators:
                evaluator.dry_run()

    def checkpoint(self) -> Checkpoint:
        self.flush()
        self._erase(self._models)  # a label that is deleted after its wait names no model
        self.queue.remove(self._deleted)
        self._deleted = set()
        for name in [name for name, model in self._models.items() if model.filing_is_due]:
            self._touch(name).file_hours()
        if self._history and self.config.history:
            self._history.file_alerts(self._alerts.aged_out)
        self._alerts.aged_out = []
        revisions = {name: model.revision for name, model in self._models.items()}
        return Checkpoint(
            SharedState(
                self._join.state, dict(self._series.exceeded), self._watchdog.shares, self.queue
            ),
            self._alerts.stored,
            {name: model.state() for name, model in self._models.items()},
            revisions | {"": self._alerts.revision},
        )

    def _note_deletions(self, batch: Batch) -> None:
        if EXAMPLE_ID not in batch.extra or batch.deleted is None or batch.id is None:
            return
        if self._deleted or batch.deleted.any():
            last = dict(zip(batch.id.tolist(), batch.deleted.tolist(), strict=True))
            self._deleted -= last.keys() & self._deleted
            self._deleted.update(id_ for id_, deleted in last.items() if deleted)

    def _erase(self, models: Iterable[str]) -> None:
        if self._deleted:
            self._alerts.rewrite(lambda alerts: erased(alerts, self._deleted))
            for name in list(models):
                self._touch(name).erase(self._deleted)

    def _buffer_rows(self, rows: Batch, now: int) -> None:
        if self._buffer and abs(now - self._buffered_at) > _LONGEST_WAIT:
            self.flush()
        if not self._buffer:
            self._buffered_at = now
        self._buffer.append(rows)
        self._buffered, self._now = self._buffered + len(rows), now
        models = len({segment.model for segment in rows.segments})
        if self._buffered >= min(models * _ROWS_A_MODEL, _MOST_ROWS):
            self.flush()

    def _within_limits(self, batch: Batch) -> Iterator[tuple[Batch, list[Reject]]]:
        """The batch in parts, each to be taken in before the next is asked for, and its rejects.

        Room is made at the time of the first event that needs it, and again once in each period.
        """
        period = eviction_period(self.config.limits)
        while new_segments(self._series, batch):
            self.flush()
            if not (lacking := lacking_room(self._series, batch)):
                break
            if first := int(predictions_of(lacking, batch).argmax()):
                yield batch.take(slice(first)), []
                self.flush()
            batch, time = batch.take(slice(first, None)), int(batch.time[first])
            stop = int(
                np.maximum.accumulate(batch.time).searchsorted((time // period + 1) * period)
            )
            part, batch = batch.take(slice(stop)), batch.take(slice(stop, None))
            for name in dict.fromkeys(s.model for s in lacking_room(self._series, part)):
                self._make_room(name, time)
            lacking = lacking_room(self._series, part)
            self._series.exceeded.update(lacking.values())
            refused = predictions_of(lacking, part)
            yield part.take(~refused), refusals(part.take(refused))
        yield batch, []

    def _make_room(self, name: str, time: int) -> None:
        """Drops idle groups of that model, and if need be the models that have long been silent."""
        limits = self.config.limits
        if name not in self._models or self._series.size >= limits.series:
            for model in list(self._models.values()):
                if time - model.watermark > limits.forget_after:
                    self._drop_unless_firing(self._touch(model.name), time)
            self._join.forget_all_but(self._models)
        if name in self._models:
            self._touch(name).make_room(time)

    def _drop_unless_firing(self, model: Model, time: int) -> None:
        for evaluator in model.evaluators:
            evaluator.close_step(time)
        if not any(evaluator.firing for evaluator in model.evaluators):
            model.file_hours()
            self._drop(model.name)

    def _drop(self, name: str) -> None:
        del self._models[name]
        self._series.remove_model(name)
        self._alerts.forget(name)
        self.queue.forget(name)
        self._changed.discard(name)
        self._shown = {other: each for other, each in self._shown.items() if other != name}

    def _model(self, name: str, state: ModelState) -> Model:
        return Model(name, state, self._series, self._alerts, self._history)

    def _configure(self, model: Model) -> list[str]:
        reference = reference_of(self.config, self._references, model.name)
        return self._touch(model.name).configure(self.config, reference, self._rules)

    def _heard(self) -> dict[str, Heard]:
        return {name: model.heard for name, model in self._models.items()}

    def _evaluators(self) -> Iterable[Evaluator]:
        self.flush()
        self._waiting |= self._models.keys()
        return [each for name in self._models for each in self._touch(name).evaluators]

    def _touch(self, name: str) -> Model:
        """The model, which is about to change."""
        self._changed.add(name)
        self._models[name].revision = self._revision = self._revision + 1
        return self._models[name]


def _join_for(config: Config) -> type[Join]:
    if config.join:
        return LabelJoin
    if any(events.updatable for events in config.mappings):
        return Reviser
    return Deduplicator if config.dedupe else Join


def reference_of(config: Config, references: References, model: str) -> Reference:
    """Rows of the file that name no model serve any, and its only model serves events with none."""
    file = references.get(reference_path(config.model(model).alerts) or "", {})
    if model == "default" and len(file) == 1:
        [model] = file
    return file.get(model) or file.get("default") or NO_REFERENCE


def _by_model(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """Each model's rows in their order, and the models in order of arrival."""
    names, codes = encoded([segment.model for segment in batch.segments])
    if len(names) == 1:
        yield names[0], batch
        return
    model = codes.astype(np.min_scalar_type(len(names)))[batch.segment]
    order = model.argsort(kind="stable")
    batch, model = batch.take(order), model[order]
    for rows in sorted(runs(model), key=lambda rows: order[rows.start]):
        yield names[model[rows.start]], batch.take(rows)
