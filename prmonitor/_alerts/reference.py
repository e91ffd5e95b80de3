"""One model's counts from a reference file."""

import hashlib
import json
from collections.abc import Mapping

# By groups and class: (predicted, actual, hits).
Reference = Mapping[tuple[tuple[str, str], ...], Mapping[str, tuple[int, int, int]]]


def fingerprint(reference: Reference) -> str:
    """Stored, to tell when the reference has changed."""
    rows = sorted((groups, *row) for groups in reference for row in reference[groups].items())
    return hashlib.sha256(json.dumps(rows).encode()).hexdigest()[:16]
