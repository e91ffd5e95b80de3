"""scikit-learn, as the judge of a report."""

import math

import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support


def assert_equals_scikit_learn(entry, events):
    """`entry` is one of a report's models, and `events` are those that belong in it."""
    truths, guesses = [e["label"] for e in events], [e["prediction"] for e in events]
    weights = [e.get("count", 1) for e in events]
    assert entry["events"] == sum(weights)
    if not events:
        assert entry["worst"] is None
        return
    names = [each["class"] for each in entry["classes"]]
    assert set(names) >= {*truths, *guesses}
    expected = precision_recall_fscore_support(
        truths, guesses, labels=names, sample_weight=weights, zero_division=math.nan
    )
    for field, values in zip(("precision", "recall", "f1", "actual"), expected, strict=True):
        wanted = [
            None if math.isnan(value) else pytest.approx(value, abs=1e-12) for value in values
        ]
        assert [each[field] for each in entry["classes"]] == wanted
    accuracy = accuracy_score(truths, guesses, sample_weight=weights)
    assert entry["accuracy"] == pytest.approx(accuracy, abs=1e-12)
    lowest = min(value for value in (*expected[0], *expected[1]) if not math.isnan(value))
    assert entry["worst"]["value"] == pytest.approx(lowest, abs=1e-12)
    cells = {}
    for truth, guess, weight in zip(truths, guesses, weights, strict=True):
        if truth != guess:
            cells[truth, guess] = cells.get((truth, guess), 0) + weight
    assert {(c["actual"], c["predicted"]): c["count"] for c in entry["confusions"]} == cells
