"""What every view and notifier reads: the figures and the alerts at one moment."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from prmonitor._aggregate.accumulators.confusion import Cells, cells_of
from prmonitor._aggregate.accumulators.scores import Curves, have_scores
from prmonitor._aggregate.accumulators.sets import matches_by_segment
from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._aggregate.estimates import Estimator, Labelling
from prmonitor._aggregate.inference import Inference
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.tradeoffs import Tradeoffs
from prmonitor._aggregate.windows import Counts, Window
from prmonitor._alerts.alert import Alert
from prmonitor._alerts.evaluator import Thresholds
from prmonitor._alerts.incidents import Incident, incidents
from prmonitor._alerts.rule import Learning
from prmonitor._alerts.rules.floor import FLOOR, Floor
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import Groups, Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import NEVER
from prmonitor._join.join import JoinState
from prmonitor._stats.figures import Figures
from prmonitor._stats.metrics import ACTUAL, PREDICTED, ClassMetrics, widen

_ENOUGH = 30  # labels for each class, on average


@dataclass(frozen=True, eq=False)
class ModelSnapshot:
    """One model's counts. Its arrays have a column for each series of `index`."""

    name: str
    estimator: Estimator
    rules: Thresholds
    learning: Mapping[str, Learning | None]  # for each rule that is on; None if it is watching

    @property
    def index(self) -> SeriesIndex:
        return self.estimator.index

    @property
    def pairs(self) -> Counts:
        return self.estimator.pairs

    @property
    def predictions(self) -> Counts | None:
        """Labelled or not. None unless the config counts those with no label."""
        return self.estimator.predictions if self.estimator.config.counts_unlabelled else None

    @property
    def labelling(self) -> Labelling:
        return self.estimator.labelling

    @property
    def reference(self) -> Reference:
        return self.estimator.reference

    @cached_property
    def newest(self) -> dict[Segment, int]:
        """The time of the newest pair of each segment that has had any."""
        times = {s: int(self.pairs.newest[ids].max()) for s, ids in self.index.columns.items()}
        return {segment: time for segment, time in times.items() if time > NEVER}

    def figures(self, spec: WindowSpec, now: int | None = None) -> "WindowFigures":
        """Given the wall time, a silent model's window drains."""
        return WindowFigures(self, self.pairs.window(spec, now), now)

    @cached_property
    def versions(self) -> list[str]:
        """Oldest first. Of those that are older than any window, the busier is taken for older."""
        window = (self.predictions or self.pairs).window(self.estimator.config.longest_window)
        ages: dict[str, tuple[int, int, int]] = {}
        for at, bucket in sorted(window.buckets.items(), reverse=True):
            series = np.flatnonzero(bucket.counts.any(axis=0))
            for one in series[::-1].tolist():
                ages[self.index.key(one)[0].version] = at, 0, one
        for segment, columns in self.index.columns.items():
            at, events, arrival = ages.get(segment.version, (window.first, 0, 0))
            if at == window.first:
                events -= int(self.pairs.counters[ACTUAL, columns].sum())
            ages[segment.version] = at, events, arrival
        return sorted(ages, key=lambda version: ages[version])

    def opening_window(self, segment: Segment, now: int | None) -> WindowSpec:
        """The shortest that has enough of its labels, or else the most; or of its predictions."""
        specs = sorted(
            self.estimator.config.windows, key=lambda spec: (spec.by_events, spec.length)
        )
        side = self.pairs if segment in self.newest else self.estimator.predictions
        counts = [widen(side.window(spec, now).counts, len(self.index)) for spec in specs]
        labels = np.array(counts)[:, PREDICTED, self.index.columns[segment]]
        enough = _ENOUGH * np.count_nonzero(labels.any(axis=0))
        return specs[int(labels.sum(axis=1).clip(max=enough).argmax())]

    def usual_labels(self, groups: Groups) -> Counter[str]:
        """How often each class occurs: in the reference, or else so far in any version."""
        usual = Counter({name: n[ACTUAL] for name, n in self.reference.get(groups, {}).items()})
        for segment in () if usual else self.index.versions[groups]:
            labels = self.pairs.counters[ACTUAL, self.index.columns[segment]].tolist()
            usual.update(dict(zip(self.index.ids[segment], labels, strict=True)))
        return usual


