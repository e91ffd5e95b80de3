"""What every accumulator promises, the toy one too."""

import msgspec
import numpy as np
import pytest

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._aggregate.accumulators.confusion import Confusions, cells_of
from prmonitor._aggregate.aggregate import Aggregate, Rows
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Config
from prmonitor._events.batch import STANDS_FOR, Segment
from prmonitor._events.class_sets import EXACT, SET_OF
from prmonitor._events.columns import Encoded
from prmonitor._state.codec import decode, encode, typed
from prmonitor._stats.histogram import Histogram
from tests.support.toys import Latency

SEGMENT, CONFIG, SIZE = Segment("m"), Config(), 60
KINDS = pytest.mark.parametrize("kind", [*ACCUMULATORS, Latency], ids=lambda kind: kind.name)


def rows(classes="abcd", used=4):
    """With every extra column, in numbers that add up without rounding."""
    random, zeros = np.random.default_rng(0), np.zeros(SIZE, np.int64)
    predicted, actual = random.integers(used, size=(2, SIZE))
    numbers = {name: random.integers(1, 8, SIZE) / 8 for name in ("score", "weight", "latency")}
    extra = numbers | {
        STANDS_FOR: np.ones(SIZE),
        EXACT: (predicted == actual) * 1.0,
        SET_OF: Encoded([SEGMENT], zeros),
        "score_of": Encoded(["a"], zeros),
        "attribute/language": Encoded(["en", "pt"], random.integers(2, size=SIZE)),
        "judge": Encoded([None, "a", "b", "other"], random.integers(4, size=SIZE)),
        "example_id": Encoded(list(map(str, range(SIZE))), np.arange(SIZE)),
    }
    index = SeriesIndex((SEGMENT, name) for name in classes)
    count, time = random.integers(1, 4, SIZE), np.arange(SIZE)
    return Rows(predicted, actual, predicted == actual, count, time, extra, index, CONFIG.limits)


def plain(value):
    """In a form that does not show how it was added up."""
    if isinstance(value, Confusions):
        value = cells_of([Aggregate(None, parts={Confusions: value})])
    if isinstance(value, Histogram):
        value = value.bins(CONFIG.limits.score_cells)
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return value.round(9).tolist()
    return list(map(plain, value)) if isinstance(value, list | tuple) else value


@KINDS
@pytest.mark.parametrize("cut", [20, 45])
def test_parts_add_up_to_the_whole_and_stay_as_they_were(kind, cut):
    one, other = kind.of(rows().take(slice(cut))), kind.of(rows().take(slice(cut, None)))
    before = encode([one, other])
    assert plain(one.plus(other, CONFIG.limits)) == plain(kind.of(rows()))
    one.moved(np.array([-1, 0]))
    one.packed(CONFIG.limits)
    assert encode([one, other]) == before


@KINDS
def test_the_model_may_gain_series_between_two_parts(kind):
    narrow, wide, later = (kind.of(each) for each in (rows("ab", 2), rows("abcd", 2), rows()))
    assert plain(narrow.plus(later, CONFIG.limits)) == plain(wide.plus(later, CONFIG.limits))


@KINDS
def test_it_is_restored_as_it_was_stored(kind):
    made = kind.of(rows())
    restored = typed(decode(encode(made)), kind)
    assert plain(restored.plus(made, CONFIG.limits)) == plain(made.plus(made, CONFIG.limits))


@KINDS
def test_an_evicted_series_leaves_nothing_for_the_next_owner_of_its_id(kind):
    everything = rows()
    gone = everything.take((everything.predicted >= 2) & (everything.actual >= 2))
    left = kind.of(gone).moved(np.array([0, 1, -1, -1]))
    kept = kind.of(rows(used=2))
    by_name = kind.moved is ACCUMULATORS[0].__base__.moved  # so it holds no id at all
    assert by_name or plain(kept.plus(left, CONFIG.limits)) == plain(kept)


@KINDS
def test_renumbered_series_are_as_if_they_had_been_counted_so(kind):
    old, to = rows(), np.array([2, 0, 3, 1])
    index = SeriesIndex(old.index.keys[at] for at in to.argsort())
    new = msgspec.structs.replace(
        old, predicted=to[old.predicted], actual=to[old.actual], index=index
    )
    assert plain(kind.of(old).moved(to)) == plain(kind.of(new))


@KINDS
def test_it_costs_nothing_without_its_columns(kind):
    everything = rows()
    assert kind.of(msgspec.structs.replace(everything.take(everything.hit), extra={})) is None


@KINDS
def test_it_exports_just_the_families_that_it_declares(kind):
    whole = Aggregate.of(msgspec.structs.replace(rows(), accumulators=[kind]))
    points = kind.export([whole], rows().index, CONFIG)
    assert {point.family for point in points} == set(kind.families)
