"""Each preset, on messages written from its maker's specification, and on through the join."""

import base64
import json

import pytest

from prmonitor._decode.decoder import Decoder
from prmonitor._events.batch import Segment
from tests.decode.reading import Message, messages
from tests.decode.reading import read as read_with
from tests.support.core import NOW, Core

NAMES = ["apple", "lemon", "grape"]
TIME, MILLISECONDS = "2026-01-05T09:00:00Z", 1_767_603_600_000
SCORES = [[0.1, 0.7, 0.2], [0.8, 0.1, 0.1]]


def read(preset, *items, **events):
    return read_with({"preset": preset, **events}, *items, join=True)


def b64(text):
    return base64.b64encode(text.encode()).decode()


class Joined(Core):
    def __init__(self, *topics, **events):
        super().__init__({"events": events, "kafka": {"topics": list(topics)}, "join": True})
        self.decoders = {t.name: Decoder(self.config, t) for t in self.config.topics}

    def take(self, topic, *items):
        batch, rejects = self.decoders[topic].decode(messages(*items), NOW)
        assert rejects + self.add(batch).rejects == []
        return self

    def counts(self):
        """By class: true positives, predicted, actual."""
        keys = ("true_positives", "predicted", "actual")
        found = {name: tuple(map(entry.get, keys)) for name, entry in self.classes().items()}
        return {name: counts for name, counts in found.items() if any(counts)}


def v2(data, shape, *others, datatype="FP32"):
    output = {"name": "output0", "shape": shape, "datatype": datatype, "data": data}
    return {"model_name": "fruit", "model_version": "3", "id": "r", "outputs": [output, *others]}


@pytest.mark.parametrize(
    "response",
    [
        v2([*SCORES[0], *SCORES[1]], [2, 3]),
        v2([*SCORES[0], *SCORES[1]], [2, 1, 3]),
        v2(SCORES, [2, 3]),
        v2([1, 0], [2], datatype="INT64"),
        v2([1, 0], [2, 1], datatype="INT64"),
        v2(["lemon", "apple"], [2], datatype="BYTES"),
    ],
)
def test_open_inference_tensors_are_flat_or_nested(response):
    result = read("open-inference", response, class_names=NAMES)
    assert (result.ids, result.predictions) == (["r#0", "r#1"], ["lemon", "apple"])
    assert result.segments == [Segment("fruit", "3")] * 2


def test_open_inference_outputs_are_chosen_by_name():
    wanted = {"name": "fraud", "shape": [1, 1], "datatype": "FP32", "data": [0.9]}
    fields = {"prediction": "outputs[?name == 'fraud'] | [0] | tensor(data, shape)"}
    result = read("open-inference", v2([0.0], [1], wanted), fields=fields, threshold=0.5)
    assert (result.ids, result.predictions) == (["r"], ["1"])


def test_open_inference_skips_requests_and_rejects_what_is_no_row_of_scores():
    request = {"id": "r", "inputs": [{"name": "x", "shape": [1], "data": [1]}]}
    wrong = [v2([1, 2, 3], [2, 2]), v2([1] * 6, [1, 2, 3]), v2([1], [10**12, 0]), v2([0.3], [1])]
    result = read("open-inference", request, {"error": "no such model"}, *wrong)
    assert result.reasons == [(1, "no_prediction"), *((at, "bad_field") for at in range(2, 6))]


def cloud_event(mode, data, **attributes):
    attributes = {"specversion": "1.0", "id": "r", "source": "/s", "time": TIME} | attributes
    if mode == "binary":
        return Message(data, {f"ce_{name}": value for name, value in attributes.items()})
    held = {"data": data} if mode == "structured" else {"data_base64": b64(json.dumps(data))}
    return attributes | held | {"datacontenttype": "application/json"}


def kserve(mode, kind, data):
    kind = f"org.kubeflow.serving.inference.{kind}"
    return cloud_event(mode, data, type=kind, inferenceservicename="shop", component="predictor")


MODES = pytest.mark.parametrize("mode", ["binary", "structured", "base64"])


@MODES
def test_cloudevents_give_the_id_and_time_that_the_data_lacks(mode):
    own = {"id": "own", "timestamp": "2026-01-01T00:00:00Z", "label": "b", "data": 1}
    items = [cloud_event(mode, data, type="t") for data in ({"prediction": "a"}, own)]
    result = read("cloudevents", *items)
    assert result.pairs == [("a", None), (None, "b")]
    assert (result.ids, result.times) == (["r", "own"], [TIME, own["timestamp"]])


