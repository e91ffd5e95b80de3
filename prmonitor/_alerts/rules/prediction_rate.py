"""The prediction_rate rule: this class is predicted far less often, and labels cannot yet say why.

When an epoch opens, each block of the past is tried as the start of a window that ends now. A class
fires if its share of that window is under half its usual share, and surely under the lowest that it
has had in windows of about that length. So its nights and weekends are learned. Versions are added
together, and the first series of each class keeps the state of all.
"""

from typing import NamedTuple, Self

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import MISSED, Alert, Annotations, Cause, Outcome
from prmonitor._alerts.diagnosis import UNDER
from prmonitor._alerts.explain import moment
from prmonitor._alerts.rule import Acceptance, Learning, Rule, RuleState, Subject
from prmonitor._alerts.rules.drop import DROP, Drop
from prmonitor._alerts.steps import Steps
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Section
from prmonitor._events.columns import Bools, Floats, Ints, encoded
from prmonitor._events.time import DAY, HOUR, NEVER
from prmonitor._stats.metrics import PREDICTED, widen, wilson

_LENGTHS = HOUR << np.arange(9)  # windows from each of these up to twice that are alike
_LEARNS_FOR, _REMEMBERS = 3 * DAY, 56 * DAY
_USUAL_AT_LEAST, _DEVIANCE = 10, 9  # predictions in a window; and twice the log likelihood ratio
_PROMPT = 4 * HOUR


class PredictionRate(Section, frozen=True):
    """It has no settings of its own."""


PREDICTION_RATE: Setting[PredictionRate | None] = Setting(
    "prediction_rate", PredictionRate | None, PredictionRate()
)


class _Fall(NamedTuple):
    series: int
    since: int
    fired_at: int
    usual: float  # share
    line: float  # the share that it was surely under
    learned_from: int  # what `learns_from` was before it


class RateState(RuleState):
    began: Floats = np.zeros(0)  # when the class was first predicted, or last fell
    learns_from: Floats = np.zeros(0)
    # By age and length of window: one over the lowest share that the class has surely had. A window
    # passes through two stages first, so that a fall does not teach its own range.
    staged: Floats = np.zeros((2, len(_LENGTHS), 0))
    rarest: Floats = np.zeros((2, len(_LENGTHS), 0))
    falls: dict[Subject, _Fall] = {}
    ended: dict[Subject, Outcome] = {}  # at the last look
    looked_at: int = NEVER
    totals: tuple[int, int] = (0, 0)  # at the last refresh: predictions, and those with a label
    delay: float | None = None  # of labels, if most predictions get one


class _Windows:
    """From the start of each block until now: each class's predictions, and those of its group."""

    def __init__(self, steps: Steps) -> None:
        index, blocks = steps.index, steps.blocks_since(steps.end - 2 * _REMEMBERS)
        self.starts = np.array([block.start for block in blocks])
        counts = np.array([widen(b.aggregate.counts[PREDICTED], len(index)) for b in blocks])
        since = counts[::-1].cumsum(axis=0)[::-1].T
        groups = encoded([key and key[0].groups for key in index.keys]).codes
        self.own, self.all = _pooled(since, index.class_index), _pooled(since, groups)
        self.keeps_state = np.zeros(len(index), bool)
        self.keeps_state[np.unique(index.class_index, return_index=True)[1]] = True

    def share_before(self, times: Floats) -> Floats:
        """Each series' share from its time until each window."""
        first = (
            self.starts.searchsorted(times).clip(max=len(self.starts) - 1),
            np.arange(len(times)),
        )
        before = self.all[first] - self.all
        return np.where(before > 0, (self.own[first] - self.own) / np.maximum(before, 1), 0)


