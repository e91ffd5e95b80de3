import json
from itertools import chain, islice

import numpy as np

import prmonitor
from prmonitor._sources.fruit import PAST, PER_SECOND, fruit_events
from tests.support.core import T0


def test_what_the_demo_writes_to_a_broker_needs_no_mapping_or_join(tmp_path):
    seconds = PAST + 120
    stream = islice(fruit_events(T0, np.random.default_rng(1), plain=True), seconds)
    path = tmp_path / "fruit.jsonl"
    path.write_text("\n".join(map(json.dumps, chain.from_iterable(stream))))
    result = prmonitor.backtest(path).to_dict()
    assert (result["accepted"], result["rejected"]) == (seconds * PER_SECOND, 0)
    assert ("apple", "recall") in {(alert["class"], alert["metric"]) for alert in result["alerts"]}