class WindowFigures:
    """A model's figures over one window. What its segments share is worked out once, on demand."""

    def __init__(
        self, model: ModelSnapshot, window: Window, now: int | None, *, past: bool = False
    ) -> None:
        """A `past` window is a part of a longer one."""
        self.model, self.window = model, window
        self.inference = Inference(model.estimator, window, now, past=past)
        self.buckets, width = window.buckets.values(), len(model.index)
        self._counts = widen(window.counts, width)
        self._matches, self._weights = (
            matches_by_segment(self.buckets),
            weights_of(self.buckets, width),
        )

    def metrics(self, segment: Segment) -> ClassMetrics:
        """Of the labelled events, with an entry for each class in `index.ids`."""
        columns = self.model.index.columns[segment]
        weights = None if self._weights is None else self._weights[..., columns]
        return ClassMetrics(self._counts[:, columns], self._matches.get(segment), weights)

    def decided(self, segment: Segment) -> Figures:
        """The figures to believe, and their ranking. No view chooses between figures itself."""
        return self.inference.figures(segment, self.metrics(segment))

    def unweighted(self, segment: Segment) -> Figures | None:
        """Where those are weighted: the same with every event counted once."""
        plain = self.metrics(segment)
        if plain.weights is None and not self.inference.has_weights:
            return None
        return self._unweighted.figures(segment, ClassMetrics(plain.counts, plain.matches))

    def thresholds(self, segment: Segment) -> dict[str, Floats]:
        columns = self.model.index.columns[segment]
        return {name: each[..., columns] for name, each in self.model.rules.by_gauge.items()}

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self.buckets)

    @cached_property
    def curves(self) -> Curves | None:
        limits = self.model.estimator.config.limits
        return Curves(self.buckets, self.model.index, limits) if have_scores(self.buckets) else None

    @cached_property
    def tradeoffs(self) -> Tradeoffs | None:
        return Tradeoffs(self.inference, self.curves) if self.curves else None

    @cached_property
    def span(self) -> tuple[int, int] | None:
        """The times of the model's first and last events in the window; None if they have none."""
        dated = [time for each in self.buckets for time in (each.first, each.last) if time]
        return (min(dated), max(dated)) if dated else None

    @cached_property
    def _unweighted(self) -> Inference:
        return replace(self.inference, weighted=False)


@dataclass(frozen=True)
class Snapshot:
    """Everything that is shown or sent, as it stood between two batches.

    It is never changed, so any thread may read it for as long as it likes. Making one is cheap: it
    shares the aggregates with the pipeline, and figures are worked out by whoever asks for them.
    Views take their figures from `ModelSnapshot.figures`, and so agree with each other.
    """

    config: Config
    models: Mapping[str, ModelSnapshot]  # in order of name
    join: JoinState | None  # where ids are matched
    exceeded: Mapping[str, int]  # by limit, how often a name found no room
    firing: tuple[Alert, ...]
    resolved: tuple[Alert, ...]  # oldest first
    backlog: bool  # whether one is being read, so that the alerts stand as they did before it

    @cached_property
    def incidents(self) -> list[Incident]:
        """Open and ended, oldest first."""
        return incidents((*self.firing, *self.resolved))

    @cached_property
    def open_incidents(self) -> list[Incident]:
        ids = {alert.incident for alert in self.firing}
        return incidents((*self.firing, *(a for a in self.resolved if a.incident in ids)))

    def floor(self, model: str) -> Floor | None:
        return FLOOR.of(self.config.model(model).alerts)
