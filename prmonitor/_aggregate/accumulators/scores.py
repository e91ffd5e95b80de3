"""Histograms of scores: of each class's predictions, and of each class among all events."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from prmonitor._aggregate.accumulators.sets import Sets
from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, new_ids, parts_of
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Config, Limits
from prmonitor._events.batch import Segment
from prmonitor._events.class_sets import SET_CLASSES, SET_LABEL, SET_OF, SET_SCORES, members
from prmonitor._events.columns import Bools, Encoded, Floats, Ints, recoding, runs, values_of
from prmonitor._exports import Point, gauges
from prmonitor._stats.curves import FIGURES, Among, Curve
from prmonitor._stats.histogram import ALL_CELLS, EVENTS, Bins, Histogram, merged

_PACKED_CELLS = 256
_Names = tuple[str, ...]
# Rows that share a segment and the classes that they have scores for; a row of scores for each;
# and whether each of those classes was true.
_Scored = tuple[Segment, _Names, Rows, Floats, Bools]


class Confidence(Accumulator, frozen=True):
    """A line for each predicted series. Its positives are the predictions known to be right."""

    name = "confidence"
    of_predictions = True
    families = gauges(
        roc_auc="Area under the ROC curve of the class's scores.",
        average_precision="Area under the precision-recall curve of the class's scores.",
        calibration_error="Mean gap between the class's scores and how often they come true.",
        log_loss="Mean log loss of the class's scores.",
        window_unreadable_scores="Events in the window whose score was not a finite number.",
    )

    histogram: Histogram
    unweighted: Histogram | None = None  # the same, where any event had a weight

    @classmethod
    def of(cls, rows: Rows) -> "Confidence | None":
        score = rows.numbers("score")
        if score is None:
            return None
        usable = ~np.isnan(score) & (rows.predicted >= 0)
        kept = slice(None) if usable.all() else usable
        line, score, right = rows.predicted[kept], score[kept], rows.hit[kept]
        amounts = [rows.weighted]
        if rows.numbers("weight") is not None:
            amounts.append(rows.count.astype(np.float64))
        most = rows.limits.score_cells
        return cls(*(Histogram.of(line, score, right, each[kept], most) for each in amounts))

    @property
    def counted(self) -> Histogram:
        return self.unweighted or self.histogram

    def plus(self, other: "Confidence", limits: Limits) -> "Confidence":
        most, weighted = limits.score_cells, self.unweighted or other.unweighted
        unweighted = self.counted.plus(other.counted, most) if weighted else None
        return Confidence(self.histogram.plus(other.histogram, most), unweighted)

    def moved(self, to: Ints) -> "Confidence":
        lines = partial(new_ids, to=to)
        unweighted = self.unweighted and self.unweighted.moved(lines)
        return Confidence(self.histogram.moved(lines), unweighted)

    def packed(self, limits: Limits) -> "Confidence":
        unweighted = self.unweighted and self.unweighted.coarsened(_PACKED_CELLS)
        return Confidence(self.histogram.coarsened(_PACKED_CELLS), unweighted)

    @classmethod
    def export(
        cls, window: Collection[Aggregate], index: SeriesIndex, config: Config
    ) -> Iterator[Point]:
        """For `ClassScores` too, since each class's figures come from the better of the two."""
        if not have_scores(window):
            return
        curves = Curves(window, index, config.limits)
        for segment in index.ids:
            yield Point("window_unreadable_scores", segment.labels(), curves.unreadable(segment))
            for name, curve in curves.of(segment).items():
                labels = segment.labels() | {"class": name}
                yield from (Point(figure, labels, getattr(curve, figure)) for figure in FIGURES)


class ClassScores(Accumulator, frozen=True):
    """Where a class has a score in every event: a line for each name, by segment and names.

    It goes by name, since a class has scores before it is first seen and given a series.
    """

    name = "class_scores"

    histograms: dict[tuple[Segment, _Names], Histogram]

    @classmethod
    def of(cls, rows: Rows) -> "ClassScores | None":
        if rows.extra.keys().isdisjoint(("scores", "score_of", SET_LABEL)):
            return None
        histograms, most = {}, rows.limits.score_cells
        for segment, names, part, scores, true in chain(_single_label(rows), _multi_label(rows)):
            row, line = np.isfinite(scores).nonzero()
            histograms[segment, names] = Histogram.of(
                line, scores[row, line], true[row, line], part.weighted[row], most
            )
        return cls(histograms) if histograms else None

    def plus(self, other: "ClassScores", limits: Limits) -> "ClassScores":
        both = dict(self.histograms)
        for key, added in other.histograms.items():
            both[key] = both[key].plus(added, limits.score_cells) if key in both else added
        return ClassScores(both)

    def packed(self, limits: Limits) -> "ClassScores":
        return ClassScores(
            {k: each.coarsened(_PACKED_CELLS) for k, each in self.histograms.items()}
        )


