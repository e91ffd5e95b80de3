"""prmonitor demo"""

import argparse
import asyncio
import logging
import signal
import threading
from contextlib import suppress
from functools import partial

from confluent_kafka import Producer

from prmonitor._cli.run import add_listen, set_up_logging
from prmonitor._clock import wall_time
from prmonitor._config.units import Address
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.engine import Engine
from prmonitor._daemon.server import serve
from prmonitor._settings import parse_config
from prmonitor._sources.fruit import BREAKS_AT, LABEL_DELAY, fruit_stream
from prmonitor._views.report import models_report
from prmonitor._views.schema import SegmentReport

_TOPIC = "predictions"
# Shorter than the defaults, so that there is something to see within a minute.
_CONFIG = """
kafka: {{brokers: ["{broker}"], topics: [{topic}], start: earliest}}
events:
  argmax: [prediction]
  class_names: [apple, lemon, grape, melon, orange]
  attributes: [camera]
  examples: true
join: {{wait: 1m}}
windows: [30s, 1m, 5m]
alerts: {{step: 2s}}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_listen(parser)
    parser.add_argument(
        "--produce-to",
        metavar="HOST:PORT",
        help=f"only write the demo's events, to the topic {_TOPIC} on that broker",
    )
    parser.add_argument(
        "--late-labels",
        action="store_true",
        help="with --produce-to, write scores, and labels apart, in place of plain events",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.produce_to:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            producer = Producer({"bootstrap.servers": arguments.produce_to})
            _produce(producer, threading.Event(), plain=not arguments.late_labels)
        return 0
    quiet = {"log_level": 0, "logger": logging.getLogger("librdkafka")}
    producer = Producer({"test.mock.num.brokers": 1, **quiet})
    [broker] = producer.list_topics(_TOPIC, timeout=10).brokers.values()
    config = parse_config(_CONFIG.format(broker=f"{broker.host}:{broker.port}", topic=_TOPIC))
    set_up_logging(config.log)
    address = arguments.listen or Address.parse(config.http.listen)
    daemon = Daemon(config, None, None)
    stop = threading.Event()
    feeder = threading.Thread(target=_produce, args=(producer, stop))
    feeder.start()
    try:
        asyncio.run(serve(daemon, address, partial(_narrate, daemon.engine)))
    finally:
        stop.set()
        feeder.join()
    return 0


def _produce(producer: Producer, stop: threading.Event, plain: bool = False) -> None:
    for messages in fruit_stream(plain):
        if stop.is_set():
            break
        for message in messages:
            producer.produce(_TOPIC, message)
        producer.poll(0)
    producer.flush(2)


async def _narrate(engine: Engine, url: str) -> None:
    print(
        f"\nA model sorts five fruits, and learns the truth {LABEL_DELAY} s later.\n"
        f"In {BREAKS_AT} s one of its cameras will get dirty. Version 2 runs in its shadow.\n"
        f"Watch it at {url}/ or scrape {url}/metrics. Ctrl-C stops.\n",
        flush=True,
    )
    told = set()
    while True:
        await asyncio.sleep(3)
        snapshot = engine.snapshot
        window = snapshot.config.windows[0]
        for model in models_report(snapshot, window, wall_time()):
            if model["version"] == "1" and model["headline"]:
                alerts = f"{len(snapshot.firing)} firing" if snapshot.firing else "no alert"
                print(f"last {window.name}:  {_figures(model)}  {alerts}", flush=True)
        for incident in snapshot.open_incidents:
            if (incident.id, incident.where) not in told:
                told.add((incident.id, incident.where))
                print(
                    f"\n{incident.message}\n  See it:    {url}/#incident={incident.id}\n"
                    f"  Accept it: prmonitor accept {incident.id} --url {url}\n",
                    flush=True,
                )


def _figures(model: SegmentReport) -> str:
    overall, first = model["overall"], model["headline"]
    assert first
    mark, value = "~" if first["estimated"] else "", first["value"] or first.get("at_most") or 0
    accuracy = "" if overall["hit_rate"] is None else f"accuracy {overall['hit_rate']:.2f}  "
    return f"{accuracy}worst {mark}{value:.2f} ({first['class']} {first['metric']})"
