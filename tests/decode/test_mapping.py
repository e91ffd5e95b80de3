import base64

import pytest

from prmonitor._config.events import Events, Time
from prmonitor._errors import InputError
from prmonitor._events.batch import Segment
from tests.decode.reading import Message, read
from tests.support.core import make_config

GOOD = {"prediction": "a", "label": "b"}


def test_fields_come_from_the_key_the_headers_and_fallbacks():
    fields = {"id": "key()", "model": "header('model') || name || 'fruit'"}
    result = read(
        {"fields": fields | {"shop": "from_json(header('meta')).shop"}, "group_by": "shop"},
        Message(GOOD | {"name": "x"}, {"model": "veg", "meta": '{"shop": 4}'}, b"k1"),
        Message(GOOD | {"name": "x"}, {"model": None}),
        GOOD,
        Message(GOOD, key=b"\xff"),
        join=True,
    )
    assert result.segments == [Segment("veg", "", (("shop", "4"),)), Segment("x"), Segment("fruit")]
    assert result.ids == ["k1", "", ""]
    assert result.rejects == [(3, "bad_field", "the key is not UTF-8 text")]


def test_not_null_keeps_the_class_false():
    events = {"fields": {"label": "not_null(reviewed, guessed)"}}
    assert read(events, GOOD | {"reviewed": False, "guessed": True}).labels == ["false"]


def test_a_filtered_message_is_neither_counted_nor_rejected():
    result = read({"where": "env == 'prod'"}, {"env": "test"}, GOOD | {"env": "prod"}, b"{")
    assert (result.origins, result.reasons) == ([1], [(2, "malformed")])


def test_a_body_that_the_headers_filter_out_need_not_be_json():
    result = read(
        {"where": "(header('type') || type) == 'scored'"},
        Message(b"\x89PNG", {"type": "request"}),
        Message(b"\x89PNG", {"type": "scored"}),
        b"\x89PNG",
    )
    assert result.reasons == [(1, "malformed"), (2, "malformed")]


def test_json_inside_a_string_is_read():
    wrapped = base64.b64encode(b'{"prediction": "c", "label": NaN}').decode()
    result = read(
        {"root": "from_json(log || from_base64(blob))"},
        {"log": '{"prediction": "a", "label": "b"}'},
        {"log": GOOD},
        {"blob": wrapped},
        {"log": "{"},
        {"blob": "not base64"},
        {"log": "[" * 100_000},
    )
    assert result.pairs == [("a", "b")] * 2
    assert result.reasons == [(2, "no_label"), (3, "malformed"), (4, "malformed"), (5, "malformed")]


def test_a_batch_is_split_and_each_event_gets_its_own_id():
    fields = {"id": "id || message().request", "model": "message().model"}
    items = [{"prediction": "a"}, {"prediction": "b", "skip": True}, {"prediction": "c"}]
    result = read(
        {"root": "items", "where": "!skip", "fields": fields},
        {"request": "r", "model": "m", "items": [*items, {"id": "own", "label": "d"}]},
        {"request": "s", "items": items[:1]},
        join=True,
    )
    assert result.ids == ["r#0", "r#2", "own", "s"]
    assert [segment.model for segment in result.segments] == ["m", "m", "m", "default"]


def test_events_of_an_array_keep_their_own_ids_and_number_a_shared_one():
    halves = [{"id": "x", "prediction": "a"}, {"id": "x", "label": "a"}, {"label": "b"}]
    result = read({"fields": {"id": "id || key()"}}, Message(halves, key=b"k"), join=True)
    assert result.ids == ["x", "x", "k#2"]


def test_batches_within_an_array_are_numbered_straight_through():
    batches = Message([{"items": [{"label": "a"}] * 2}] * 2, key=b"k")
    result = read({"root": "items", "fields": {"id": "key()"}}, batches, join=True)
    assert result.ids == ["k#0", "k#1", "k#2", "k#3"]


def test_keys_and_rejects_keep_their_places_in_a_long_batch():
    items = [Message(b"{" if at % 300 == 7 else GOOD, key=b"%d" % at) for at in range(700)]
    result = read({"fields": {"id": "key()"}}, *items, join=True)
    assert result.ids == list(map(str, result.origins))
    assert (len(result.ids), [at for at, _ in result.reasons]) == (697, [7, 307, 607])