def test_a_batch_of_cloudevents_is_that_many_events():
    batch = [cloud_event("structured", {"label": "a"}, type="t", id=id_) for id_ in "xy"]
    assert read("cloudevents", batch).ids == ["x", "y"]


@MODES
@pytest.mark.parametrize(
    "body", [{"predictions": [1, 0]}, {"predictions": SCORES}, v2(SCORES, [2, 3])]
)
def test_kserve_responses_are_read_and_requests_skipped(mode, body):
    request = kserve(mode, "request", {"instances": [[1, 2], [3, 4]]})
    result = read("kserve", request, kserve(mode, "response", body), class_names=NAMES)
    assert (result.ids, result.predictions) == (["r#0", "r#1"], ["lemon", "apple"])
    assert (result.times, result.rejects) == ([TIME] * 2, [])
    assert {segment.model for segment in result.segments} == {"shop"}


def test_kserve_does_not_take_an_object_for_a_map_of_scores():
    response = kserve("binary", "response", {"predictions": [{"label": 1, "score": 0.9}]})
    assert read("kserve", response).reasons == [(0, "bad_field")]
    assert read("kserve", response, fields={"prediction": "predictions[*].label"}).pairs == [
        ("1", None)
    ]


def seldon(kind, body, requestid="r"):
    kind = "feedback" if kind == "feedback" else f"inference.{kind}"
    headers = {"modelid": "fruit", "endpoint": "canary", "protocol": "seldon"}
    return Message(body, {"type": f"io.seldon.serving.{kind}", "requestid": requestid, **headers})


@pytest.mark.parametrize(
    ("data", "class_names", "classes"),
    [
        ({"names": NAMES, "ndarray": SCORES}, [], ["lemon", "apple"]),
        ({"names": ["t:0", "t:1", "t:2"], "ndarray": SCORES}, [], ["1", "0"]),
        ({"names": ["x", "y", "z"], "ndarray": SCORES}, NAMES, ["lemon", "apple"]),
        ({"names": [], "ndarray": [1, 0]}, [], ["1", "0"]),
        ({"tensor": {"shape": [2, 2], "values": [0.1, 0.9, 0.6, 0.4]}}, [], ["1", "0"]),
    ],
)
def test_seldon_responses_name_their_classes(data, class_names, classes):
    request = seldon("request", {"data": {"ndarray": [[5.1, 3.5], [1, 2]]}})
    response = seldon("response", {"data": data, "meta": {}})
    result = read("seldon", request, response, class_names=class_names)
    assert (result.ids, result.predictions, result.rejects) == (["r#0", "r#1"], classes, [])
    assert result.segments == [Segment("fruit", "canary")] * 2


@pytest.mark.parametrize(
    ("quoted", "requestid"),
    [({}, "r"), ({"response": {"meta": {"puid": "r"}, "data": {"ndarray": SCORES}}}, "new")],
)
def test_seldon_feedback_pairs_with_its_response_once(quoted, requestid):
    feedback = {"truth": {"data": {"ndarray": [[0, 1, 0], [0, 0, 1]]}}, "reward": 0, **quoted}
    core = Joined("log", preset="seldon", class_names=NAMES)
    core.take("log", seldon("response", {"data": {"ndarray": SCORES}}))
    core.take("log", seldon("feedback", feedback, requestid))
    assert core.counts() == {"lemon": (1, 1, 1), "apple": (0, 1, 0), "grape": (0, 0, 1)}


def capture(data, encoding="CSV", content_type="text/csv; charset=utf-8", **metadata):
    given = {"observedContentType": "text/csv", "mode": "INPUT", "data": "1,2", "encoding": "CSV"}
    output = {"observedContentType": content_type, "mode": "OUTPUT", "encoding": encoding}
    return {
        "captureData": {"endpointInput": given, "endpointOutput": output | {"data": data}},
        "eventMetadata": {"eventId": "e", "inferenceTime": TIME, **metadata},
        "eventVersion": "0",
    }


def ground_truth(data, id_):
    truth = {"data": data, "encoding": "CSV"}
    return {"groundTruthData": truth, "eventMetadata": {"eventId": id_}, "eventVersion": "0"}


