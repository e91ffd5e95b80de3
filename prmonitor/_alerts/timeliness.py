"""Decides when each event is judged: as it comes, at a fixed age, or never, as old news."""

import numpy as np

from prmonitor._alerts.arrivals import OneStep
from prmonitor._alerts.ladder import TICK, Ladder
from prmonitor._alerts.watch import Watch
from prmonitor._count.feed import Feed
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Ints, runs
from prmonitor._measures.tally import Tally


def judge_batch(watch: Watch, feed: Feed) -> bool:
    """Says whether any step was closed."""
    batch = feed.batch
    if watch.ladder and batch.delay is not None:
        return _judge_pairs(watch, watch.ladder, batch, feed)
    if np.minimum.reduce(batch.time) < feed.clocks[-1] - watch.settings.late_after:
        feed.timely = batch.time >= feed.clocks - watch.settings.late_after
    return watch.observe(feed, slice(0, len(batch)))


def _judge_pairs(watch: Watch, ladder: Ladder, batch: Batch, feed: Feed) -> bool:
    assert batch.delay is not None and batch.label_time is not None and batch.correction is not None
    made, fresh = batch.label_time - batch.delay, ~batch.correction & (batch.delay >= 0)
    clocks = np.maximum(
        np.maximum.accumulate(np.where(fresh, batch.label_time, ladder.clock)), ladder.clock
    )
    places = np.full(len(batch), -1)
    if fresh.any():
        places[fresh] = ladder.place(
            made[fresh], batch.delay[fresh], clocks[fresh], watch.settings.late_after
        )
    feed.timely = feed.new if (places == 0).all() else places == 0
    closed, observed = False, 0
    for span in runs(clocks // TICK):
        if (tick := int(clocks[span.start]) // TICK * TICK) > ladder.clock:
            # Steps of prompt labels go on being judged together until a tick matters to them.
            if span.start > observed and ladder.stirs():
                closed |= watch.observe(feed, slice(observed, span.start))
                observed = span.start
            _release(watch, ladder, tick, feed, observed)
        ladder.clock = int(clocks[span.stop - 1])
        _hold(watch, ladder, feed, span, places[span], made[span])
    return watch.observe(feed, slice(observed, len(batch))) or closed


def _release(watch: Watch, ladder: Ladder, tick: int, feed: Feed, row: int) -> None:
    ladder.tick(tick)
    for rung, end, tally in ladder.release(tick, watch.limits):
        if rung.age in ladder.judged:
            memory = watch.memories.get(rung.age)
            end = max(end, memory.judged_until + 1) if memory else end  # for labels past every age
            watch.hear(rung.age, OneStep(end, tally, None, lambda: feed.counts(row)), rung.stretch)


def _hold(watch: Watch, ladder: Ladder, feed: Feed, span: slice, places: Ints, made: Ints) -> None:
    rows = feed.rows.take(span)
    stretches = np.array([rung.stretch for rung in ladder.rungs])
    keys = made // stretches[places] * len(stretches) + places
    order = np.flatnonzero(places >= 0)
    order = order[keys[order].argsort(kind="stable")]
    for run in runs(keys[order]):
        first, tally = order[run.start], Tally.of(rows.take(order[run]), feed.slots)
        ladder.add(int(places[first]), int(made[first]), tally, watch.limits)
