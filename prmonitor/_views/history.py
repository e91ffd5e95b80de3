"""A past period as JSON-ready values: what it covers, its incidents, and its points over time."""

from collections.abc import Iterator

from prmonitor._aggregate.history import Slice, grouped
from prmonitor._config.units import Duration
from prmonitor._events.batch import Segment
from prmonitor._events.time import HOUR, rfc3339
from prmonitor._pipeline.periods import Period
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._stats.metrics import PREDICTED
from prmonitor._views.incidents import incident_json
from prmonitor._views.report import class_rows, leading
from prmonitor._views.schema import RATIOS, Json

_OF_CLASS = ("true_positives", "predicted", "actual", *RATIOS, "intervals", "figures")


def period_json(period: Period, snapshot: Snapshot) -> Json:
    unit = "hours" if period.step == HOUR else "UTC days"
    return {
        "from": rfc3339(period.start),
        "to": rfc3339(period.end),
        "rounding": f"The period is narrowed to what the history holds, "
        f"and widened to whole {unit}.",
        "incidents": [incident_json(each, snapshot.config) for each in snapshot.incidents],
    }


def history_json(period: Period, model: str, class_name: str | None, version: str | None) -> Json:
    """Groups are added up, and so are versions unless one is named. No point is empty."""
    held = [_pooled(each, model, version) for each in period.renamed(model)]
    return {
        **period_json(period, period.snapshot(models=False)),
        "model": model,
        "class": class_name,
        "every": str(Duration(period.every)),
        "points": list(_points(period, model, class_name, held)),
    }


def _pooled(held: Slice, model: str, version: str | None) -> tuple[Slice, set[str]]:
    """As one segment, and the versions that it has."""
    used = {key for key in held.used if version in (None, key[0].version)}
    names = {name: at for at, name in enumerate(sorted({name for _, name in used}))}
    sides = held.moved({key: names[key[1]] for key in used})
    pooled = Slice(held.start, tuple((Segment(model), name) for name in names), sides)
    return pooled, {segment.version for segment, _ in used if segment.version}


def _points(
    period: Period, model: str, class_name: str | None, held: list[tuple[Slice, set[str]]]
) -> Iterator[Json]:
    versions: dict[int, set[str]] = {}
    for each, own in held:
        versions.setdefault((each.start - period.start) // period.every, set()).update(own)
    slices = (each for each, _ in held if each.keys)
    for start, own_slices in sorted(grouped(slices, period.every, period.start).items()):
        end, segment = min(start + period.every, period.end), Segment(model)
        part = period.part(model, own_slices, start, end)
        figures = part.figures(part.estimator.config.windows[0])
        decided, ids = figures.decided(segment), part.index.ids[segment]
        made = (part.predictions or part.pairs).counters[PREDICTED]
        if class_name is None:
            predicted, actual, hits = decided.plain.counts.sum(axis=1)
            point: Json = {
                "true_positives": int(hits),
                "predicted": int(predicted),
                "actual": int(actual),
                "precision": float(hits / predicted) if predicted else None,
                "recall": float(hits / actual) if actual else None,
                "predictions": int(made.sum()),
                "overall": decided.overall._asdict(),
                "headline": leading(decided),
            }
        elif class_name in decided.names:
            row: Json = dict(class_rows(decided, {})[decided.names.index(class_name)])
            point = {name: row[name] for name in _OF_CLASS}
            point["predictions"] = int(made[ids[class_name]]) if class_name in ids else 0
        else:
            continue
        seen = sorted(versions[(start - period.start) // period.every])
        yield {"start": rfc3339(start), "end": rfc3339(end), **point, "versions": seen}
