"""prmonitor demo"""

import argparse
import asyncio
import logging
import signal
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import msgspec
from apprise.decorators import notify
from confluent_kafka import Producer

from prmonitor._cli.run import add_listen, set_up_logging
from prmonitor._clock import wall_time
from prmonitor._config.units import Address
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.engine import Engine
from prmonitor._daemon.server import serve
from prmonitor._events.time import DAY, rfc3339
from prmonitor._settings import parse_config
from prmonitor._sources.fruit import (
    BREAKS_AT,
    HISTORY_DAYS,
    LABEL_DELAY,
    PAST,
    Event,
    fruit_history,
    fruit_stream,
)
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
log: {{level: error}}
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
    start = time.time()
    if arguments.produce_to:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            producer = Producer({"bootstrap.servers": arguments.produce_to})
            _produce(producer, fruit_stream(start, not arguments.late_labels), threading.Event())
        return 0
    quiet = {"log_level": 0, "logger": logging.getLogger("librdkafka")}
    producer = Producer({"test.mock.num.brokers": 1, "compression.type": "lz4", **quiet})
    [broker] = producer.list_topics(_TOPIC, timeout=10).brokers.values()
    config = parse_config(_CONFIG.format(broker=f"{broker.host}:{broker.port}", topic=_TOPIC))
    set_up_logging(config.log)
    address = arguments.listen or Address.parse(config.http.listen)
    daemon = Daemon(config, None, None, [_terminal_url()])
    stop, stream = threading.Event(), fruit_stream(start)
    # Written before the daemon starts, the past is a backlog, and its incident is no news.
    _produce(producer, chain([fruit_history(start)], islice(stream, PAST)), stop)
    feeder = threading.Thread(target=_produce, args=(producer, stream, stop))
    feeder.start()
    try:
        asyncio.run(serve(daemon, address, partial(_narrate, daemon.engine)))
    finally:
        stop.set()
        feeder.join()
    return 0


def _produce(producer: Producer, parts: Iterable[Iterable[Event]], stop: threading.Event) -> None:
    for events in parts:
        if stop.is_set():
            break
        for event in events:
            producer.produce(_TOPIC, msgspec.json.encode(event))
        producer.poll(0)
    producer.flush(2)


def _terminal_url() -> str:
    """Makes this terminal a destination for the notifier, as a chat would be."""

    def show(body: str, title: str, *_: object, **__: object) -> None:
        quoted = "".join(f"  | {line}\n" for line in (title, *body.splitlines()))
        print(f"\nWith --notify, your chat would now get this:\n{quoted}", flush=True)

    notify(on="terminal", name="Terminal")(show)  # type: ignore[no-untyped-call]
    return "terminal://"


async def _narrate(engine: Engine, url: str) -> None:
    print(
        f"\nA model sorts five fruits, and learns the truth {LABEL_DELAY} s later.\n"
        f"In {BREAKS_AT} s one of its cameras will get dirty. Version 2 runs in its shadow.\n"
        f"Watch it at {url}/ or scrape {url}/metrics. Ctrl-C stops.\n\n"
        "Its simulated past has an earlier incident and a change of version:\n"
        f"  prmonitor report --url {url} --from {rfc3339(wall_time() - HISTORY_DAYS * DAY)[:10]}\n",
        flush=True,
    )
    told = set()
    while True:
        await asyncio.sleep(3)
        if (snapshot := engine.snapshot).backlog:
            continue
        window = snapshot.config.windows[0]
        for model in models_report(snapshot, window, wall_time()):
            if model["version"] == "1" and model["headline"]:
                alerts = f"{len(snapshot.firing)} firing" if snapshot.firing else "no alert"
                print(f"last {window.name}:  {_figures(model)}  {alerts}", flush=True)
        for incident in snapshot.open_incidents:
            if incident.where and incident.id not in told:
                told.add(incident.id)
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
