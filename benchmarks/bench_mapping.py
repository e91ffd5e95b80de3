"""What each way of mapping costs, from message bytes to a checked batch."""

import json
import random
from datetime import UTC, datetime, timedelta
from functools import partial

import msgspec
import yaml

from benchmarks.harness import cpu_seconds, show
from benchmarks.streams import batches
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config

SIZE = 5000  # messages in a batch
ROUNDS = 5
REPEATS = 5
START = datetime(2026, 1, 5, 9, tzinfo=UTC)
NAMES = ["apple", "lemon", "grape", "melon", "orange"]


def stamp(index):
    moment = START + timedelta(milliseconds=7 * index)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def plain(index, names=NAMES):
    event = {"id": f"r-{index}", "timestamp": stamp(index), "model": "fruit", "version": "3"}
    return event | {"prediction": random.choice(names), "label": random.choice(names)}


def nested(index):
    event = plain(index)
    inner = {"output": {"top": event.pop("prediction")}, "feedback": {"truth": event.pop("label")}}
    return event | inner


def scores():
    shares = [random.random() + 0.01 for _ in NAMES]
    return [round(share / sum(shares), 6) for share in shares]


def open_inference(index):
    output = {"name": "scores", "shape": [1, len(NAMES)], "datatype": "FP32", "data": scores()}
    return {
        "model_name": "fruit",
        "model_version": "3",
        "id": f"r-{index}",
        "outputs": [output],
    }, {}


def cloudevents(index):
    attributes = {"specversion": "1.0", "type": "scored", "source": "/fruit", "id": f"r-{index}"}
    data = {"model": "fruit", "prediction": random.choice(NAMES), "label": random.choice(NAMES)}
    return attributes | {"time": stamp(index), "data": data}, {}


def kserve(index):
    headers = {"specversion": "1.0", "id": f"r-{index}", "source": "http://localhost:9081/"}
    headers |= {"type": "org.kubeflow.serving.inference.response", "time": stamp(index)}
    headers |= {"inferenceservicename": "fruit", "namespace": "shop", "component": "predictor"}
    return {"predictions": [scores()]}, {f"ce_{name}": text for name, text in headers.items()}


def seldon(index):
    headers = {"type": "io.seldon.serving.inference.response", "content-type": "application/json"}
    headers |= {"modelid": "fruit", "requestid": f"r-{index}", "inferenceservicename": "shop"}
    headers |= {"namespace": "shop", "endpoint": "default", "protocol": "seldon"}
    return {"data": {"names": NAMES, "ndarray": [scores()]}, "meta": {}}, headers


def sagemaker(index):
    def part(mode):
        data = ",".join(map(str, scores()))
        return {"observedContentType": "text/csv", "mode": mode, "data": data, "encoding": "CSV"}

    return {
        "captureData": {"endpointInput": part("INPUT"), "endpointOutput": part("OUTPUT")},
        "eventMetadata": {"eventId": f"r-{index}", "inferenceTime": stamp(index)},
        "eventVersion": "0",
    }, {}


def debezium(index):
    source = {"version": "3.0.0.Final", "connector": "postgresql", "name": "shop", "db": "shop"}
    source |= {"ts_ms": 1_767_603_600_000 + index, "schema": "public", "table": "reviews"}
    row = {"id": f"r-{index}", "label": random.choice(NAMES)}
    return {"before": None, "after": row, "source": source, "op": "c", "ts_ms": source["ts_ms"]}, {}


def job(documents, config, headers=None, rejected=0):
    """A decoding to time, checked once so that it cannot be quick by failing."""
    settings = parse_config(yaml.safe_dump(config))
    bodies = [body if isinstance(body, bytes) else json.dumps(body).encode() for body in documents]
    messages = Messages(bodies, lambda: [0] * SIZE, None, lambda: headers)
    decode = partial(Decoder(settings, settings.events).decode, messages, 2 * 10**12)
    batch, rejects = decode()
    assert (len(batch), len(rejects)) == (SIZE - rejected, rejected), rejects[:3]
    return decode


def loads(documents):
    bodies = [json.dumps(document).encode() for document in documents]
    return lambda: list(map(json.loads, bodies))


class Event(msgspec.Struct, gc=False):
    """The least that could be done: one fixed shape, parsed and left unchecked."""

    timestamp: datetime
    model: str
    version: str
    prediction: str
    label: str


