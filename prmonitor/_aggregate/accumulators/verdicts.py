"""What a judge said of the predictions, by their class, band of score and label."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, new_ids, parts_of
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Encoded, Floats, Ints
from prmonitor._events.fields import JUDGE, JUDGED_SEGMENT
from prmonitor._stats.allocation import bands
from prmonitor._stats.judge import AGREES, NAMED, NONE, UNANSWERED, UNLISTED, JudgedCells
from prmonitor._stats.metrics import ACTUAL, HITS, PREDICTED


class Verdicts(Accumulator, frozen=True):
    """A verdict goes by name and gets no series, so that a judge cannot add a class."""

    name = "verdicts"
    of_predictions = True

    names: tuple[str, ...]  # of the verdicts from NAMED on
    # Each cell's predicted and actual series. An empty prediction has any series of its segment.
    series: Ints
    strata: Ints  # its verdict and band
    sums: Floats  # its events, and their weight

    @classmethod
    def of(cls, rows: Rows) -> "Verdicts | None":
        if not isinstance(column := rows.extra.get(JUDGE), Encoded):
            return None
        index, predicted, score = rows.index, rows.predicted, rows.numbers("score")
        band = bands(np.full(len(rows), np.nan) if score is None else score)
        band[predicted < 0] = UNANSWERED
        agrees = (
            np.array(column.values, object)[column.codes]
            == np.array([*index.names, ""], object)[predicted]
        )
        verdict = np.array([NAMED + at if n else NONE for at, n in enumerate(column.values)], int)
        verdict = np.where(agrees, AGREES, verdict[column.codes])
        if isinstance(segments := rows.extra.get(JUDGED_SEGMENT), Encoded):
            firsts = np.array([index.columns.get(each, [-1])[0] for each in segments.values])
            predicted = np.where(predicted < 0, firsts[segments.codes], predicted)
        series, strata = np.array([predicted, rows.actual]), np.array([verdict, band])
        whole = cls(tuple(column.values), series, strata, np.array([rows.count, rows.weighted]))
        return _merged([whole._take(predicted >= 0)])

    def plus(self, other: "Verdicts", limits: Limits) -> "Verdicts":
        """Past the limit, the rarest disagreements lose the name of the judge's class."""
        both = _merged([self, other])
        if len(named := np.flatnonzero(both.strata[0] >= NAMED)) <= limits.score_cells:
            return both
        rarest = named[both.sums[0, named].argsort(kind="stable")[: -limits.score_cells // 2]]
        both.strata[0, rarest] = UNLISTED
        return _merged([both])

    def moved(self, to: Ints) -> "Verdicts":
        series = new_ids(self.series, to)
        kept = ((series >= 0) == (self.series >= 0)).all(axis=0)
        return _merged([replace(self, series=series)._take(kept)])

    def renamed(self, aliases: Mapping[str, str]) -> "Verdicts":
        return _merged([replace(self, names=tuple(aliases.get(n, n) for n in self.names))])

    def cells(self, index: SeriesIndex, segment: Segment, *, weighted: bool) -> JudgedCells:
        """That segment's, with its classes in the order of `index.ids`."""
        places = {name: NAMED + at for at, name in enumerate(index.ids[segment])}
        own = self._take(np.isin(self.series[0], index.columns[segment]) & (self.sums[0] > 0))
        verdicts = np.array([*range(NAMED), *(places.get(name, UNLISTED) for name in self.names)])
        predicted, actual = np.append(index.rank, -1)[own.series]
        events, weight = own.sums[0], own.sums[int(weighted)].clip(min=0)
        verdict, band = verdicts[own.strata[0]], own.strata[1]
        verdict[(verdict == NAMED + predicted) & (band != UNANSWERED)] = AGREES  # since a rename
        return JudgedCells(predicted, verdict, band, actual, events, weight)

    def counts(self, index: SeriesIndex) -> Ints:
        """As in a confusion matrix, were the verdicts labels."""
        counts = np.zeros((3, len(index)), np.int64)
        for segment, columns in index.columns.items():
            predicted, verdict, band, _, events, _ = self.cells(index, segment, weighted=False)
            hits = events * (verdict == AGREES)
            answers = events * (verdict != NONE) * (band != UNANSWERED)
            for row, amounts in ((PREDICTED, answers), (HITS, hits)):
                counts[row, columns] = np.bincount(predicted, amounts, len(columns))
            missed = np.bincount(verdict, events, NAMED + len(columns))[NAMED:]
            counts[ACTUAL, columns] = counts[HITS, columns] + missed
        return counts

    def _take(self, cells: Bools) -> "Verdicts":
        return Verdicts(
            self.names, self.series[:, cells], self.strata[:, cells], self.sums[:, cells]
        )


NO_VERDICTS = Verdicts((), np.zeros((2, 0), np.int64), np.zeros((2, 0), np.int64), np.zeros((2, 0)))


def verdicts_of(aggregates: Iterable[Aggregate]) -> Verdicts:
    return _merged([NO_VERDICTS, *parts_of(Verdicts, aggregates)])


def _merged(parts: Sequence[Verdicts]) -> Verdicts:
    """With each cell once and in order, and only the names that those use."""
    used = [np.unique(part.strata[0]).tolist() for part in parts]
    names = sorted(
        {p.names[v - NAMED] for p, own in zip(parts, used, strict=True) for v in own if v >= NAMED}
    )
    codes = {name: NAMED + at for at, name in enumerate(names)}
    columns = []
    for part in parts:
        recode = np.array([*range(NAMED), *(codes.get(name, NONE) for name in part.names)])
        columns.append([*part.series + 1, recode[part.strata[0]], part.strata[1]])
    cells = np.hstack(columns)
    keys = np.ravel_multi_index(tuple(cells), cells.max(axis=1, initial=0) + 1)
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    sums = np.array([np.bincount(cell, row) for row in np.hstack([p.sums for p in parts])], float)
    return Verdicts(tuple(names), cells[:2, first] - 1, cells[2:, first], sums)._take(sums[0] != 0)
