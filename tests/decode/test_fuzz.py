"""No message crashes a decoder, or changes how its neighbours are read."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prmonitor._events.batch import REASONS
from tests.decode import test_presets as made
from tests.decode.fake_registry import FakeRegistry, framed
from tests.decode.reading import Message, Read, decoder, messages
from tests.decode.test_registry import record
from tests.support.core import NOW

PLAIN = {"id": "r", "timestamp": made.TIME, "model": "m", "prediction": "a", "label": 1, "count": 2}
NESTED = {"id": "r", "a": {"b": {"c": "x"}, "t": made.TIME}, "prediction": ["a"], "label": ["b"]}
SCORED = PLAIN | {"prediction": [[0.2, 0.8]], "label": [[0, 1]], "timestamp": "5.1.2026"}
PATHS = {"model": "a.b.c", "timestamp": "a.t", "version": "a.b.c.d"}
SELDON = {"data": {"names": ["a", "b"], "tensor": {"shape": [1, 2], "values": [0.1, 0.9]}}}
CASES = {
    "plain": ({}, PLAIN),
    "paths": ({"fields": PATHS, "group_by": ["deleted_by"]}, NESTED),
    "argmax": ({"argmax": ["prediction", "label"], "time": {"format": "%d.%m.%Y"}}, SCORED),
    "threshold": ({"threshold": 0.5, "time": {"zone": "Asia/Tokyo"}}, PLAIN | {"prediction": 0.5}),
    "batches": (
        {"root": "sort_by(items, &count)", "where": "count > `0`", "fields": {"id": "key()"}},
        {"items": [PLAIN, PLAIN]},
    ),
    "open-inference": ({"preset": "open-inference"}, made.v2([0.1, 0.9, 0.8, 0.2], [2, 2])),
    "cloudevents": ({"preset": "cloudevents"}, made.cloud_event("base64", PLAIN)),
    "kserve": ({"preset": "kserve"}, made.kserve("structured", "response", {"predictions": [1]})),
    "seldon": ({"preset": "seldon"}, SELDON | {"meta": {"puid": "r"}, "truth": SELDON}),
    "sagemaker": ({"preset": "sagemaker"}, made.capture("0.1,0.9")),
    "debezium": ({"preset": "debezium"}, made.change("u", None, PLAIN, wrapped=True)),
}
AWKWARD = ["\ud800", "\0", " ", "[", "[[1]]", '"', "1e999", "0001-01-01T00:00:00+23:59", 10**400]
AWKWARD += ["9999-12-31T23:59:59", "0001-01-01", "BASE64", "JSON", "2026-01-05T09:00:00", 0, 1]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(AWKWARD),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab1"), inner, max_size=2),
    max_leaves=5,
)
HEADERS = st.dictionaries(
    st.sampled_from(["ce_id", "ce_time", "ce_type", "type", "requestid"]), st.none() | st.binary()
)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@st.composite
def damaged_bytes(draw, body):
    start = draw(st.integers(0, len(body)))
    return body[:start] + draw(st.binary(max_size=9)) + body[start + draw(st.integers(0, 9)) :]


@st.composite
def damaged(draw, good):
    holder = [copy.deepcopy(good)]
    for _ in range(draw(st.integers(1, 2))):
        found = list(places(holder))
        parent, key = found[draw(st.integers(0, len(found) - 1))]
        parent[key] = draw(VALUES)
    body = json.dumps(draw(st.sampled_from([holder[0], holder[0], [holder[0], good]]))).encode()
    body = draw(st.sampled_from([st.just(body)] * 3 + [damaged_bytes(body)]).flatmap(lambda s: s))
    return Message(body, draw(st.just({}) | HEADERS), draw(st.none() | st.binary(max_size=3)))


def summary(reader, *items):
    """By message: its events, and the reasons for its rejects."""
    result = Read(reader.decode(messages(*items), NOW))
    columns = result.pairs, result.segments, result.ids, result.batch.time.tolist()
    found = [([], []) for _ in items]
    for origin, *event in zip(result.origins, *columns, strict=True):
        found[origin][0].append(event)
    for origin, reason, detail in result.rejects:
        assert reason in REASONS and 0 < len(detail.encode()) < 1000
        found[origin][1].append(reason)
    return [(events, sorted(reasons)) for events, reasons in found]


def assert_isolated(reader, good, bad):
    together = summary(reader, *bad, good)
    assert together == [summary(reader, item)[0] for item in (*bad, good)]
    assert together[-1][0] and not together[-1][1]


@pytest.mark.parametrize("case", CASES)
def test_damaged_json_costs_only_itself(case):
    events, good = CASES[case]
    reader = decoder(events, join=True)

    @given(st.lists(damaged(good), min_size=1, max_size=4))
    def check(bad):
        assert_isolated(reader, good, bad)

    check()


@pytest.mark.parametrize("case", CASES)
def test_each_awkward_value_is_survived_in_each_place(case):
    events, good = CASES[case]
    holder, bodies = [copy.deepcopy(good)], []
    for parent, key in list(places(holder)):
        original = parent[key]
        for value in [*AWKWARD, None, True, -1.5, {}, []]:
            for parent[key] in (value, [value], [[value, value]], [original, value], {"1": value}):
                bodies.append(json.dumps(holder[0]).encode())
        parent[key] = original
    reader = decoder(events, join=True)
    assert summary(reader, *bodies, good)[-1] == summary(reader, good)[0]


def test_damaged_avro_costs_only_itself():
    schema = record(
        "Scored",
        timestamp=["null", {"type": "long", "logicalType": "timestamp-millis"}],
        prediction={"type": "array", "items": "double"},
        label=["null", "string", {"type": "map", "values": "null"}],
        count={"type": "bytes", "logicalType": "decimal", "precision": 4},
    )
    value = {"timestamp": 5, "prediction": [0.1, 0.9], "label": "1", "count": b"\1"}
    good = framed(1, value, schema)
    with FakeRegistry() as registry:
        registry.add(1, schema)
        reader = decoder({"registry": {"url": registry.url}, "argmax": "prediction"}, join=True)

        @given(st.lists(damaged_bytes(good), min_size=1, max_size=4))
        def check(bad):
            assert_isolated(reader, good, bad)

        check()


@pytest.mark.parametrize("field", ["id", "timestamp", "model", "count"])
def test_a_huge_value_is_not_copied_or_read_again_for_each_event_of_a_batch(field):
    """Either would take 200 GB."""
    body = PLAIN | {field: "9" * 4_000_000, "prediction": [1] * 50_000, "label": [1] * 50_000}
    batch, rejects = decoder(join=True).decode(messages(body), NOW)
    assert (len(batch), len(rejects)) == (0, 50_000)


def test_a_huge_header_is_not_copied_for_each_event_of_a_batch():
    message = Message([{"label": 1}] * 50_000, {"ce_id": "9" * 4_000_000})
    batch, rejects = decoder({"preset": "cloudevents"}, join=True).decode(messages(message), NOW)
    assert (len(batch), len(rejects)) == (0, 50_000)
