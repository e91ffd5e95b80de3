"""Fields that only measures read."""

import numpy as np
import pytest

from prmonitor._events.columns import spelled_out
from prmonitor._events.fields import FIELDS, Field
from tests.decode.reading import read

GOOD = {"prediction": "a", "label": "b"}


@pytest.fixture
def added():
    FIELDS.extend([Field("latency", "number"), Field("reviewer", "text")])
    yield
    del FIELDS[-2:]


def test_a_new_field_is_one_entry_and_is_read_only_when_mapped(added):
    events = GOOD | {"ms": 12, "latency": 1, "by": "kim"}, GOOD, GOOD | {"ms": "slow", "by": 7}
    assert read({}, *events).batch.carried == {}
    carried = read({"fields": {"latency": "ms", "reviewer": "by"}}, *events).batch.carried
    np.testing.assert_equal(carried["latency"], [12, np.nan, np.inf])
    assert spelled_out(carried["reviewer"]) == ["kim", None, "7"]
