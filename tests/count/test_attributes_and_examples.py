from functools import reduce

import numpy as np
import pytest

from prmonitor._aggregate.accumulators.attributes import Attributes
from prmonitor._aggregate.accumulators.examples import Examples
from prmonitor._aggregate.aggregate import Rows
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Encoded
from prmonitor._state.codec import decode, encode
from prmonitor._stats.metrics import ACTUAL, PREDICTED
from prmonitor._views.incidents import recent_examples
from tests.support.core import T0, Core

SIZE, INDEX = 3000, SeriesIndex((Segment("m"), name) for name in "abcde")


def rows():
    random = np.random.default_rng(0)
    predicted, actual = random.integers(5, size=(2, SIZE))
    ids = [None if at % 7 == 0 else f"e{at}" for at in range(SIZE)]
    extra = {
        "attribute/language": Encoded(["en", None, "pt", "en"], random.integers(4, size=SIZE)),
        "attribute/user": Encoded(list(map(str, range(SIZE))), np.arange(SIZE)),
        "example_id": Encoded(ids, np.arange(SIZE)),
    }
    events, time = random.integers(1, 50, size=(2, SIZE))
    return Rows(predicted, actual, predicted == actual, events, time, extra, INDEX, Limits())


@pytest.mark.parametrize("kind", [Attributes, Examples])
def test_parts_add_up_to_the_whole_past_their_limits(kind):
    parts = (kind.of(rows().take(slice(at, at + 130))) for at in range(0, SIZE, 130))
    added = reduce(lambda one, other: one.plus(other, Limits()), parts)
    np.testing.assert_equal(decode(encode(added)), decode(encode(kind.of(rows()))))


def test_a_value_is_counted_exactly_and_an_attribute_with_too_many_is_dropped():
    given = rows()
    splits = Attributes.of(given).splits
    assert splits["user"] is None
    [english] = (key for key, name in splits["language"].names.items() if name == "en")
    values = np.array(sorted(splits["language"].names))
    for metric, slot in ((ACTUAL, given.actual), (PREDICTED, given.predicted)):
        own = np.isin(given.extra["attribute/language"].codes, (0, 3)) & (slot == 2)
        counts = splits["language"].by_value(values, metric, np.arange(5) == 2)
        expected = given.count[own].sum(), given.count[own & ~given.hit].sum()
        assert tuple(counts[:, values.searchsorted(english)]) == expected


def test_an_error_whose_label_is_corrected_is_no_example():
    core = Core({"join": {}, "events": {"examples": True}})
    core.send([{"timestamp": T0, "id": id_, "prediction": "a", "label": "b"} for id_ in "xy"])
    core.send([{"timestamp": T0 + 1, "id": "x", "label": "a"}])
    assert [each["id"] for each in recent_examples(core.snapshot(), None, "b")] == ["y"]
