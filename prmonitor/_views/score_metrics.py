"""Scores and estimates as Prometheus series."""

from collections import Counter
from itertools import groupby

import numpy as np

from prmonitor._core.estimates import estimator
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.curves import Curves, have_scores
from prmonitor._events.batch import Segment
from prmonitor._measures.confusion import METRICS, PREDICTED, widen
from prmonitor._views.exposition import Exposition, class_labels, label_text
from prmonitor._views.scores import FIGURES


def write_scores(out: Exposition, model: ModelView, now: int) -> None:
    layout = model.counts.layout
    for spec in model.counts.windows:
        window = model.counts.window(spec, now)
        if have_scores(tallies := window.buckets.values()):
            curves = Curves(tallies, layout, window.limits)
            for segment in layout.slots:
                labels, own = (
                    label_text(segment.labels() | {"window": spec.name}),
                    curves.of(segment),
                )
                out.add("window_unreadable_scores", labels, curves.unreadable(segment))
                for name in FIGURES:
                    values = np.array([getattr(curve, name) for curve in own.values()], float)
                    out.add_each(name, labels, class_labels([*own]), values)


def write_estimates(out: Exposition, snapshot: Snapshot, now: int) -> None:
    """Of the busiest segments alone: each takes some 6 ms, and a scrape must end within seconds."""
    traffic: Counter[Segment] = Counter()
    for counts in (intake.counts for intake in snapshot.intake.values()):
        longest = max(counts.windows, key=lambda spec: (not spec.by_events, spec.length))
        made = widen(counts.window(longest, now).total, len(counts.layout))[PREDICTED]
        traffic.update({s: int(made[slots].sum()) for s, slots in counts.layout.columns.items()})
    busiest = sorted(
        segment for segment, _ in traffic.most_common(snapshot.config.metrics.estimates)
    )
    for model, segments in groupby(busiest, lambda segment: segment.model):
        _write_model(out, snapshot, model, list(segments), now)


def _write_model(
    out: Exposition, snapshot: Snapshot, model: str, segments: list[Segment], now: int
) -> None:
    config, intake = snapshot.config, snapshot.intake[model]
    for spec in intake.counts.windows:
        of = estimator(config, snapshot.models.get(model), intake, spec, now)
        for segment in segments:
            if not (estimated := of(segment)) or not (worst := estimated.estimate.worst):
                continue
            estimate, classes = estimated.estimate, class_labels(estimated.estimate.names)
            labels = label_text(segment.labels() | {"window": spec.name})
            out.add("estimated_worst_metric", labels, worst.value)
            sources = label_text({"message": ", ".join(estimated.rests_on)})
            out.add("estimate_info", labels + b"," + sources, 1)
            for name, (low, high) in estimate.intervals.items():
                out.add_each(f"estimated_{name}", labels, classes, estimate.figures[name])
                if name in METRICS or config.metrics.intervals:
                    bound = f"estimated_{name}_bound"
                    out.add_each(bound, labels + b',bound="lower"', classes, low)
                    out.add_each(bound, labels + b',bound="upper"', classes, high)
