"""One model: its series, its counts of pairs and of predictions, and the rules on each."""

from collections.abc import Collection, Container, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._aggregate.accumulators.confusion import cells_of
from prmonitor._aggregate.accumulators.verdicts import Verdicts
from prmonitor._aggregate.aggregate import Aggregate, Rows, dropping, moved_sums
from prmonitor._aggregate.aliases import Aliases, former_names, merged, renamed_slice
from prmonitor._aggregate.estimates import Estimator, Labelling
from prmonitor._aggregate.history import (
    PAIRS,
    PREDICTIONS,
    Archive,
    OpenHours,
    Slice,
    added,
    grouped,
)
from prmonitor._aggregate.lookback import Lookback
from prmonitor._aggregate.panes import split_dense
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import Key, SeriesIndex, SeriesTable
from prmonitor._aggregate.windows import Counts
from prmonitor._alerts.evaluator import Evaluator, EvaluatorState
from prmonitor._alerts.rhythm import Rhythm
from prmonitor._alerts.rule import Learning
from prmonitor._alerts.store import AlertStore
from prmonitor._alerts.watchdog import INPUT, NO_DATA, Heard
from prmonitor._config.schema import Config, Limits
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import DEFAULTED, NO_CLASS, PAIR, PREDICTION, VERDICT, Batch
from prmonitor._events.columns import Bools
from prmonitor._events.time import DAY, HOUR, MINUTE, NEVER
from prmonitor._pipeline.erase import Trace, erase_values, erased
from prmonitor._pipeline.rewrite import found_in, rewritten
from prmonitor._pipeline.snapshot import ModelSnapshot
from prmonitor._stats.metrics import ACTUAL, widen


class ModelState(Struct):
    """What the state file holds of a model."""

    series: tuple[Key | None, ...] = ()
    pairs: Counts = field(default_factory=Counts)
    predictions: Counts = field(default_factory=Counts)  # labelled or not, if those are counted
    labelling: Labelling = Labelling()
    on_pairs: EvaluatorState = field(default_factory=EvaluatorState)
    on_predictions: EvaluatorState = field(default_factory=EvaluatorState)
    heard: Heard = field(default_factory=lambda: Heard(Rhythm(), Rhythm()))
    refreshed_at: int = NEVER  # when the rules were last given the estimates, and the rows since
    rows_since: int = 0
    hours: OpenHours | None = None  # once there has been a history


class _Side(NamedTuple):
    place: int  # in a slice of the history
    counts: Counts
    evaluator: Evaluator


