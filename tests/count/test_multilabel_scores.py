"""Each tag's scores, through the join."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.files import as_jsonl, report, save


@pytest.mark.parametrize("tags", ["ab", "abcd"])
def test_each_tags_roc_auc_is_scikit_learns(tmp_path, tags):
    chance = np.random.default_rng(0)
    actual = chance.random((500, len(tags))) < 0.3
    scores = 0.3 * actual + 0.7 * chance.random(actual.shape)
    halves = [
        save(tmp_path, as_jsonl({"id": n, side: row} for n, row in enumerate(rows.tolist())), side)
        for side, rows in (("prediction", scores), ("label", actual))
    ]
    flags = "--multilabel", "--threshold", "0.5", "--class-names", ",".join(tags)
    [model] = report(*halves, *flags).json["models"]
    found = {row["class"]: row["roc_auc"] for row in model["classes"]}
    expected = dict(zip(tags, roc_auc_score(actual, scores, average=None), strict=True))
    assert found == pytest.approx(expected, abs=0.001)