def _single_label(rows: Rows) -> Iterator[_Scored]:
    named = rows.extra.get("score_classes") or rows.extra.get("score_of")
    labelled = np.flatnonzero(rows.actual >= 0)
    if not isinstance(named, Encoded) or not len(labelled):
        return
    known: dict[str | _Names | None, int] = {}
    kinds = recoding(named.values, known)[named.codes[labelled]]
    keys = rows.index.segment_index[rows.actual[labelled]] * len(known) + kinds
    order, all_names = keys.argsort(kind="stable"), list(known)
    for run in runs(keys[order]):
        if names := all_names[kinds[order[run.start]]]:
            names = (names,) if isinstance(names, str) else names
            part = rows.take(labelled[order[run]])
            present, inverse = np.unique(part.actual, return_inverse=True)
            actual = [rows.index.names[series] for series in present.tolist()]
            true = (np.array(actual)[:, None] == np.array(names))[inverse]
            yield rows.index.key(present[0])[0], names, part, _matrix(part, len(names)), true


def _matrix(rows: Rows, width: int) -> Floats:
    """A row of scores for each row. NaN is none."""
    vectors, none = rows.extra.get("scores"), (np.nan,) * width
    if isinstance(vectors, Encoded):
        return np.array([vector or none for vector in values_of(vectors)], np.float64)
    return np.array(rows.extra.get("score", np.full(len(rows), np.nan)), np.float64)[:, None]


def _multi_label(rows: Rows) -> Iterator[_Scored]:
    """Where a threshold chose each set. It takes the first row of each labelled event."""
    if SET_LABEL not in rows.extra:
        return
    segments, names, vectors, labels = (
        values_of(rows.extra[name]) for name in (SET_OF, SET_CLASSES, SET_SCORES, SET_LABEL)
    )
    alike = defaultdict(list)
    for row, label in enumerate(labels):
        if label and names[row]:
            alike[segments[row], names[row]].append(row)
    for (segment, classes), chosen in alike.items():
        scores = np.array([vectors[row] for row in chosen], np.float64)
        truths = (set(members(labels[row])) for row in chosen)
        true = np.array([list(map(truth.__contains__, classes)) for truth in truths])
        yield segment, classes, rows.take(np.array(chosen)), scores, true


def confidence_bins(
    aggregates: Iterable[Aggregate], limits: Limits, level: int = 0, *, weighted: bool = True
) -> Bins:
    """By predicted series, unreadable scores included."""
    parts = (
        part.histogram if weighted else part.counted for part in parts_of(Confidence, aggregates)
    )
    return _added(parts).bins(limits.score_cells, level)


def have_scores(aggregates: Iterable[Aggregate]) -> bool:
    return any(Confidence in each.parts or ClassScores in each.parts for each in aggregates)


class Curves:
    """Each class's scores over some aggregates, from the best that the events told of them."""

    def __init__(
        self, aggregates: Collection[Aggregate], index: SeriesIndex, limits: Limits
    ) -> None:
        self._index, self._sets = index, any(Sets in each.parts for each in aggregates)
        bins = confidence_bins(aggregates, limits)
        self._by_series = _lines(bins.readable())
        self._unreadable = np.bincount(bins.line, bins.sums[EVENTS] * bins.unreadable, len(index))
        histograms = defaultdict(list)
        for part in parts_of(ClassScores, aggregates):
            for key, histogram in part.histograms.items():
                histograms[key].append(histogram)
        self._by_name: dict[Segment, dict[str, list[Bins]]] = defaultdict(lambda: defaultdict(list))
        for (segment, names), held in histograms.items():
            for line, own in _lines(_added(held).bins(limits.score_cells)).items():
                if names.count(names[line]) == 1:  # aliases may give one class several scores
                    self._by_name[segment][names[line]].append(own)

    def unreadable(self, segment: Segment) -> int:
        return round(float(self._unreadable[self._index.columns[segment]].sum()))

    def positive(self, segment: Segment) -> str | None:
        """The class that a threshold decides, if scores are of that class alone."""
        told = self._by_name.get(segment, {})
        return next(iter(told)) if len(told) == 1 else None

    def of(self, segment: Segment) -> dict[str, Curve]:
        ids = self._index.ids[segment]
        other = dict(zip(ids, reversed(ids), strict=True)) if len(ids) == 2 else {}
        among: Among = "events"
        if told := self._by_name.get(segment):
            parts = {name: own for name, own in told.items() if name in ids}
            mirrored = {other[n]: [b.mirrored() for b in parts[n]] for n in parts if n in other}
            parts = parts if len(told) > 1 or self._sets else mirrored | parts
        else:
            parts = {n: [self._by_series[at]] for n, at in ids.items() if at in self._by_series}
            # Of two classes, the winner's probability gives the loser's. Under 0.5 there are more.
            if other and all(b.are_probabilities and b.bin[0] >= 0 for [b] in parts.values()):
                seen = {other[name]: [bins.mirrored()] for name, [bins] in parts.items()}
                parts = {name: parts.get(name, []) + seen.get(name, []) for name in parts | seen}
            else:
                among = "predictions"
        probabilities = all(bins.are_probabilities for own in parts.values() for bins in own)
        return {name: Curve(merged(own), among, probabilities) for name, own in parts.items()}


def _added(parts: Iterable[Histogram]) -> Histogram:
    """A few at a time, since a window's cells in one array may take 100 MB."""
    total = Histogram.joined([])
    for part in parts:
        total = total.plus(part, ALL_CELLS)
    return total


def _lines(bins: Bins) -> dict[int, Bins]:
    return {int(bins.line[run.start]): bins.take(run) for run in runs(bins.line)}
