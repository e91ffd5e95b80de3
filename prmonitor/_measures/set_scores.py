"""With `multilabel` and a threshold: each class's score in each event, and whether it was true."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from prmonitor._events.batch import Segment
from prmonitor._events.class_sets import SET_CLASSES, SET_LABEL, SET_OF, SET_SCORES, members
from prmonitor._events.columns import Bools, Floats, values_of
from prmonitor._measures.measure import Rows


def scored_sets(rows: Rows) -> Iterator[tuple[Segment, tuple[str, ...], Rows, Floats, Bools]]:
    """One row for each labelled event, by segment and by the classes that have scores."""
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
        positive = np.array([list(map(truth.__contains__, classes)) for truth in truths])
        part = rows.take(np.array(chosen))
        yield segment, classes, part, np.where(np.isfinite(scores), scores, np.nan), positive
