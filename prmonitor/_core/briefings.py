"""Tells the rules on pairs of the predictions, and the rules on predictions of the pairs.

The two are counted a batch at a time, each ahead of the other by turns. So they meet only before
rows that the order of events fixes, and alerts do not depend on batching.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rules import RULES
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._core.estimates import estimator, settled
from prmonitor._core.model import Model
from prmonitor._count.samples import Samples
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Batch, Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import DAY, MINUTE, NEVER
from prmonitor._measures.estimate import Estimate
from prmonitor._measures.metrics import ClassMetrics

_ROWS = 1000  # a briefing costs about as much as joining so many


@dataclass
class Schedule:
    """One is due after a minute and enough rows, or after a day."""

    last: int = NEVER
    rows: int = 0

    def cut(self, batch: Batch) -> Iterator[tuple[Batch, bool]]:
        """The batch in parts, each with whether a briefing follows it."""
        if self.last == NEVER and len(batch):
            self.last = int(batch.time[0])
        clocks, start = np.maximum.accumulate(batch.time), 0
        while True:
            soonest, latest = clocks.searchsorted([self.last + MINUTE, self.last + DAY]).tolist()
            stop = max(min(max(soonest, start + _ROWS - self.rows), latest), start)
            if stop >= len(batch):
                break
            yield batch.take(slice(start, stop)), True
            start, self.last, self.rows = stop, int(clocks[stop]), 0
        self.rows += len(batch) - start
        yield batch.take(slice(start, None)) if start else batch, False


def needs_briefings(config: Config) -> bool:
    sections = config.alerts, *(model.alerts for model in config.models.values())
    kinds = [rule for rule in RULES if rule.briefed and config.counts_unlabelled]
    return any(rule.configured(own, config, Reference()) for rule in kinds for own in sections)


def brief(config: Config, intake: Model, scored: Model | None, label_lag: float) -> None:
    def past() -> tuple[Samples, Samples]:
        pairs, layout, until = [], Layout(()), NEVER
        if scored:
            pairs, layout, until = (
                settled(scored.view()),
                scored.counts.slots.layout,
                scored.counts.clock,
            )
        made = [block.tally for block in intake.view().settled if block.start <= until]
        limits = config.limits
        return Samples(pairs, layout, limits), Samples(made, intake.counts.slots.layout, limits)

    def estimates(spec: WindowSpec) -> dict[Segment, tuple[Estimate, Floats]]:
        if not scored or scored.counts.position == intake.counts.position:
            return {}
        of, found = estimator(config, scored.view(), intake.view(), spec, None), {}
        plain = np.pad(
            ClassMetrics(scored.counts.total(spec)).both, ((0, 0), (0, 1)), constant_values=np.nan
        )
        for segment, slots in scored.counts.slots.layout.slots.items():
            if estimated := of(segment):
                columns = [slots.get(name, -1) for name in estimated.estimate.names]
                found[segment] = estimated.estimate, plain[:, columns]
        return found

    predictions, labelled, _ = intake.counts.counters.sum(axis=1).tolist()
    briefing = Briefing(intake.counts.clock, predictions, labelled, label_lag, past, estimates)
    for model in filter(None, (intake, scored)):
        model.brief(briefing)
