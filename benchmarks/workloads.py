"""`workloads.py NAME` prints the CPU seconds from bytes to counts, on this tree or the released."""

import sys
import time
import uuid

import numpy as np

from benchmarks.streams import batches, messages
from prmonitor._config.events import Events
from prmonitor._daemon.engine import tune_interpreter
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._join.store import JoinStore
from prmonitor._settings import parse_config

try:
    from prmonitor._pipeline.pipeline import Pipeline
except ImportError:
    from prmonitor._monitor import Pipeline

NOW = 2 * 10**12


def halves(pairs):
    """Each label follows its prediction by 100,000 messages."""
    for number in range(pairs + 50_000):
        for field, own in (("prediction", number), ("label", number - 50_000)):
            if 0 <= own < pairs:
                id_ = uuid.UUID(int=own * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
                at = 1_767_225_600 + number // 1000
                yield f'{{"id":"{id_}","timestamp":{at},"{field}":"class-{own % 20}"}}'.encode()


def with_attributes(stream):
    """The released tree reads past these fields, and has no such settings."""
    fields = b',"language":"l%d","channel":"c%d","region":"r%d"}'
    return [each[:-1] + fields % (n % 7, n % 3, n % 4) for n, each in enumerate(stream)]


def with_scores(stream):
    scores = np.random.default_rng(0).beta(8, 1, len(stream)).tolist()
    return [b'%b,"score":%.4f}' % (each[:-1], s) for each, s in zip(stream, scores, strict=True)]


SCORED = "events: {fields: {score: score}}" * hasattr(Events(), "positive_class")
SEARCHED = "events: {attributes: [language, channel, region], examples: true}"
WORKLOADS = {
    "10 classes": ("", lambda: messages(1_000_000, 10)),
    "1,000 classes": ("", lambda: messages(1_000_000, 1000)),
    "100 models of 20 classes": ("", lambda: messages(1_000_000, 20, 100)),
    "three attributes and examples": (
        SEARCHED * hasattr(Events(), "examples"),
        lambda: with_attributes(messages(1_000_000, 10)),
    ),
    "scores, 10 classes": (SCORED, lambda: with_scores(messages(1_000_000, 10))),
    "scores, 1,000 classes": (SCORED, lambda: with_scores(messages(1_000_000, 1000))),
    "the join": ("join: {}", lambda: list(halves(100_000))),
}


def run(settings, stream):
    config, ledger = parse_config("alerts: {floor: 0.7}\n" + settings), JoinStore.temporary()
    monitor, decoder = Pipeline(config, ledger=ledger), Decoder(config, config.events)
    began = time.process_time()
    for part in batches(stream, 20_000):
        monitor.add(decoder.decode(Messages(part), NOW).batch, NOW)
        ledger.flush()
    return time.process_time() - began


if __name__ == "__main__":
    settings, make = WORKLOADS[sys.argv[1]]
    stream = make()
    tune_interpreter()
    print(min(run(settings, stream) for _ in range(2)))