def seconds_each(jobs, rounds):
    """Several batches in a row, so that no job pays for the memory that the one before let go."""

    def repeated(job):
        for _ in range(REPEATS):
            job()

    took = cpu_seconds({name: partial(repeated, job) for name, job in jobs.items()}, rounds)
    return {name: seconds / REPEATS for name, seconds in took.items()}


def bench_paths():
    events, many = [plain(index) for index in range(SIZE)], [f"class-{n}" for n in range(1000)]
    bodies, parse = [json.dumps(e).encode() for e in events], msgspec.json.Decoder(Event).decode
    paths = {"events": {"fields": {"prediction": "output.top", "label": "feedback.truth"}}}

    def spoiled(spoil):
        damaged = [spoil(e) if at % 100 == 50 else e for at, e in enumerate(events)]
        return job(damaged, {}, rejected=SIZE // 100)

    naive = [event | {"timestamp": event["timestamp"][:-1]} for event in events]
    others = {
        "dotted paths": job(map(nested, range(SIZE)), paths),
        "1,000 classes": job([plain(index, many) for index in range(SIZE)], {}),
        "1% malformed messages": spoiled(lambda event: json.dumps(event).encode()[:-9]),
        "1% malformed timestamps": spoiled(lambda event: event | {"timestamp": "yesterday"}),
        "times with no zone": job(naive, {}),
        "times with no zone, in Paris": job(naive, {"events": {"time": {"zone": "Europe/Paris"}}}),
        "aliases": job(events, {"events": {"aliases": {"lemon": "citrus"}}}),
        "a filter, and so the general way": job(events, {"events": {"where": "model == 'fruit'"}}),
    }
    peers = {"loads": loads(events), "msgspec": lambda: list(map(parse, bodies))}
    took = seconds_each({"plain": job(events, {}), **peers, **others}, 2 * ROUNDS)
    show("plain format", took["plain"] / SIZE * 1e9, "ns each")
    show("  speed against json.loads alone", took["loads"] / took["plain"], "x")
    show("  speed against msgspec alone, on one fixed shape", took["msgspec"] / took["plain"], "x")
    for name in others:
        loss, limit = 100 * (1 - took["plain"] / took[name]), 30 if name == "dotted paths" else None
        show(f"{name}: speed lost against the plain format", loss, "%", at_most=limit)


def bench_presets():
    for make in (open_inference, cloudevents, kserve, seldon, sagemaker, debezium):
        name = make.__name__.replace("_", "-")
        documents, headers = zip(*map(make, range(SIZE)), strict=True)
        headers = [[(key, text.encode()) for key, text in own.items()] for own in headers]
        decode = job(documents, {"events": {"preset": name}, "join": True}, headers)
        took = seconds_each({"ours": decode, "loads": loads(documents)}, ROUNDS)
        show(f"preset {name}", SIZE / took["ours"], "/CPU s", at_least=50_000)
        show("  speed against json.loads alone", took["loads"] / took["ours"], "x")


def bench_multilabel():
    """Bytes to counts, with 500 classes and three to an event, of which a tenth are wrong.

    Events come 10,000 to a second, as in `bench_counting`.
    """
    names = [f"class-{n}" for n in range(500)]

    def tagged(index):
        label = random.sample(names, 3)
        found = [name if random.random() < 0.9 else random.choice(names) for name in label]
        return plain(index) | {"timestamp": stamp(index // 70), "prediction": found, "label": label}

    def single(index):
        event = tagged(index)
        return event | {side: event[side][0] for side in ("prediction", "label")}

    def counting(make, text):
        config = parse_config(text)
        bodies = [json.dumps(make(index)).encode() for index in range(20 * SIZE)]

        def count():
            pipeline, decoder = Pipeline(config), Decoder(config, config.events)
            for part in batches(bodies, SIZE):
                assert pipeline.process(decoder.decode(Messages(part), 2 * 10**12).batch)[0] == SIZE
            pipeline.flush()

        return count

    jobs = {"plain": counting(single, ""), "sets": counting(tagged, "events: {multilabel: true}")}
    took = cpu_seconds(jobs, ROUNDS)
    show("multi-label, bytes to counts", 20 * SIZE / took["sets"], "/CPU s")
    show("  speed against one class an event", took["plain"] / took["sets"], "x", at_least=1 / 3)


def main():
    random.seed(0)
    bench_paths()
    bench_presets()
    bench_multilabel()
