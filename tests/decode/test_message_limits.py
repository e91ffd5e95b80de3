"""One message cannot take the memory, or move the windows."""

import base64
import json

import pytest

from tests.decode.fake_registry import framed
from tests.decode.reading import Message, read
from tests.decode.test_registry import record
from tests.support.core import NOW

GOOD = {"prediction": "a", "label": "b"}
SHAPES = {
    "lists": ({}, lambda n: {"prediction": [1] * n, "label": [1] * n}),
    "array": ({}, lambda n: [GOOD] * n),
    "array, filtered": ({"where": "label"}, lambda n: [GOOD] * n),
    "lists in an array": (
        {},
        lambda n: [{"prediction": [1] * (n - 1), "label": [1] * (n - 1)}, GOOD],
    ),
    "root": ({"root": "items"}, lambda n: {"items": [GOOD] * n}),
    "roots in an array": ({"root": "items"}, lambda n: [{"items": [GOOD] * k} for k in (1, n - 1)]),
    "tensor": (
        {"fields": {"prediction": "tensor(data, shape)"}},
        lambda n: {"data": [0.1, 0.9] * n, "shape": [n, 2], "label": [1] * n},
    ),
    "csv": (
        {"fields": {"prediction": "tensor(from_csv(text))"}},
        lambda n: {"text": "1\n" * n, "label": [1] * n},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_message_holds_only_so_many_events(shape):
    events, make = SHAPES[shape]
    result = read(events, make(6), make(5), limits={"message_events": 5})
    assert (result.origins, result.reasons) == ([1] * 5, [(0, "too_large")])
    assert "6 events in one message, over limits.message_events (5)" in result.rejects[0].detail


def test_a_million_empty_lists_are_refused_unread_wherever_they_lie():
    many = "[" + "[]," * 10**6 + "[]]"
    wrapped = {"blob": base64.b64encode(many.encode()).decode()}
    events = {"root": "from_json(from_base64(blob)) || @"}
    result = read(events, many.encode(), wrapped, GOOD | {"note": json.dumps('\\"' + many)})
    assert (result.origins, result.reasons) == ([2], [(0, "too_large"), (1, "too_large")])


def test_avro_is_stopped_before_it_builds_a_million_records(registry):
    registry.add(1, {"type": "array", "items": record("Bit", on="boolean")})
    body = framed(1, 2_000_000, "long") + bytes(2_000_001)
    assert read({"registry": {"url": registry.url}}, body).reasons == [(0, "too_large")]


def test_the_future_is_judged_by_the_record_and_by_the_clock():
    hour_ago, ahead = NOW - 3_600_000, NOW + 300_000
    times = [(hour_ago + 300_000, hour_ago), (ahead, ahead), (None, ahead), (ahead, -1)]
    times += [(hour_ago + 59_000, hour_ago), (NOW, -1), (NOW, 0)]
    result = read({}, *(Message(GOOD | {"timestamp": own}, time=at) for own, at in times))
    assert (result.origins, result.reasons) == ([4, 5, 6], [(at, "future") for at in range(4)])
    assert result.rejects[0].detail.endswith("ahead of its record's time")


def test_a_label_on_its_own_cannot_have_a_count():
    items = [{"id": 1, "label": "a", "count": count} for count in (3, 1, None)]
    result = read({}, *items, {"id": 1, "prediction": "a", "count": 3}, join=True)
    assert (result.origins, result.reasons) == ([1, 2, 3], [(0, "bad_count")])