@pytest.mark.parametrize(
    ("record", "classes"),
    [
        (capture("1.0\n"), ["1"]),
        (capture("007"), ["007"]),
        (capture('"red, ripe"'), ["red, ripe"]),
        (capture("0.1,0.7,0.2\r\n0.8, 0.1, 0.1\r\n"), ["1", "0"]),
        (capture(b64("2\n0\n"), "BASE64"), ["2", "0"]),
        (capture(b64('{"predictions": [[0.1, 0.9]]}'), "BASE64", "application/json"), ["1"]),
        (capture('{"predictions": [{"score": 0.4, "predicted_label": 0}]}', "JSON"), ["0"]),
        (capture("false", "JSON", "application/json"), ["false"]),
    ],
)
def test_sagemaker_output_is_csv_json_or_base64(record, classes):
    result = read("sagemaker", record)
    assert (result.pairs, result.rejects) == ([(name, None) for name in classes], [])
    assert set(result.times) == {TIME}


def test_sagemaker_records_with_nothing_to_read_are_rejected():
    input_only = capture("1")
    del input_only["captureData"]["endpointOutput"]
    result = read("sagemaker", input_only, capture(""), ground_truth("", "e"), {"other": 1})
    assert result.reasons == [(at, "no_prediction") for at in range(4)]


def test_sagemaker_ground_truth_pairs_by_inference_id_or_else_event_id():
    core = Joined("capture", "truth", preset="sagemaker", threshold=0.5)
    core.take("truth", ground_truth("1", "mine"), ground_truth("1", "e"))
    core.take("capture", capture("0.91", inferenceId="mine", eventId="other"), capture("0.02"))
    assert core.counts() == {"1": (1, 1, 2), "0": (0, 1, 0)}


def change(op, before, after, second=0, wrapped=False):
    source = {"connector": "postgresql", "table": "reviews", "ts_ms": MILLISECONDS + second * 1000}
    payload = {"before": before, "after": after, "source": source, "op": op, "ts_ms": NOW}
    return {"schema": {"type": "struct"}, "payload": payload} if wrapped else payload


@pytest.mark.parametrize("wrapped", [False, True])
def test_debezium_inserts_label_updates_correct_and_deletes_retract(wrapped):
    def row(id_, verdict):
        return {"request": id_, "verdict": verdict, "count": 0, "prediction": "stale"}

    fields = {"id": "request", "label": "verdict"}
    labels = {"name": "reviews", "preset": "debezium", "fields": fields}
    core = Joined({"name": "log", "preset": "kserve"}, labels, class_names=NAMES)
    core.take("log", kserve("binary", "response", {"predictions": SCORES}))
    core.take(
        "reviews",
        change("r", None, row("r#0", "grape"), 1, wrapped),
        change("c", None, row("r#1", "apple"), 2, wrapped),
    )
    assert core.counts() == {"apple": (1, 1, 1), "lemon": (0, 1, 0), "grape": (0, 0, 1)}
    core.take("reviews", change("u", row("r#0", "grape"), row("r#0", "lemon"), 3, wrapped))
    assert core.counts() == {"apple": (1, 1, 1), "lemon": (1, 1, 1)}
    core.take(
        "reviews",
        change("d", row("r#1", "apple"), None, 4, wrapped),
        None,
        change("t", None, None, 5, wrapped),
    )
    assert core.counts() == {"lemon": (1, 1, 1)}


def test_debezium_takes_the_databases_time_and_needs_the_id_in_a_delete():
    result = read("debezium", change("d", {"id": 7}, None), change("d", {"pk": 1}, None))
    assert (result.ids, result.times, result.batch.deleted.tolist()) == (["7"], [TIME], [True])
    assert result.reasons == [(1, "no_id")]


def test_debezium_can_retract_a_label_that_was_set_to_null():
    fields = {"deleted": "label == `null` || (message() | (payload || @).op == 'd')"}
    rows = [{"id": 1, "label": None}, {"id": 2, "label": "a"}]
    changes = [*(change("u", None, row) for row in rows), change("d", rows[1], None)]
    assert read("debezium", *changes, fields=fields).batch.deleted.tolist() == [True, False, True]


def test_open_inference_and_cloudevents_pair_through_the_join():
    topics = {"name": "out", "preset": "open-inference"}, {"name": "in", "preset": "cloudevents"}
    core = Joined(*topics, class_names=NAMES)
    core.take("in", cloud_event("binary", {"id": "r", "label": [1, 1]}, type="t", id="other"))
    core.take("out", Message(v2(SCORES, [2, 3]), time=MILLISECONDS))
    assert core.counts() == {"lemon": (1, 1, 2), "apple": (0, 1, 0)}


