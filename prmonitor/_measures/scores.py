"""Histograms of scores: of each class's predictions, and of each class among all events."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.class_sets import SET_LABEL
from prmonitor._events.columns import Bools, Encoded, Floats, Ints, recoding, runs
from prmonitor._measures.histogram import Histogram
from prmonitor._measures.measure import Rows
from prmonitor._measures.set_scores import scored_sets
from prmonitor._measures.weights import weighted

Names = tuple[str, ...]


@dataclass(slots=True)
class Confidence:
    """A line for each predicted slot. Its positives are the predictions known to be right."""

    name: ClassVar[str] = "confidence"
    histogram: Histogram

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Confidence | None":
        score: Any = rows.extra.get("score")
        if score is None:
            return None
        kept = ~np.isnan(score) & (rows.predicted >= 0)
        columns: list[Any] = [rows.predicted, score, rows.hit, weighted(rows)]
        line, score, right, events = (c if kept.all() else c[kept] for c in columns)
        return cls(Histogram.of(line, score, right, events, rows.limits.score_cells))

    def plus(self, other: "Confidence", limits: Limits) -> "Confidence":
        return Confidence(self.histogram.plus(other.histogram, limits.score_cells))

    def without(self, slots: Ints) -> "Confidence":
        return Confidence(self.histogram.without(slots))

    def stored(self) -> dict[str, Any]:
        return self.histogram.stored()

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Confidence":
        return cls(Histogram.restored(stored))


@dataclass(slots=True)
class ClassScores:
    """Where a class has a score in every event: a line for each name, by segment and names.

    It goes by name, since a class has scores before it is first seen and given a slot.
    """

    name: ClassVar[str] = "class_scores"
    histograms: dict[tuple[Segment, Names], Histogram]

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "ClassScores | None":
        if rows.extra.keys().isdisjoint(("scores", "score_of", SET_LABEL)):
            return None
        histograms = {}
        for segment, names, part, scores, positive in chain(_scored(rows), scored_sets(rows)):
            row, line = (~np.isnan(scores)).nonzero()
            histograms[segment, names] = Histogram.of(
                line,
                scores[row, line],
                positive[row, line],
                weighted(part)[row],
                rows.limits.score_cells,
            )
        return cls(histograms) if histograms else None

    def plus(self, other: "ClassScores", limits: Limits) -> "ClassScores":
        both = dict(self.histograms)
        for key, added in other.histograms.items():
            both[key] = both[key].plus(added, limits.score_cells) if key in both else added
        return ClassScores(both)

    def without(self, slots: Ints) -> "ClassScores":
        return self

    def stored(self) -> dict[str, Any]:
        return {"histograms": [(*key, each.stored()) for key, each in self.histograms.items()]}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "ClassScores":
        histograms = {}
        for (model, version, groups), names, each in stored["histograms"]:
            segment = Segment(model, version, tuple(map(tuple, groups)))
            histograms[segment, tuple(names)] = Histogram.restored(each)
        return cls(histograms)


def _scored(rows: Rows) -> Iterator[tuple[Segment, Names, Rows, Floats, Bools]]:
    for segment, names, part in _alike(rows):
        present, inverse = np.unique(part.actual, return_inverse=True)
        actual = [(rows.owners[slot] or (segment, ""))[1] for slot in present.tolist()]
        positive = (np.array(actual)[:, None] == np.array(names))[inverse]
        yield segment, names, part, _matrix(part, len(names)), positive


def _alike(rows: Rows) -> Iterator[tuple[Segment, Names, Rows]]:
    """The labelled rows, by their segment and the classes that they have scores for."""
    named: Any = rows.extra.get("score_classes") or rows.extra.get("score_of")
    labelled = np.flatnonzero(rows.actual >= 0)
    if not isinstance(named, Encoded) or not len(labelled):
        return
    known: dict[Any, int] = {}
    kinds = recoding(named.values, known)[named.codes[labelled]]
    segments: dict[Any, int] = {}
    present, inverse = np.unique(rows.actual[labelled], return_inverse=True)
    owners = [rows.owners[slot] for slot in present.tolist()]
    keys = (
        recoding([owner and owner[0] for owner in owners], segments)[inverse] * len(known) + kinds
    )
    order = keys.argsort(kind="stable")
    all_segments, all_names = list(segments), list(known)
    for run in runs(keys[order]):
        segment, kind = divmod(int(keys[order[run.start]]), len(known))
        if names := all_names[kind]:
            names = (names,) if isinstance(names, str) else names
            yield all_segments[segment], names, rows.take(labelled[order[run]])


def _matrix(rows: Rows, width: int) -> Floats:
    """A row of scores for each row. NaN is none."""
    vectors, none = rows.extra.get("scores"), (np.nan,) * width
    if isinstance(vectors, Encoded):
        scores = np.array([vectors.values[at] or none for at in vectors.codes.tolist()], float)
    else:
        scores = np.array(rows.extra.get("score", np.full(len(rows.hit), np.nan)))[:, None]
    return np.where(np.isfinite(scores), scores, np.nan)
