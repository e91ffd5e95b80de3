"""One model's counts from a reference file."""

import hashlib
import json
from collections.abc import Mapping

from prmonitor._count.counts import CountsView

Groups = tuple[tuple[str, str], ...]


class Reference(dict[Groups, Mapping[str, tuple[int, int, int]]]):
    """By groups and class: (predicted, actual, hits)."""

    confusions: Mapping[Groups, Mapping[tuple[str, str], int]] = {}  # by actual and predicted
    counts: CountsView | None = None  # with every measure, in one window


def fingerprint(reference: Reference) -> str:
    """Stored, to tell when the reference has changed."""
    rows = sorted((groups, *row) for groups in reference for row in reference[groups].items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