class PredictionRateRule(Rule[RateState]):
    name = "prediction_rate"
    summary = "A class is predicted far less often than it was."
    learns = "It needs three days of predictions."
    setting = PREDICTION_RATE
    state = RateState
    unlabelled = uses_estimates = acceptable = True
    refresh_after = 20_000, 2 * DAY

    def __init__(self, settings: Alerts, config: Config) -> None:
        settle_after = (DROP.of(settings) or Drop()).settle_after
        self._labels_within = config.join.wait + settle_after if config.join else -NEVER

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        on = PREDICTION_RATE.of(settings) and config.counts_unlabelled
        return cls(settings, config) if on else None

    def refresh(self, state: RateState, estimator: Estimator, past: Blocks) -> None:
        if estimator.totals[0] != state.totals[0]:
            state.delay, state.totals = estimator.delay_since(state.totals), estimator.totals

    def scan(self, state: RateState, steps: Steps) -> int:
        return len(steps.ends)

    def commit(self, state: RateState, steps: Steps) -> None:
        if not steps.opens_epoch or steps.end < state.looked_at + HOUR // 2:
            return
        windows, state.ended = _Windows(steps), {}
        state.began[(state.began == 0) & (windows.own[0] > 0)] = windows.starts[-1]
        for subject, fall in state.falls.items():
            if outcome := self._is_over(state, steps, windows, fall):
                _end(state, subject, outcome)
        lengths = steps.end - windows.starts
        kinds = _LENGTHS.searchsorted(lengths, "right") - 1
        fit = (kinds >= 0) & (lengths < 2 * _LENGTHS[-1])
        if state.delay is None:
            _find_falls(state, steps, windows, kinds, fit)
        elif state.delay > _PROMPT:  # and of longer windows, labels have had their say
            _find_falls(state, steps, windows, kinds, fit & (lengths < 2 * state.delay))
        _learn(state, windows, kinds, fit, steps.end)

    def firing(self, state: RateState, index: SeriesIndex) -> list[Subject]:
        return list(state.falls)

    def has_worsened(self, state: RateState, steps: Steps, subject: Subject) -> bool:
        return state.falls[subject].fired_at == steps.end

    def learning(self, state: RateState, now: int) -> Learning | None:
        until = int(state.began[state.began > 0].min(initial=now)) + _LEARNS_FOR
        return Learning("It is learning each class's share.", until) if now < until else None

    def explain(
        self, state: RateState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        (segment, name, _), fall, windows = subject, state.falls[subject], _Windows(steps)
        at = min(int(windows.starts.searchsorted(fall.since)), len(windows.starts) - 1)
        own, whole = windows.own[at, fall.series], windows.all[at, fall.series].clip(min=1)
        share, (low, high) = float(own / whole), map(float, wilson(own, whole))
        if last and share >= fall.line:
            return last
        message = (
            f"{segment}: {name} is predicted far less often: {own:,} times in {whole:,} since "
            f"{moment(fall.since)}, where {whole * fall.usual:,.0f} are usual. If it is as common "
            f"as before, its recall is at most about {min(high / fall.usual, 1):.2f}. No label has "
            "confirmed this."
        )
        said = Annotations(
            steps.end, fall.since, fall.usual, share, (low, high), int(whole), None, UNDER, message
        )
        return replace(said, cause=Cause(((MISSED, "", name),)))

    def outcome(self, state: RateState, steps: Steps, alert: Alert) -> Outcome:
        return state.ended.get(alert.subject, "accepted")

    def accept(self, state: RateState, accepted: Acceptance, past: Blocks, until: int) -> None:
        for subject in {alert.subject for alert in accepted.alerts} & state.falls.keys():
            _end(state, subject, "accepted")

    def _is_over(
        self, state: RateState, steps: Steps, windows: _Windows, fall: _Fall
    ) -> Outcome | None:
        if not steps.watched[fall.series]:
            return "reconfigured"
        own, whole = windows.own[:, fall.series], windows.all[:, fall.series]
        if not state.began[fall.series] or not whole[windows.starts > steps.end - 7 * DAY].any():
            return "retired"
        enough = (windows.starts > fall.since) & (whole * fall.usual >= 3 * _USUAL_AT_LEAST)
        if (enough & (own > whole * min(fall.line + fall.usual, 1.5 * fall.usual) / 2)).any():
            return "recovered"
        # By then labels have shown any harm, and the drop rule has named it.
        labelled = self._labels_within if state.delay is None else 2 * state.delay + DAY
        return "settled" if steps.end > fall.fired_at + labelled else None


def _find_falls(state: RateState, steps: Steps, windows: _Windows, kinds: Ints, fit: Bools) -> None:
    usual, own, whole = windows.share_before(state.learns_from), windows.own, windows.all
    rarest = state.rarest.max(axis=0)[kinds]
    line = np.where(rarest, np.minimum(0.7 / np.maximum(rarest, 1), 0.75 * usual), usual / 2)
    allowed = np.maximum(whole * line, 1e-9)
    deviance = 2 * (own * np.log(np.maximum(own, 1e-9) / allowed) - own + allowed)
    able = fit[:, None] & (windows.starts[:, None] >= state.began + _LEARNS_FOR)
    able &= (whole * usual >= _USUAL_AT_LEAST) & (own < whole * usual / 2)
    able &= (own < allowed) & (deviance > _DEVIANCE)
    for series in np.flatnonzero(able.any(axis=0) & windows.keeps_state & steps.watched).tolist():
        at, (segment, name) = (able * deviance)[:, series].argmax(), steps.index.key(series)
        subject, since = (segment._replace(version=""), name, "share"), int(windows.starts[at])
        was = float(usual[at, series]), float(line[at, series]), int(state.learns_from[series])
        first = state.falls.get(subject) or _Fall(series, since, steps.end, *was)
        state.falls = state.falls | {subject: first._replace(since=since, fired_at=steps.end)}
        state.began[series] = state.learns_from[series] = since


def _learn(state: RateState, windows: _Windows, kinds: Ints, fit: Bools, now: int) -> None:
    if now // _REMEMBERS != state.looked_at // _REMEMBERS:
        state.rarest[1], state.rarest[0] = state.rarest[0], 0
    turned = now // _LENGTHS != state.looked_at // _LENGTHS
    state.rarest[0, turned] = np.maximum(state.rarest[0, turned], state.staged[1, turned])
    state.staged[1, turned], state.staged[0, turned] = state.staged[0, turned], 0
    rarity = windows.all / (windows.own + 2 * np.sqrt(windows.own + 1))
    rarity *= state.began > 0
    np.maximum.at(state.staged[0], kinds[fit], rarity[fit])
    for fall in state.falls.values():  # it teaches a little, so that one which recurs becomes usual
        state.staged[..., fall.series] = np.minimum(state.staged[..., fall.series], 1.2 / fall.line)
    state.looked_at = now


def _end(state: RateState, subject: Subject, outcome: Outcome) -> None:
    """Unless it has recovered, the share since the fall is now the usual one."""
    fall = state.falls[subject]
    if outcome == "recovered":
        state.learns_from[fall.series] = fall.learned_from
        state.began[fall.series] = state.looked_at - _LEARNS_FOR
    state.falls = {other: each for other, each in state.falls.items() if other != subject}
    state.ended = state.ended | {subject: outcome}


def _pooled(counts: Ints, codes: Ints) -> Ints:
    """From counts by series and window, the sum of each series' code, by window and series."""
    sums = np.zeros_like(counts)
    np.add.at(sums, codes, counts)
    return sums[codes].T