@pytest.mark.parametrize(
    ("data", "advice", "path", "classes"),
    [
        ("1,0.88", "output[*][0]", "output[*][0]", ["1"]),
        ("0,0.99\n1,0.3", "output[*][0]", "output[*][0]", ["0", "1"]),
        ("0,0.7,0.3", "output[*][0]", "output[*][0]", ["0"]),
        ("cat,0.88", "output[*][0]", "output[*][0]", ["cat"]),
        ("1,0,1", "output[0]", "output[0]", ["1", "0", "1"]),
        ("0.0,1.0,0.0", "output[0]", "output[0]", ["0", "1", "0"]),
    ],
)
def test_sagemaker_rejects_a_row_with_two_readings_until_told(data, advice, path, classes):
    [reject] = read("sagemaker", capture(data)).rejects
    assert f"`prediction: {advice}`" in reject.detail
    assert read("sagemaker", capture(data), fields={"prediction": path}).predictions == classes


def test_argmax_says_that_a_doubtful_row_is_a_vector():
    assert read("sagemaker", capture("0.1,0.9,0.8")).reasons == [(0, "bad_field")]
    assert read("sagemaker", capture("0.1,0.9,0.8"), argmax="prediction").predictions == ["1"]
    assert read("sagemaker", capture("0.1,0.9,0.8"), class_names=NAMES).predictions == ["lemon"]


@pytest.mark.parametrize(
    "output", [[1, [0.1, 0.9]], [[1, [0.1, 0.9]]], [[1, 0], [[0.1, 0.9], [0.8, 0.2]]], [[1, 0.88]]]
)
def test_kserve_rejects_a_label_beside_its_probabilities(output):
    result = read("kserve", kserve("binary", "response", {"predictions": output}))
    assert (result.predictions, "`prediction: predictions[" in result.rejects[0].detail) == (
        [],
        True,
    )


def test_a_saturated_softmax_is_still_a_vector():
    rows = [[1.0, 3e-12], [0.0, 1.0], [0.5, 0.5], [-2.0, 0.3]]
    result = read("kserve", kserve("binary", "response", {"predictions": rows}))
    assert result.predictions == ["0", "1", "0", "1"]


LINES = '{"score": 0.4, "predicted_label": 0}\n{"score": 0.9, "predicted_label": 1}\n'


@pytest.mark.parametrize(
    ("record", "classes"),
    [
        (capture(LINES, "JSON", "application/jsonlines"), ["0", "1"]),
        (capture(b64(LINES), "BASE64", "application/jsonlines"), ["0", "1"]),
        (capture(LINES.split("\n")[0], "JSON", "application/jsonlines"), ["0"]),
        (capture(b64('{"predictions": [2, 1]}'), "BASE64", "application/octet-stream"), ["2", "1"]),
    ],
)
def test_sagemaker_json_is_read_under_any_content_type(record, classes):
    assert read("sagemaker", record).predictions == classes


def test_a_debezium_snapshot_takes_the_envelopes_time():
    snapshot = change("r", None, {"id": 1, "label": "a"}) | {"ts_ms": MILLISECONDS}
    snapshot["source"]["ts_ms"] = 0
    assert read("debezium", snapshot).times == [TIME]


def test_debezium_from_mongodb():
    source = {"source": {"connector": "mongodb", "ts_ms": MILLISECONDS}}
    ids = [{"$oid": "5f1"}, {"$numberLong": "7"}, "r"]
    rows = [change("c", None, json.dumps({"_id": id_, "label": "a"})) | source for id_ in ids]
    keys = [json.dumps({"payload": {"id": json.dumps(id_)}}).encode() for id_ in ids]
    deletes = [Message(change("d", None, None) | source, key=key) for key in keys]
    result = read("debezium", *rows, *deletes)
    assert (result.ids, result.labels[:3]) == (["5f1", "7", "r"] * 2, ["a"] * 3)
    assert result.batch.deleted.tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize("wrapped", [False, True])
def test_debezium_rows_may_be_flattened(wrapped):
    row = {"id": 0, "label": "a", "__source_ts_ms": MILLISECONDS, "payload": {"x": 1}}
    rows = [row | {"__deleted": deleted} for deleted in ("false", "true")]
    rows = [{"schema": {"type": "struct"}, "payload": each} if wrapped else each for each in rows]
    result = read("debezium", *rows)
    assert (result.ids, result.times) == (["0", "0"], [TIME] * 2)
    assert result.batch.deleted.tolist() == [False, True]