def test_an_array_of_plain_values_is_one_event():
    assert read({"fields": {"prediction": "[0]", "label": "[1]"}}, ["a", "b"]).pairs == [("a", "b")]


def test_a_failing_function_rejects_only_its_event():
    events = {"fields": {"model": "join('-', tags)"}}
    result = read(events, GOOD | {"tags": "hunter2"}, GOOD | {"tags": ["a", "b"]})
    assert result.segments == [Segment("a-b")]
    assert result.rejects == [(0, "bad_field", "join() needs array-string, and got string")]


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ({"fields": {"label": "a[0"}}, r"events.fields.label: 'a\[0' is not valid JMESPath"),
        ({"where": "a = 'b'"}, "events.where: .* at character 3"),
        ({"root": "fromjson(a)"}, r"events.root: unknown function fromjson\(\); .* from_json"),
        ({"where": "header()"}, r"header\(\) does not take 0 arguments"),
        ({"where": "length(a, b)"}, r"length\(\) does not take 2 arguments"),
        ({"where": "!" * 5000 + "a"}, "nested too deeply"),
        ({"fields": {"lable": "a"}}, "did you mean fields.label"),
        ({"preset": "../kserve"}, "unknown preset '../kserve'; there are cloudevents, debezium"),
        ({"preset": ["kserve"]}, "events.preset: Expected"),
        ({"preset": "debezium"}, "only `join` can correct or retract"),
        ({"threshold": "nan"}, "finite"),
        ({"threshold": 0.5, "class_names": ["a"]}, "must be two"),
        ({"class_names": ["a", "a"]}, "twice"),
        ({"argmax": "scores"}, "events.argmax"),
        ({"time": {"zone": "Mars/Olympus"}}, "events.time: 'Mars/Olympus' is not a time zone"),
        ({"time": {"zone": "Europe"}}, "is not a time zone"),
        ({"time": {"format": "dd/MM/yyyy"}}, "not a strptime format"),
        ({"time": {"unit": "days"}}, "events.time.unit"),
    ],
)
def test_a_wrong_mapping_is_refused_with_the_config(events, message):
    with pytest.raises(InputError, match=message):
        make_config({"events": events})


def test_a_topic_can_replace_or_undo_every_key():
    shared = {
        "preset": "kserve",
        "registry": {"url": "http://127.0.0.1:1"},
        "root": "a",
        "where": "b",
        "fields": {"label": "c"},
        "group_by": ["d"],
        "attributes": ["i"],
        "examples": True,
        "no_prediction": "miss",
        "softmax": "never",
        "separator": "/",
        "missing": ["j"],
        "ignore_labels": ["k"],
        "positive_class": "f",
        "argmax": ["label"],
        "threshold": 0.5,
        "class_names": ["e", "f"],
        "aliases": {"g": "h"},
        "time": {"unit": "s", "zone": "Asia/Tokyo"},
    }
    clashing = {"multilabel", "protobuf", "match_classes"}
    assert {*shared, *clashing} == set(Events.__struct_fields__)
    own = {"name": "own", "threshold": 0.7, "time": {"unit": None}, "fields": {"model": "m"}}
    topics = ["same", {"name": "bare", **dict.fromkeys(shared)}, own]
    config = make_config({"events": shared, "kafka": {"topics": topics}})
    same, bare, own = config.topics
    for key in shared:
        assert getattr(same, key) == getattr(config.events, key) != getattr(Events(), key)
        assert getattr(bare, key) == getattr(Events(), key)
    assert (own.threshold, own.time) == (0.7, Time(zone="Asia/Tokyo"))
    assert own.fields == same.fields | {"model": "m"}


def test_a_topics_preset_replaces_the_shared_one_and_lies_under_its_own_keys():
    shared = {"preset": "kserve", "fields": {"timestamp": "at"}, "aliases": {"a": "b"}}
    topic = {"name": "labels", "preset": "debezium", "fields": {"deleted": "gone"}}
    [topic] = make_config({"events": shared, "kafka": {"topics": [topic]}, "join": {}}).topics
    assert "model" not in topic.fields
    assert "ts_ms" in topic.fields["timestamp"]
    assert (topic.fields["deleted"], topic.aliases) == ("gone", {"a": "b"})
