"""What is known from labels outside a window: a reference file, and events laid out by stratum."""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from typing import Self

import numpy as np

from prmonitor._aggregate.accumulators.confusion import cells_of
from prmonitor._aggregate.accumulators.scores import confidence_bins
from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._aggregate.aggregate import Aggregate, total_counts
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Groups, Segment
from prmonitor._stats.histogram import POSITIVES, WIDEST
from prmonitor._stats.strata import Strata


class Stratifier:
    """Lays some aggregates out by class and stratum of score, for one segment at a time."""

    def __init__(
        self, aggregates: Collection[Aggregate], index: SeriesIndex, limits: Limits, weighted: bool
    ) -> None:
        self.index, self._counts = index, total_counts(aggregates, len(index))
        self._bins = confidence_bins(aggregates, limits, WIDEST, weighted=weighted).readable()
        self._weights = weights_of(aggregates, len(index)) if weighted else None
        self._cells = np.array(cells_of(aggregates))

    def of(self, segments: Iterable[Segment]) -> Strata:
        """Those segments, added together by the names of their classes."""
        named = [item for each in segments for item in self.index.ids.get(each, {}).items()]
        if not named:
            return Strata.empty()
        names: dict[str, int] = {}
        places, ids = np.full(len(self.index), -1), [series for _, series in named]
        places[ids] = [names.setdefault(name, len(names)) for name, _ in named]
        counts = np.array([np.bincount(places[ids], row) for row in self._counts[:, ids]], float)
        bins = self._bins.take(places[self._bins.line] >= 0)
        strata, stratum = np.unique(bins.bin, return_inverse=True)
        scored = np.zeros((2, len(names), len(strata)))
        for table, sums in zip(scored, bins.sums[: POSITIVES + 1], strict=True):
            np.add.at(table, (places[bins.line], stratum), sums)
        cells = self._cells[:, places[self._cells[0]] >= 0]
        cells, weights = np.vstack([places[cells[:2]], cells[2]]), None
        if self._weights is not None:
            weights = np.zeros((3, *counts.shape))
            np.add.at(weights.T, places[ids], self._weights[..., ids].T)
        return Strata([*names], counts, strata, scored, cells, weights)


class Reference(dict[Groups, Mapping[str, tuple[int, int, int]]]):
    """One model's counts from a reference file, by groups and class: predicted, actual and hits.

    Versions are added together.
    """

    confusions: Mapping[Groups, Mapping[tuple[str, str], int]] = {}  # by actual and predicted
    _stratifiers: Mapping[bool, Stratifier] = {}  # by whether they are weighted

    @classmethod
    def of(cls, aggregates: Collection[Aggregate], index: SeriesIndex, limits: Limits) -> Self:
        counts = total_counts(aggregates, len(index))
        classes: dict[Groups, dict[str, tuple[int, int, int]]] = defaultdict(dict)
        for segment, ids in index.ids.items():
            for name, series in ids.items():
                before = classes[segment.groups].get(name, (0, 0, 0))
                classes[segment.groups][name] = tuple((counts[:, series] + before).tolist())
        confusions: dict[Groups, Counter[tuple[str, str]]] = defaultdict(Counter)
        cells = (column.tolist() for column in cells_of(aggregates))
        for actual, predicted, events in zip(*cells, strict=True):
            segment, name = index.key(actual)
            confusions[segment.groups][name, index.names[predicted]] += events
        reference = cls(classes)
        reference.confusions = confusions
        reference._stratifiers = {
            weighted: Stratifier(aggregates, index, limits, weighted) for weighted in (False, True)
        }
        return reference

    def strata(self, segment: Segment, *, weighted: bool = False) -> Strata:
        if not (stratifier := self._stratifiers.get(weighted)):
            return Strata.empty()
        return stratifier.of(stratifier.index.versions.get(segment.groups, ()))

    @cached_property
    def fingerprint(self) -> str:
        """It is stored, to tell when the reference has changed."""
        rows = sorted((groups, *row) for groups in self for row in self[groups].items())
        return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]


NO_REFERENCE = Reference()
# By the path in the config, and then by the model named in that file.
References = Mapping[str, Mapping[str, Reference]]
