"""A past period as a snapshot, so that every view shows it as it would a window."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_fields
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.sets import matches_by_segment
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._aggregate.aliases import former_names, renamed_slice
from prmonitor._aggregate.estimates import Estimator, Labelling
from prmonitor._aggregate.history import Archive, Slice, added, grouped
from prmonitor._aggregate.reference import NO_REFERENCE
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import Counts, Window
from prmonitor._alerts.alert import Alert
from prmonitor._alerts.evaluator import Thresholds
from prmonitor._config.schema import Config
from prmonitor._config.units import Duration, WindowSpec
from prmonitor._events.time import DAY, HOUR
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot
from prmonitor._stats.metrics import HITS, PREDICTED, widen

_LONGEST = 3650 * DAY  # of any window


class History(Archive, Protocol):
    def file_alerts(self, alerts: Iterable[Alert]) -> None:
        """Those that have ended, and that the alert store no longer holds."""


@dataclass(frozen=True)
class Period:
    """What the history holds of some time. Any thread may read it."""

    start: int  # this and the next are as rounded
    end: int
    step: int  # the hour or the day: the shortest slices that it holds of its start
    every: int  # no slice lies on both sides of a multiple of this from its start
    live: Snapshot
    slices: Mapping[str, Iterable[Slice]]  # by model; each is decoded as it is read
    alerts: Sequence[Alert]  # that ended in it or later, beyond those of `live`

    def snapshot(self, *, models: bool = True) -> Snapshot:
        """Its config has one window, which is the period. It has the incidents of that time."""
        config = self._config(self.end - self.start)
        held = {name: self.renamed(name) for name in sorted(self.slices) if models}
        used = {name: own for name, own in held.items() if any(each.used for each in own)}
        shown = {name: self._model(name, own, config, self.end) for name, own in used.items()}
        live, ended = self.live, {(a.identity, a.started_at): a for a in self.alerts}
        ended |= {(alert.identity, alert.started_at): alert for alert in live.resolved}
        ids = {a.incident for a in (*live.firing, *ended.values()) if self._overlaps(a)}
        firing, resolved = (
            tuple(alert for alert in alerts if alert.incident in ids)
            for alerts in (live.firing, ended.values())
        )
        return with_fields(live, config=config, models=shown, firing=firing, resolved=resolved)

    def renamed(self, model: str) -> list[Slice]:
        aliases, limits = former_names(self.live.config, model), self.live.config.limits
        return [renamed_slice(each, aliases, limits) for each in self.slices.get(model, ())]

    def part(self, model: str, slices: list[Slice], start: int, end: int) -> ModelSnapshot:
        """Some of its slices, with one window that runs from `start` to `end`."""
        return self._model(model, slices, self._config(end - start), end)

    def _overlaps(self, alert: Alert) -> bool:
        own = alert.segment.model in self.slices or not alert.segment.model
        return (
            own
            and alert.annotations.since < self.end
            and self.start < (alert.resolved_at or self.end)
        )

    def _config(self, length: int) -> Config:
        # With a bucket to spare, since a window's edges are not the period's.
        spec = WindowSpec(f"{min(length * 60 // 58 + 1, _LONGEST)}ms")
        spec.name = str(Duration(length))
        return replace(self.live.config, windows=(spec,))

    def _model(self, name: str, slices: list[Slice], config: Config, end: int) -> ModelSnapshot:
        """Its series keep their live ids, so that estimates can draw on the live mature labels."""
        live, join, limits = self.live.models.get(name), config.join_of(name), config.limits
        slices = [
            own[0] if len(own) == 1 else added(at, own, limits)
            for at, own in grouped(slices, HOUR).items()
        ]
        known = live.index.keys if live else ()
        new = {key for each in slices for key in each.keys if key}.difference(known)
        index = SeriesIndex((*known, *sorted(new)))
        ids = {key: at for at, key in enumerate(index.keys) if key}
        sides = zip(*(each.moved(ids) for each in slices), strict=True)
        pairs, predictions = (_counts(own, config, end, len(index)) for own in sides)
        labelled = np.array([pairs.counters[PREDICTED], np.zeros(len(index), np.int64)])
        young = live and join and end + join.wait > live.pairs.watermark
        estimator = Estimator(
            replace(config, join=join),
            index,
            predictions,
            pairs,
            Labelling(labelled),
            live.reference if live else NO_REFERENCE,
            unbiased=not (live and young) or live.estimator.unbiased,
            mature=live.estimator.mature if live else (),
        )
        return ModelSnapshot(name, estimator, Thresholds([], index, index.used), {})


def _counts(aggregates: Iterable[Aggregate], config: Config, end: int, width: int) -> Counts:
    [spec] = config.windows
    window = Window(spec)
    window.slide(end - 1)
    window.fill(aggregates, config.limits)
    counters = widen(window.counts, width)
    sets = matches_by_segment(window.buckets.values()).values()
    events = sum(each.events for each in sets) or int(counters[:HITS].sum(axis=1).max())
    counts = Counts({spec.key: window}, counters, watermark=end - 1, events=events)
    counts.note_held(window, width)
    return counts
