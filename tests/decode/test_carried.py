"""Fields that only measures read."""

import numpy as np
import pytest

from prmonitor._config.schema import Extras
from prmonitor._events.columns import values_of
from prmonitor._events.fields import FIELDS, Field
from tests.decode.reading import read
from tests.support.core import make_config

GOOD = {"prediction": "a", "label": "b"}


@pytest.fixture
def added():
    FIELDS.extend([Field("latency", "number"), Field("reviewer", "text")])
    yield
    del FIELDS[-2:]


def test_a_new_field_is_one_entry_and_is_read_only_when_mapped(added):
    events = GOOD | {"ms": 12, "latency": 1, "by": "kim"}, GOOD, GOOD | {"ms": "slow", "by": 7}
    assert read({}, *events).batch.extra == {}
    columns = read({"fields": {"latency": "ms", "reviewer": "by"}}, *events).batch.extra
    np.testing.assert_equal(columns["latency"], [12, np.nan, np.inf])
    assert values_of(columns["reviewer"]) == ["kim", None, "7"]


def columns_of(events, *items, **more):
    result = read(events, *items, **more)
    assert result.rejects == []
    listed = {name: values_of(column) for name, column in result.batch.extra.items()}
    return {name: [None if v != v else v for v in values] for name, values in listed.items()}


@pytest.mark.parametrize("way", [{}, {"where": "`true`"}])
def test_a_bad_score_costs_only_the_score(way):
    scores = [0.9, -3, "0.5", None, float("nan"), float("-inf"), "high", True, [0.1, 0.9], 10**400]
    found = columns_of({"fields": {"score": "p"}} | way, *(GOOD | {"p": p} for p in scores))
    assert found == {"score": [0.9, -3, 0.5, None, *[np.inf] * 6]}


def test_scores_of_a_batch_advance_with_it():
    pair = {"prediction": ["a", "b"], "label": ["a", "a"]}
    events = {"fields": {"score": "p"}, "positive_class": "b"}
    found = columns_of(events, pair | {"p": [0.1, 0.8]}, pair | {"p": [0.1]}, GOOD)
    assert found == {"score": [0.1, 0.8, np.inf, np.inf, None], "score_of": [*"bbbb", None]}


@pytest.mark.parametrize("weight", [-1, "heavy", float("nan"), float("inf"), True])
def test_a_bad_weight_rejects_its_event(weight):
    result = read({"fields": {"weight": "w"}}, GOOD | {"w": weight}, GOOD | {"w": 2.5}, GOOD)
    assert result.reasons == [(0, "bad_field")]
    np.testing.assert_equal(result.batch.extra["weight"], [2.5, np.nan])


@pytest.mark.parametrize("odd", [[], [{"prediction": {"b": 1, "x": 0}, "label": "b"}]])
def test_argmax_keeps_every_score_under_final_names(odd):
    events = {"argmax": "prediction", "class_names": ["x", "b"], "aliases": {"x": "a"}}
    items = [GOOD | {"prediction": [0.2, 0.8]}, GOOD | {"prediction": [[0.7, 0.3]]}, *odd]
    found = columns_of(events, *items)
    assert found["score"] == [0.8, 0.7, 1][: len(items)]
    assert found["scores"] == [(0.2, 0.8), (0.7, 0.3), (1, 0)][: len(items)]
    assert found["score_classes"] == [("a", "b"), ("a", "b"), ("b", "a")][: len(items)]
    found = columns_of(events | {"positive_class": "a"}, *items)
    assert (found["score"][:2], set(found["score_of"])) == ([0.2, 0.7], {"a"})


def test_a_threshold_keeps_the_positive_classs_score():
    events = {"threshold": 0.5, "class_names": ["ok", "fraud"]}
    items = [{"id": 1, "prediction": [0.2, 0.9]}, {"id": 2, "label": "ok"}]
    found = columns_of(events, *items, join=True)
    assert found == {"score": [0.2, 0.9, None], "score_of": ["fraud", "fraud", None]}


@pytest.mark.parametrize(
    ("positive", "labels", "pairs"),
    [
        ("spam", ["spam", "ham"], [("spam", "spam"), ("not spam", "not spam")]),
        ("spam", [1, False], [("spam", "spam"), ("not spam", "not spam")]),
        ("0", [False, 1], [("0", "0"), ("1", "1")]),
        ("true", [1, False], [("true", "true"), ("false", "false")]),
    ],
)
def test_a_threshold_may_name_only_its_positive_class(positive, labels, pairs):
    events = {"threshold": 0.5, "positive_class": positive, "fields": {"score": "p"}}
    assert (
        read(events, {"p": 0.9, "label": labels[0]}, {"p": 0.1, "label": labels[1]}).pairs == pairs
    )


def test_attributes_and_ids_need_no_join_and_a_group_stays_a_group():
    events = {"attributes": ["language", "shop"], "group_by": ["shop", "score"], "examples": True}
    events["fields"] = {"language": "user.lang", "score": "p"}
    items = GOOD | {"id": 7, "user": {"lang": "pt"}, "p": 1}, GOOD | {"id": {"no": "id"}}
    assert columns_of(events, *items) == {
        "attribute/language": ["pt", None],
        "example_id": ["7", None],
    }


def test_a_config_says_what_any_source_carries():
    assert make_config().extras == Extras(False, False, False, (), False)
    topics = [
        {"name": "a", "preset": "kserve", "attributes": ["x"]},
        {"name": "b", "examples": True},
    ]
    config = make_config({"kafka": {"topics": topics}, "events": {"fields": {"weight": "w"}}})
    assert config.extras == Extras(True, False, True, ("x",), True)
