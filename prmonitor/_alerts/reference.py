"""One model's counts from a reference file."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property

from prmonitor._count.counts import CountsView
from prmonitor._count.samples import Samples
from prmonitor._events.batch import Segment
from prmonitor._measures.strata import Sample

Groups = tuple[tuple[str, str], ...]


class Reference(dict[Groups, Mapping[str, tuple[int, int, int]]]):
    """By groups and class: (predicted, actual, hits)."""

    confusions: Mapping[Groups, Mapping[tuple[str, str], int]] = {}  # by actual and predicted
    counts: CountsView | None = None  # with every measure, in one window

    def sample(self, segment: Segment) -> Sample:
        """Of the segment's groups. Versions are added together."""
        if not self.counts:
            return Sample.empty()
        return self._samples.of(self.counts.layout.versions.get(segment.groups, ()))

    @cached_property
    def _samples(self) -> Samples:
        assert self.counts
        [window] = self.counts.windows.values()
        return Samples(window.buckets.values(), self.counts.layout, window.limits)


def fingerprint(reference: Reference) -> str:
    """Stored, to tell when the reference has changed."""
    rows = sorted((groups, *row) for groups in reference for row in reference[groups].items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
