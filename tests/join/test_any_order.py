"""Any interleaving, with crashes, equals an offline join followed by scikit-learn."""

import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import T0, make_config
from tests.support.engine import Driven
from tests.support.oracle import assert_equals_scikit_learn

CONFIG = make_config({"join": {"wait": "1h"}, "windows": ["1h", "1000 events"]})
IDS, CLASSES = st.integers(0, 6), st.sampled_from("abc")
PREDICTIONS = st.dictionaries(st.tuples(IDS, st.sampled_from("12")), CLASSES, min_size=1)
LABELS = st.dictionaries(st.tuples(IDS, st.integers(0, 3000)), CLASSES | st.none(), max_size=20)


@given(PREDICTIONS, LABELS, st.data())
def test_counts_equal_an_offline_join(predictions, labels, data):
    messages = [
        {"id": id_, "version": version, "prediction": name, "timestamp": T0 + 100 * id_}
        for (id_, version), name in predictions.items()
    ] + [
        {"id": id_, "label": name, "deleted": name is None, "timestamp": T0 + time}
        for (id_, time), name in labels.items()
    ]
    messages = data.draw(st.permutations(messages + data.draw(st.lists(st.sampled_from(messages)))))
    with tempfile.TemporaryDirectory() as folder:
        core = Driven(CONFIG, Path(folder))
        while messages:
            size = data.draw(st.integers(1, 8))
            core.send(messages[:size])
            messages = messages[size:]
            if data.draw(st.booleans(), "checkpoint"):
                core.save()
            if data.draw(st.booleans(), "crash"):
                core.crash()
                core = Driven(CONFIG, Path(folder))
        core.crash()

    winners = {id_: name for (id_, _), name in sorted(labels.items())}
    joined = [
        {"version": version, "prediction": name, "label": winners[id_]}
        for (id_, version), name in predictions.items()
        if winners.get(id_)
    ]
    for window in CONFIG.windows:
        entries = core.report(window.name)
        assert sum(entry["events"] for entry in entries) == len(joined)
        for entry in entries:
            assert_equals_scikit_learn(
                entry, [e for e in joined if e["version"] == entry["version"]]
            )
