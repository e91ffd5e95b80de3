"""One model's rules: what they are shown and when, and what becomes of their alerts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec import Struct, field

from prmonitor._aggregate.accumulators.confusion import cells_of
from prmonitor._aggregate.aggregate import Aggregate, Rows, total_counts
from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.panes import OpenStep, Panes
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import Key, ModelSeries, SeriesIndex
from prmonitor._aggregate.windows import Counts
from prmonitor._alerts.alert import VALUE, VERSION, Alert, Identity, Outcome
from prmonitor._alerts.horizon import BatchContext, Evaluation, Horizon
from prmonitor._alerts.maturity import PROMPT, Maturity, Phase
from prmonitor._alerts.rule import Acceptance, AnyRule, Learning, RuleState, stream_of
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.steps import Labels, Uncounted
from prmonitor._alerts.store import AlertStore, Firing, Scope
from prmonitor._config.schema import Config, JoinSettings
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import NEVER, SECOND
from prmonitor._stats.metrics import ACTUAL, METRICS, PREDICTED

_PAUSE = 2 * SECOND  # after which an open step is evaluated early
_TOUCHED = 0.02  # of a class's trials: what an accepted cause must take for it to count as lowered


class EvaluatorState(Struct):
    open: OpenStep = field(default_factory=OpenStep)
    horizons: dict[int, Horizon] = field(default_factory=lambda: {PROMPT: Horizon()})
    maturity: Maturity | None = None  # with a join
    # What the config has no use for, kept for when the join or its wait comes back.
    unused_horizons: dict[int, Horizon] = {}
    unused_maturity: Maturity | None = None


@dataclass(frozen=True)
class Thresholds:
    """What the rules held each stream to at one moment. Any thread may work it out."""

    states: list[tuple[AnyRule, RuleState]]  # copies
    index: SeriesIndex
    watched: Bools

    @cached_property
    def by_gauge(self) -> dict[str, Floats]:
        return {
            name: np.where(self.watched, values, np.nan)
            for rule, state in self.states
            for name, values in rule.gauges(state.copy(), self.index).items()
        }


class Evaluator:
    """Runs the rules on a model's pairs, or those on all its predictions.

    It reads the counts and the series, and writes only its own state and the alert store.
    """

    def __init__(
        self,
        scope: Scope,
        state: EvaluatorState,
        counts: Counts,
        series: ModelSeries,
        alerts: AlertStore,
    ) -> None:
        self.state, self._scope, self._alerts = state, scope, alerts
        self._counts, self._series = counts, series
        self._early: Horizon | None = None  # the prompt horizon, with the open step evaluated
        # By the wall clock: when events last came, and since when some have not been evaluated.
        self._fed_at = 0
        self._news_since: int | None = None
        self._holding = False  # whether a longer pause could still end an alert

    def configure(self, config: Config, reference: Reference, enabled: bool) -> list[str]:
        """Returns what that costs of what it had learned, in words."""
        model, labelled = self._scope
        self._config, self._settings = config, config.model(model).alerts
        kinds = [kind for kind in RULES if enabled and kind.unlabelled != labelled]
        self.rules = [r for k in kinds if (r := k.configured(self._settings, config, reference))]
        self._watching = SeriesIndex(()), np.zeros(0, bool)
        for horizon in (self.state.horizons | self.state.unused_horizons).values():
            for kind in (kind for kind in RULES if kind.name in horizon.states):
                horizon.state(kind, len(self._series.index))
        return self._configure_horizons(config.join if labelled else None)

    @property
    def firing(self) -> dict[Identity, Alert]:
        return self._alerts.firing(self._scope)

    @property
    def waits(self) -> bool:
        """Whether the passing of time alone may make `evaluate_early` due."""
        return self._news_since is not None or self._holding

    def evaluate(self, rows: Rows, whole: Aggregate, watermarks: Ints, now: int) -> None:
        """Takes rows that the windows do not hold yet, and evaluates the steps that they close."""
        if not self.rules:
            if self.firing:  # and so must end
                self.close_step(int(watermarks[-1]))
                self._news_since = self._fed_at = now
            return
        state, settings, phase = self.state, self._settings, self._phase
        on_time, cohorts, phases = None, list[Panes](), list[tuple[int, Phase]]()
        if state.maturity and rows.delay is not None:
            prompt, cohorts, phases = state.maturity.add(rows, settings.late_after)
            on_time = None if prompt.all() else prompt
        elif whole.first < watermarks[-1] - settings.late_after or rows.uncorrected is not None:
            # With no join, a step cannot give back a pair, so a corrected one is one more event.
            on_time = (rows.time >= watermarks - settings.late_after) & (rows.count > 0)
        closed = state.open.add(rows, whole, watermarks, on_time, settings.step)
        if closed or self._news_since is None:
            self._news_since = now
        self._fed_at = now
        if closed or cohorts:
            uncounted = Uncounted(self._counts, (rows, watermarks))
            self._evaluate([*cohorts, closed] if closed else cohorts, phase, phases, uncounted)

    def close_step(self, time: int) -> None:
        """Evaluates the open step if that time is past it, though no event has come."""
        if closed := self.state.open.close(time, self._settings.step):
            self._evaluate([closed], self._phase, [], Uncounted(self._counts))

    def is_due(self, now: int) -> bool:
        """Whether events have paused, or keep coming while the watermark stays in its step."""
        if self._news_since is None:
            return self._holding and self._step_is_over(now)
        return now >= _PAUSE + min(self._fed_at, self._news_since + self._settings.step)

    def evaluate_early(self, now: int | None) -> None:
        """Evaluates the open step without closing it. With no `now`, the input is over.

        A short pause is enough to raise an alert, but not to call one resolved.
        """
        step, blocks = self._settings.step, self.state.horizons[PROMPT].lookback.blocks
        over = now is None or self._step_is_over(now)
        # Where events are further apart than a step, a pause says nothing of a batch's end.
        dense = len(blocks) < 3 or blocks[-3].start >= self.state.open.end - 6 * step
        shown = self.firing
        self._early, firing, ended = self._try_open_step(whole=now is None or (over and dense))
        held = {
            a.identity for a in ended if a.outcome != "reconfigured" and not over
        } & shown.keys()
        if held:
            firing = {**firing, **{identity: shown[identity] for identity in sorted(held)}}
        self._alerts.update_early(self._scope, firing, [a for a in ended if a.identity not in held])
        self._holding = not over and (bool(held) or not all(r.by_horizon for r in self.rules))
        self._news_since = None

    def dry_run(self) -> None:
        """Raises whatever evaluating the open step would, and keeps no verdict."""
        if self._news_since is not None:
            self._try_open_step(whole=False)

    def refresh(self, estimator: Estimator) -> None:
        horizon = self.state.horizons[PROMPT]
        for rule in (rule for rule in self.rules if rule.uses_estimates):
            state = horizon.state(rule, len(estimator.index))
            rule.refresh(state, estimator, horizon.lookback.blocks)

    def accept(self, incident: str, now: int) -> None:
        """Makes an incident's levels the new normal. A floor is a promise, and its alerts go on."""
        if self._early is None:  # as after a restart; it may have begun in the open step
            self.evaluate_early(now)
        rules, index = [rule for rule in self.rules if rule.acceptable], self._series.index
        firing = [a for a in self.firing.values() if any(a.rule == rule.name for rule in rules)]
        alerts = [alert for alert in firing if alert.incident == incident]
        if not alerts:
            return
        # The latest onset, since a level with healthy events in it would soon be fallen from.
        since = max(alert.annotations.since for alert in alerts)
        until = min(alert.annotations.at for alert in alerts)
        others = _streams([alert for alert in firing if alert.incident != incident], index)
        accepted = Acceptance(alerts, self._lowered(alerts, since) & ~others, since, until)
        for horizon in self.state.horizons.values():
            for rule in (rule for rule in rules if rule.name in horizon.states):
                state, past = horizon.state(rule, len(index)), horizon.lookback.blocks
                rule.accept(state, accepted, past, horizon.evaluated_until)
        ended = {alert.identity for alert in alerts}
        self._end(lambda _, alert: alert.identity in ended, self.state.open.end, "accepted")
        self.evaluate_early(now)

    def retire(self, segments: Collection[Segment], time: int) -> None:
        self._end(lambda _, alert: alert.segment in segments, time, "retired")

    def in_use(self, index: SeriesIndex) -> Bools:
        """The series that an alert is about. An end that came early is not final."""
        used = np.zeros(len(index), bool)
        for alert in (*self._alerts.at(self._scope, PROMPT).values(), *self.firing.values()):
            if own := index.ids.get(alert.segment):  # one about a whole model has none
                used[own.get(alert.class_name, [*own.values()])] = True
            elif alert.class_name in index.names:  # in all versions
                used |= np.array(index.names) == alert.class_name
        return used

    def evict(self, series: Ints) -> None:
        self._discard_early()
        self.state.open.evict(series)
        for horizon in (self.state.horizons | self.state.unused_horizons).values():
            horizon.evict(series)
        if maturity := self.state.maturity or self.state.unused_maturity:
            maturity.evict(series)

    def renamed(self, old: Collection[Key], merged: Collection[Key], confused: Ints) -> None:
        """Ends the alerts that name an `old` class, or one that was `merged` with another.

        Where two names were one class, what the rules made of that is unlearned: in the `confused`
        series, and in any merged one that had an alert.
        """
        ids, named = self._series.ids, {(a.segment, a.class_name) for a in self.firing.values()}
        alerted = [ids[segment][name] for segment, name in named.intersection(merged)]
        names = {name for _, name in (*old, *merged)}
        self._end(lambda _, alert: alert.class_name in names, self.state.open.end, "reconfigured")
        self.evict(np.union1d(confused, np.array(alerted, np.int64)))

    def thresholds(self) -> Thresholds:
        """Of the oldest horizon that each rule has."""
        horizons, index = self.state.horizons, self._series.index
        prompt = self._early or horizons[PROMPT]
        oldest = horizons[max(horizons)] if len(horizons) > 1 else prompt
        states = [
            (rule, (oldest if rule.by_horizon else prompt).state(rule, len(index)).copy())
            for rule in self.rules
            if rule.families
        ]
        return Thresholds(states, index, self._watched())

    def statuses(self) -> dict[str, Learning | None]:
        """For each rule that is on: what it still lacks, at the horizon where that is least."""
        width, found = len(self._series.index), dict[str, Learning | None]()
        for rule in self.rules:
            horizons = {PROMPT: self._early or self.state.horizons[PROMPT]}
            horizons = self.state.horizons | horizons if rule.by_horizon else horizons
            lacking = [
                rule.learning(each.state(rule, width), self._counts.watermark - age)
                for age, each in horizons.items()
            ]
            found[rule.name] = lacking[0] if all(lacking) else None
        maturity = self.state.maturity
        if "floor" in found and maturity and maturity.phase.unbiased_from is None:
            note = "It waits to see whether late labels differ from the early ones."
            found["floor"] = Learning(note, maturity.began + maturity.queues[-1].horizon)
        return found

    def mature_labels(self) -> tuple[bool, Blocks]:
        """Whether young labels look like the rest, and the past of the labels that do."""
        if not (maturity := self.state.maturity):
            return True, self.state.horizons[PROMPT].lookback.blocks
        mature = self._labels(PROMPT, maturity.phase).mature
        biased = maturity.default_label is not None or maturity.phase.unbiased_from
        return not biased, mature.blocks if mature else ()

    @property
    def _phase(self) -> Phase:
        return self.state.maturity.phase if self.state.maturity else Phase()

    def _evaluate(
        self, closed: list[Panes], phase: Phase, changes: list[tuple[int, Phase]], rows: Uncounted
    ) -> None:
        """Takes the steps of all horizons in the order in which they closed."""
        if closed[-1].horizon == PROMPT:
            self._discard_early()
        context, horizons, passes = self._context(rows), self.state.horizons, []
        for rank, panes in enumerate(closed):
            rules = [rule for rule in self.rules if rule.by_horizon or panes.horizon == PROMPT]
            horizon = horizons.get(panes.horizon) or Horizon()
            order = panes.closed_by * len(closed) + rank
            passes.append((Evaluation(horizon, panes, rules, context), order))
        for row, following in (*changes, (2**40, phase)):
            limits = [int(order.searchsorted(row * len(closed))) for _, order in passes]
            while due := [(*p, n) for p, n in zip(passes, limits, strict=True) if p[0].done < n]:
                # Every horizon is brought up to the first step at which any may change an alert.
                stops = [
                    each.plan(n, self._labels(each.panes.horizon, phase)) for each, _, n in due
                ]
                turns = [order[stop - 1] for (_, order, _), stop in zip(due, stops, strict=True)]
                first = turns.index(min(turns))
                for each, order, _ in due[:first] + due[first + 1 :]:
                    if (stop := int(order.searchsorted(turns[first]))) > each.done:
                        self._commit(each, stop, phase)
                if self._commit(due[first][0], stops[first], phase):
                    for each, _ in passes:
                        each.replan()
            phase = following
        for each, _ in passes:
            each.horizon.lookback.folded()

    def _commit(self, evaluation: Evaluation, stop: int, phase: Phase) -> bool:
        """Says whether any alert has ended."""
        age = evaluation.panes.horizon
        self.state.horizons[age] = evaluation.horizon
        firing, ended = evaluation.commit(stop, self._labels(age, phase))
        self._alerts.update(self._scope, age, firing, ended)
        if ended and self._config.join:
            self._alerts.note_ends(self._scope, age, ended, keep=2 * self._config.join.wait)
        return bool(ended)

    def _try_open_step(self, whole: bool) -> tuple[Horizon, Firing, list[Alert]]:
        horizon, firing = self.state.horizons[PROMPT].copy(), self._alerts.at(self._scope, PROMPT)
        if not (panes := self.state.open.as_closed(self._settings.step)):
            return horizon, firing, []
        context = self._context(Uncounted(self._counts), whole)
        evaluation = Evaluation(horizon, panes, self.rules, context)
        return horizon, *evaluation.commit(1, self._labels(PROMPT, self._phase))

    def _context(self, uncounted: Uncounted, whole: bool = False) -> BatchContext:
        limits, index = self._config.limits, self._series.index
        watched = self._watched()
        return BatchContext(
            self._scope, self._alerts, self._settings, limits, index, watched, uncounted, whole
        )

    def _labels(self, age: int, phase: Phase) -> Labels:
        if not self.state.maturity:
            return Labels()
        start, horizons = phase.unbiased_from, self.state.horizons
        mature = None if start is None else min((h for h in horizons if h >= start), default=None)
        return Labels(
            within=age or self.state.maturity.prompt,
            share=1 / max(len(phase.horizons), 1),
            unbiased=start is not None and age >= start,
            mature=None if mature is None else horizons[mature].lookback,
        )

    def _configure_horizons(self, join: JoinSettings | None) -> list[str]:
        """A later horizon's next step may be hours away, so its alerts are ended here."""
        state, notes = self.state, []
        now = max(state.open.end, state.maturity.clock if state.maturity else NEVER)
        held = state.maturity or state.unused_maturity
        default = held.default_label if held else None
        state.maturity = (held or Maturity([], None)) if join else None
        state.unused_maturity = None if join else held
        if state.maturity and join:
            state.maturity.configure(join)
        ages = {queue.horizon for queue in state.maturity.queues} if state.maturity else {PROMPT}
        if join and state.horizons.keys() - ages:
            notes.append(
                "the join's wait differs, so the baselines of its slowest labels start afresh"
            )
        horizons = state.horizons | state.unused_horizons
        state.horizons = {age: each for age, each in horizons.items() if age in ages}
        state.unused_horizons = {age: each for age, each in horizons.items() if age not in ages}
        for age in state.horizons.keys() - {PROMPT}:
            state.horizons[age].keep_only(self.rules)
        names, ignored = {rule.name for rule in self.rules}, self._settings.ignore

        def unwatched(age: int, alert: Alert) -> bool:
            dropped = age not in ages or alert.rule not in names or alert.class_name in ignored
            return age != PROMPT and dropped

        self._end(unwatched, now, "reconfigured")
        if join and join.default_label not in (None, default) and self._relearn(join.default_label):
            notes.append(
                "labels are now judged by age, so the default label's baselines start afresh"
            )
        return notes

    def _relearn(self, name: str | None) -> bool:
        """For a new default label, whose right answers are no longer among the prompt labels."""
        index, horizon = self._series.index, self.state.horizons[PROMPT]
        series = np.flatnonzero([each == name for each in index.names])
        rules = {rule.name: rule for rule in self.rules if rule.by_horizon}
        if not len(series) or not rules:
            return False
        self.state.open.evict(series)
        for rule in rules.values():
            horizon.state(rule, len(index)).evict(series)

        def relearned(age: int, alert: Alert) -> bool:
            return age == PROMPT and alert.rule in rules and alert.class_name == name

        self._end(relearned, self.state.open.end, "reconfigured")
        return True

    def _lowered(self, alerts: list[Alert], since: int) -> Bools:
        """The alerts' streams, and those that the same cause has lowered and would fire later."""
        index = self._series.index
        own = _streams(alerts, index)
        lowered: Bools = own | own[ACTUAL]  # lost hits lower a class's precision too
        blocks = (block for each in self.state.horizons.values() for block in each.lookback.blocks)
        recent = [self.state.open.on_time, *(b.aggregate for b in blocks if b.start >= since)]
        (actual, predicted, events), counts = cells_of(recent), total_counts(recent, len(index))
        for metric, series, other in ((PREDICTED, predicted, actual), (ACTUAL, actual, predicted)):
            taken = np.bincount(series, events * own[1 - metric, other], len(index))
            lowered[metric] |= taken > _TOUCHED * counts[metric]
        for cause in (alert.annotations.cause for alert in alerts):
            for segment, columns in index.columns.items() if cause.is_wide else ():
                labels = {(VERSION, ""): segment.version} | {
                    (VALUE, n): v for n, v in segment.groups
                }
                if all(
                    labels.get((kind, name), value) == value for kind, name, value in cause.keys
                ):
                    lowered[:, columns] = True
        return lowered

    def _end(self, chosen: Callable[[int, Alert], bool], time: int, outcome: Outcome) -> None:
        self._alerts.end(self._scope, chosen, time, outcome)

    def _discard_early(self) -> None:
        if self._early:
            self._early = None
            self._alerts.update_early(self._scope, None)

    def _step_is_over(self, now: int) -> bool:
        return now >= self._counts.moved_at + self._settings.step + _PAUSE

    def _watched(self) -> Bools:
        index = self._series.index
        if self._watching[0] is not index:
            ignored = set(self._settings.ignore)
            self._watching = index, np.array([name not in ignored for name in index.names], bool)
        return self._watching[1]


def _streams(alerts: Sequence[Alert], index: SeriesIndex) -> Bools:
    streams = np.zeros((2, len(index)), bool)
    for alert in alerts:
        if alert.metric in METRICS and alert.class_name in index.ids.get(alert.segment, ()):
            streams[stream_of(alert.subject, index)] = True
    return streams