class Model:
    """Counts and evaluates one model's rows. `revision` rises whenever anything in it changes."""

    def __init__(
        self,
        name: str,
        state: ModelState,
        table: SeriesTable,
        alerts: AlertStore,
        archive: Archive | None,
    ) -> None:
        self.name, self.revision, self._state, self._archive = name, 0, state, archive
        self._series = series = table.add_model(name, state.series)
        on_pairs = Evaluator((name, True), state.on_pairs, state.pairs, series, alerts)
        on_all = Evaluator((name, False), state.on_predictions, state.predictions, series, alerts)
        self._pairs = _Side(PAIRS, state.pairs, on_pairs)
        self._predictions = _Side(PREDICTIONS, state.predictions, on_all)
        self.evaluators, self.heard = (on_pairs, on_all), state.heard

    def configure(self, config: Config, reference: Reference, rules: bool) -> list[str]:
        """Returns what the config has changed of what was there, in words."""
        if (join := config.join_of(self.name)) != config.join:
            config = replace(config, join=join)  # so that its rules and estimates read its own
        self._config, self._reference, state = config, reference, self._state
        self._has_judge = config.extras.judge
        new = [spec for spec in config.windows if spec.key not in state.pairs.windows]
        state.predictions.configure(config.windows)
        notes = state.pairs.configure(config.windows)
        notes += self._pairs.evaluator.configure(config, reference, rules)
        self._predictions.evaluator.configure(config, reference, rules and config.counts_unlabelled)
        notes += self._rename(aliases := former_names(config, self.name))
        self._series.declare([aliases.get(n, n) for n in config.model(self.name).classes])
        if self._archive and config.history and not state.hours:
            state.hours = OpenHours.seeded(state.pairs, state.predictions, config.limits)
        notes += [self._fill(spec, aliases) for spec in new]
        wanting = (rule for each in self.evaluators for rule in each.rules if rule.uses_estimates)
        self._refresh_after = min((rule.refresh_after for rule in wanting), default=None)
        return notes

    @property
    def watermark(self) -> int:
        return max(self._state.pairs.watermark, self._state.predictions.watermark)

    @property
    def pairs_counted(self) -> int:
        return self._state.pairs.events

    def process(self, batch: Batch, now: int) -> None:
        for part in self._between_evictions(batch.with_verdicts() if self._has_judge else batch):
            predicted, actual = self._series.resolve(part)
            rows = Rows(
                predicted,
                actual,
                hit=part.predicted == part.actual,
                count=part.count,
                time=part.time,
                extra=part.extra,
                index=self._series.index,
                limits=self._config.limits,
                accumulators=ACCUMULATORS,
                kind=part.kind,
                sequence=part.sequence,
                label_time=part.label_time,
                delay=part.delay,
            )
            if rows.kind is None or not self._config.counts_unlabelled:
                self.heard.labels.hear(now)
                self._add(self._pairs, rows, now)
                continue
            for piece in self._between_refreshes(rows):
                self._add_both(piece, now)

    def make_room(self, time: int) -> None:
        """Evicts the segments that are idle by that time, at which a new one needs room."""
        index = self._series.index
        idle = np.ones(len(index), bool)
        for _, counts, _ in (self._pairs, self._predictions):
            before = time - self._config.limits.forget_after
            idle &= counts.idle(before, time, len(index), by_events=False)
        for columns in index.columns.values():
            idle[columns] = idle[columns].all()
        if gone := {segment for segment, columns in index.columns.items() if idle[columns[0]]}:
            # While a model predicts, its labels may trail that time, and must keep their own steps.
            side = self._predictions if self._config.counts_unlabelled else self._pairs
            side.evaluator.close_step(time)
            for evaluator in self.evaluators:
                evaluator.retire(gone, time)
            self._evict(idle)

    def erase(self, ids: Container[str]) -> None:
        """Takes out the examples that have these ids."""
        erased(self._state.pairs, ids)
        erased(self._state.on_pairs, ids)

    def erase_values(self, found: Collection[Trace]) -> None:
        state, versions = self._state, len({segment.version for segment in self._series.ids})
        holders = len(state.pairs.windows) + len(state.on_pairs.horizons)
        if self._config.counts_unlabelled:
            holders += len(state.predictions.windows) + len(state.on_predictions.horizons)
        erase_values(state, found, copies=holders * versions)

    @property
    def open_hours(self) -> list[Slice]:
        return list(self._state.hours.slices(self._series.index)) if self._state.hours else []

    @property
    def filing_is_due(self) -> bool:
        """Once an hour. In between, a checkpoint writes only the hours that have changed."""
        hours = self._state.hours
        return bool(hours and (hours.filed_in != self.watermark // HOUR or hours.is_full))

    def file_hours(self, index: SeriesIndex | None = None) -> None:
        """Hands the open hours to the archive, under the series that they were counted by."""
        if self._archive and (hours := self._state.hours):
            self._archive.file(self.name, hours.slices(index or self._series.index))
            self._state.hours = OpenHours(({}, {}), self.watermark // HOUR)

    def state(self) -> ModelState:
        self._state.series = self._series.index.keys
        return self._state

    def snapshot(self) -> ModelSnapshot:
        index = self._series.index
        counts = (
            each.snapshot(len(index)) for each in (self._state.predictions, self._state.pairs)
        )
        estimator = self._estimator(*counts)
        return ModelSnapshot(
            self.name, estimator, self._pairs.evaluator.thresholds(), self._statuses()
        )

    def _statuses(self) -> dict[str, Learning | None]:
        """For each rule that is on, what it still lacks."""
        statuses = self._pairs.evaluator.statuses() | self._predictions.evaluator.statuses()
        if own := NO_DATA.of(self._config.model(self.name).alerts):
            rhythm = max(self.heard, key=lambda each: each.last)
            young = not own.after and rhythm.last < rhythm.learns_until
            note = "It allows for nights and weekends that it has not seen."
            statuses[NO_DATA.key] = Learning(note, rhythm.learns_until) if young else None
        return statuses | ({INPUT.key: None} if INPUT.of(self._config.alerts) else {})

    def _add_both(self, rows: Rows, now: int) -> None:
        assert rows.kind is not None
        predictions_before = self._state.predictions.events
        if len(made := rows.take(rows.kind & PREDICTION > 0)):
            unlabelled = Rows(
                made.predicted,
                actual=np.full(len(made), NO_CLASS),
                hit=np.zeros(len(made), bool),
                count=made.count,
                time=made.time,
                extra=made.extra,
                index=made.index,
                limits=made.limits,
                accumulators=[kind for kind in ACCUMULATORS if kind.of_predictions],
            )
            self.heard.predictions.hear(now)
            self._state.labelling = self._state.labelling.with_verdicts(unlabelled)
            self._add(self._predictions, unlabelled, now)
        if len(pairs := rows.take(rows.kind & PAIR > 0)):
            if (rows.kind & (PAIR | DEFAULTED) == PAIR).any():
                self.heard.labels.hear(now)
            self._state.labelling = self._state.labelling.plus(pairs)
            self._add(self._pairs, pairs, now)
        if self._has_judge and (rows.kind & VERDICT).any():
            self._add_late_verdicts(rows, predictions_before)

    def _add_late_verdicts(self, rows: Rows, predictions_before: int) -> None:
        """They change no count. A window of N predictions takes them as of its newest."""
        assert rows.kind is not None
        state, late = self._state, rows.kind & VERDICT > 0
        so_far = predictions_before + (rows.count * (rows.kind & PREDICTION > 0)).cumsum()
        rows, labelled = replace(rows, accumulators=[Verdicts]), rows.actual != NO_CLASS
        made = replace(rows, sequence=so_far - np.abs(rows.count)).take(late & ~labelled)
        state.labelling = state.labelling.with_verdicts(made)
        for side, own in ((self._predictions, made), (self._pairs, rows.take(late & labelled))):
            if len(own):
                self._count(side, own, Aggregate.of(own), side.counts.watermark)

    def _add(self, side: _Side, rows: Rows, now: int) -> None:
        """The rules go first, since they read the windows as they stood before these rows."""
        rows, watermarks = side.counts.advance(rows, now)
        step = self._config.model(self.name).alerts.step
        for part, reached in split_dense(rows, watermarks, step, side.counts):
            whole = Aggregate.of(part)
            side.evaluator.evaluate(part, whole, reached, now)
            self._count(side, part, whole, int(reached[-1]))

    def _count(self, side: _Side, rows: Rows, whole: Aggregate, watermark: int) -> None:
        side.counts.add(rows, whole, watermark)
        if self._state.hours and self._config.history:
            self._state.hours.add(side.place, rows, whole)

    def _fill(self, spec: WindowSpec, aliases: Aliases) -> str:
        """Fills a new window from the history. Says what became of it."""
        if spec.by_events or not self._archive or not self._state.hours or self.watermark == NEVER:
            return f"the window {spec.name} is new, and starts afresh"
        start, limits = self.watermark - spec.length, self._config.limits
        held = [*self._archive.since(self.name, start), *self.open_hours]
        filled = []
        for at, own in sorted(grouped(held, HOUR).items()):
            if at + DAY > start:
                whole = added(at, [renamed_slice(each, aliases, limits) for each in own], limits)
                filled.append(whole.moved({k: self._series.id_of(k) for k in whole.keys if k}))
        for place, counts, _ in (self._pairs, self._predictions):
            counts.windows[spec.key].fill([sides[place] for sides in filled], limits)
            counts.note_held(counts.windows[spec.key], len(self._series.index))
        return f"the window {spec.name} is new, and was filled from the history"

    def _rename(self, aliases: Aliases) -> list[str]:
        """Where both names have a series, the one with more labels takes in the other."""
        index, state = self._series.index, self._state
        old = {at: key for at, key in enumerate(index.keys) if key and key[1] in aliases}
        if not old:
            return []
        keys = [key and (key[0], aliases.get(key[1], key[1])) for key in index.keys]
        labels = widen(state.pairs.counters, len(index))[ACTUAL]
        heirs = {keys[at]: at for at in labels.argsort(kind="stable").tolist()}
        to = np.array([heirs[key] if key else at for at, key in enumerate(keys)])
        gone = to != np.arange(len(to))
        cells = cells_of(found_in(state.on_pairs, Aggregate))
        crossed = (to[cells.actual] == to[cells.predicted]) & (cells.actual != cells.predicted)
        rewritten(
            state, Aggregate, partial(merged, to=to, aliases=aliases, limits=self._config.limits)
        )
        for lookback in found_in(state, Lookback):
            lookback.totals = moved_sums(lookback.totals, to)
        state.labelling = state.labelling.moved(to, aliases)
        both = [index.key(at) for at in np.flatnonzero(np.isin(to, to[gone])).tolist()]
        for _, counts, evaluator in (self._pairs, self._predictions):
            counts.merge(to)
            evaluator.renamed(old.values(), both, to[cells.actual[crossed]])
        self._series.declare(())
        self._evict(gone)
        for at in old.keys() & heirs.values():
            self._series.rename(at, aliases[old[at][1]])
        return [f"what was stored of {n} now counts as {aliases[n]}" for _, n in old.values()]

    def _estimator(self, predictions: Counts, pairs: Counts) -> Estimator:
        unbiased, mature = self._pairs.evaluator.mature_labels()
        index, labelling = self._series.index, self._state.labelling
        return Estimator(
            self._config, index, predictions, pairs, labelling, self._reference, unbiased, mature
        )

    def _between_refreshes(self, rows: Rows) -> Iterator[Rows]:
        """The rows in parts, each to be added before the next is asked for.

        The rules get new estimates after a minute and enough rows, or after long enough. That
        depends only on the order of the rows, so alerts do not depend on batching.
        """
        state, start = self._state, 0
        if self._refresh_after:
            most_rows, longest = self._refresh_after
            clocks = np.maximum.accumulate(
                rows.time if rows.label_time is None else rows.label_time
            )
            if state.refreshed_at == NEVER:
                state.refreshed_at = int(clocks[0])
            while True:
                due = clocks.searchsorted(
                    [state.refreshed_at + MINUTE, state.refreshed_at + longest]
                )
                enough = start + most_rows - state.rows_since
                if (stop := int(max(min(max(due[0], enough), due[1]), start))) >= len(rows):
                    break
                yield rows.take(slice(start, stop))
                estimator = self._estimator(state.predictions, state.pairs)
                for evaluator in self.evaluators:
                    evaluator.refresh(estimator)
                start, state.refreshed_at, state.rows_since = stop, int(clocks[stop]), 0
            state.rows_since += len(rows) - start
        yield rows.take(slice(start, None))

    def _between_evictions(self, batch: Batch) -> Iterator[Batch]:
        """The batch in parts, each to be added before the next is asked for.

        Idle series are evicted as the watermark enters a new period, so that the result does not
        depend on batching. A period in which none can be idle is passed over.
        """
        limits, state = self._config.limits, self._state
        period = eviction_period(limits)
        while int(batch.time.max()) // period > self.watermark // period:
            first = max(int(batch.time[0]), self.watermark)
            if first // period != self.watermark // period and self._series.ids:
                self._evict_idle()
            width = len(self._series.index)
            seen = np.maximum(state.pairs.last_seen(width), state.predictions.last_seen(width))
            due = max(int(seen[seen > NEVER].min(initial=first)) + limits.forget_after, first)
            stop = int(np.maximum.accumulate(batch.time).searchsorted((due // period + 1) * period))
            if stop == len(batch):
                break
            yield batch.take(slice(stop))
            batch = batch.take(slice(stop, None))
        yield batch

    def _evict_idle(self) -> None:
        """Spares the series that any window holds, and those that an alert is about."""
        index, limits = self._series.index, self._config.limits
        idle, period = np.ones(len(index), bool), eviction_period(limits)
        for _, counts, evaluator in (self._pairs, self._predictions):
            # Measured from the watermark before it moves, so that a long silence evicts nothing.
            before = max((counts.watermark - limits.forget_after) // period * period, NEVER + 1)
            idle &= counts.idle(before, counts.watermark, len(index), by_events=True)
            idle &= ~evaluator.in_use(index)
        self._evict(idle)

    def _evict(self, idle: Bools) -> None:
        index = self._series.index
        if len(freed := self._series.release(idle.nonzero()[0].tolist())):
            self.file_hours(index)
            self._state.labelling = self._state.labelling.moved(dropping(freed), {})
            for _, counts, evaluator in (self._pairs, self._predictions):
                counts.evict(freed, index, self._series.index)
                evaluator.evict(freed)


def eviction_period(limits: Limits) -> int:
    return max(limits.forget_after // 8, 1)
