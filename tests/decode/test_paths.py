"""Plain paths mean the same on the quick way as on the general one."""

import json

import pytest

from prmonitor._decode.mapping import PathMapper
from prmonitor._events.batch import Segment
from tests.decode import reading
from tests.decode.reading import decoder

GOOD = {"prediction": "a", "label": "b"}


@pytest.fixture(params=["quick", "general"])
def read(request):
    extra = {"where": "`true`"} if request.param == "general" else {}
    return lambda events, *items, **more: reading.read(events | extra, *items, **more)


def test_paths_and_constants_take_the_quick_way():
    fields = {"label": "feedback.truth", "model": "'fruit'", "version": '"a b"."c.d"'}
    assert isinstance(decoder({"fields": fields})._mapping, PathMapper)


@pytest.mark.parametrize("parent", [None, "pending", 3, 1.5, False, [], [{"truth": "b"}], {}])
def test_a_parent_that_is_no_object_means_no_label(read, parent):
    bodies = [{"prediction": "a", "feedback": value} for value in (parent, {"truth": "b"})]
    result = read({"fields": {"label": "feedback.truth"}}, *bodies)
    assert (result.pairs, result.reasons) == ([("a", "b")], [(0, "no_label")])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("true label", {"true label": "b"}),
        ("true-label", {"true-label": "b"}),
        ("feedback.truth", {"feedback.truth": "b"}),
        ("feedback.truth", {"feedback": {"truth": "b"}, "feedback.truth": "c"}),
        ('"feedback.truth"', {"feedback": {"truth": "c"}, "feedback.truth": "b"}),
        ('"Label (true)"', {"Label (true)": "b"}),
        ("結果.正解", {"結果": {"正解": "b"}}),
        ("@label", {"@label": "b"}),
        ("@.truth", {"truth": "b"}),
    ],
)
def test_keys_may_hold_dots_spaces_and_signs(read, path, body):
    assert read({"fields": {"label": path}}, {"prediction": "a"} | body).pairs == [("a", "b")]


def test_one_path_may_lead_through_another(read):
    result = read(
        {"fields": {"prediction": "model.output.top", "version": "model.version"}},
        {"model": "fruit", "model.output.top": "a", "label": "b"},
        {"model": {"output": {"top": "a"}}, "label": "b"},
    )
    assert (result.pairs, result.segments) == ([("a", "b")], [Segment("fruit")])
    assert result.reasons == [(1, "bad_field")]
    assert "model must be text, a number or a boolean, not {'output'" in result.rejects[0].detail


def test_the_time_may_also_be_another_field(read):
    result = read(
        {"fields": {"version": "timestamp"}}, GOOD | {"timestamp": "2026-01-05T09:00:00Z"}
    )
    assert result.times == [result.segments[0].version] == ["2026-01-05T09:00:00Z"]


def test_a_constant_holds_for_every_event(read):
    result = read({"fields": {"model": "'fruit'", "version": "`3`"}}, GOOD, GOOD | {"model": "x"})
    assert result.segments == [Segment("fruit", "3")] * 2


def test_an_array_is_that_many_events(read):
    result = read({}, GOOD, [GOOD, {"prediction": "c"}, GOOD | {"label": "c"}], [GOOD, 7], GOOD)
    assert result.labels == ["b", "b", "c", "b", "b"]
    assert result.origins == [0, 1, 1, 2, 3]
    assert [origin for origin, _ in result.reasons] == [1, 2]


def test_a_bad_message_costs_the_others_nothing(read):
    bodies = [b"{", None, b"", b'{"prediction": "\\ud800", "label": "a"}', b"\0\0\0\0\1x", GOOD]
    result = read({}, *bodies, b'{"prediction": "a", "label": NaN}')
    assert result.origins == [5]
    assert result.reasons == [*((at, "malformed") for at in (0, 2, 3, 4)), (6, "no_label")]
    assert "set `registry`" in result.rejects[3].detail


def test_limits_on_size_and_depth_spare_wide_messages(read):
    def nested(depth):
        return GOOD | {"extra": json.loads("[" * (depth - 1) + "]" * (depth - 1))}

    wide, quoted = GOOD | {"extra": [[]] * 150}, GOOD | {"extra": "[" * 500}
    large = GOOD | {"extra": "x" * 2000}
    bodies = [nested(100), None, nested(101), wide, large, quoted]
    result = read({}, *bodies, limits={"message_bytes": 1000})
    assert (result.origins, result.reasons) == ([0, 3, 5], [(2, "too_deep"), (4, "too_large")])


@pytest.mark.parametrize("odd", [None, " ", "x" * 2000, 7, 7.0, True, "é"])
def test_a_name_is_read_alike_among_few_classes_and_many(read, odd):
    event = {"prediction": odd, "label": "b"}
    alone = read({}, event)
    crowd = read({}, event, *({"prediction": f"c{n}", "label": n} for n in range(300)))
    assert crowd.rejects == alone.rejects
    assert crowd.pairs == alone.pairs + [(f"c{n}", str(n)) for n in range(300)]


def test_lists_advance_together_and_single_values_repeat(read):
    result = read(
        {},
        {"id": "r", "model": "m", "prediction": ["a", "b", "a"], "label": ["a", "b", "b"]},
        {"id": ["x", "y"], "prediction": ["a", "b"]},
        {"id": "one", "label": ["c"]},
        {"id": 7.0, "label": ["c", "d"]},
        {"prediction": ["a", "b"], "label": "a"},
        {"id": "single", **GOOD},
        join=True,
    )
    assert result.ids == ["r#0", "r#1", "r#2", "x", "y", "one", "7#0", "7#1", "single"]
    assert result.labels == ["a", "b", "b", None, None, "c", "c", "d", "b"]
    assert [segment.model for segment in result.segments[:4]] == ["m", "m", "m", "default"]
    detail = "the lists differ in length: prediction has 2, label has 1"
    assert result.rejects == [(4, "unequal_lengths", detail)]
