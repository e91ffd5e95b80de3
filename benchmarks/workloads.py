"""`workloads.py NAME` prints the CPU seconds from bytes to counts, on this tree or the released."""

import sys
import time
import uuid

import numpy as np

from benchmarks.streams import batches, messages
from prmonitor._daemon.engine import tune_interpreter
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages

try:
    from prmonitor._pipeline.pipeline import Pipeline
    from prmonitor._settings import parse_config
except ImportError:
    from prmonitor._core.monitor import Monitor

    from prmonitor._config.load import parse_config

    class Pipeline(Monitor):
        process = Monitor.add


T0, NOW, EVENTS = 1_767_225_600, 2 * 10**12, 600_000


def halves(pairs):
    """Each label follows its prediction by 100,000 messages."""
    for number in range(pairs + 50_000):
        for field, own in (("prediction", number), ("label", number - 50_000)):
            if 0 <= own < pairs:
                id_ = uuid.UUID(int=own * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
                at = T0 + number // 1000
                yield f'{{"id":"{id_}","timestamp":{at},"{field}":"class-{own % 20}"}}'.encode()


def with_attributes(stream):
    fields = b',"language":"l%d","channel":"c%d","region":"r%d"}'
    return [each[:-1] + fields % (n % 7, n % 3, n % 4) for n, each in enumerate(stream)]


def with_scores(stream):
    scores = np.random.default_rng(0).beta(8, 1, len(stream)).tolist()
    return [b'%b,"score":%.4f}' % (each[:-1], s) for each, s in zip(stream, scores, strict=True)]


def tagged(events):
    """Three tags of 50 on each side, of which the last is often wrong."""
    tags = np.random.default_rng(0).integers(50, size=(events, 4)).tolist()
    text = b'{"timestamp":%d,"label":["t%d","t%d","t%d"],"prediction":["t%d","t%d","t%d"]}'
    return [
        text % (T0 + n // 10_000, a, b, c, a, b, c if n % 3 else d)
        for n, (a, b, c, d) in enumerate(tags)
    ]


def sparse(models=500, each=40):
    """Each model has an event every hour or so."""
    random = np.random.default_rng(0)
    label, other = random.integers(5, size=(2, models * each))
    guess = np.where(random.random(len(label)) < 0.9, label, other)
    text = b'{"id":"e%d","timestamp":%d,"model":"m%d","label":%d,"prediction":%d,"score":0.%d}'
    return [
        text % (n, T0 + n * 3600 // models, n % models, label[n], guess[n], 50 + n % 49)
        for n in range(len(label))
    ]


FLOOR, SCORED = "alerts: {floor: 0.7}\n", "events: {fields: {score: score}}"
SEARCHED = "events: {attributes: [language, channel, region], examples: true}"
WORKLOADS = {
    "one model": (FLOOR, lambda: messages(EVENTS, 20)),
    "100 models": (FLOOR, lambda: messages(EVENTS, 20, 100)),
    "1,000 classes": (FLOOR, lambda: messages(EVENTS, 1000)),
    "multi-label": (FLOOR + "events: {multilabel: true}", lambda: tagged(EVENTS)),
    "attributes": (FLOOR + SEARCHED, lambda: with_attributes(messages(EVENTS, 10))),
    "scores": (FLOOR + SCORED, lambda: with_scores(messages(EVENTS, 10))),
    "the join": (FLOOR + "join: {}", lambda: list(halves(100_000))),
    "sparse models": ("", sparse),
    "sparse, joined": ("join: {}\nevents: {fields: {score: score}, examples: true}", sparse),
}


def run(settings, stream):
    config = parse_config(settings)
    pipeline, decoder = Pipeline(config), Decoder(config, config.events)
    began = time.process_time()
    for part in batches(stream, 20_000):
        pipeline.process(decoder.decode(Messages(part), NOW).batch, NOW)
    pipeline.flush()
    return time.process_time() - began


if __name__ == "__main__":
    settings, make = WORKLOADS[sys.argv[1]]
    stream = make()
    tune_interpreter()
    best = run(settings, stream)
    print((min(best, run(settings, stream)) if best < 3 else best) / len(stream))
