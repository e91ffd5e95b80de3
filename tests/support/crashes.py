"""Kills the daemon and restarts the broker while events flow."""

import random
import threading
import time
from collections import Counter

from tests.support.broker import produce
from tests.support.core import T0

SAVED_AT = "last_checkpoint_timestamp_seconds"


def crash_run(broker, client, daemon, events, kills, restarts, python=("-m", "prmonitor")):
    """Returns what the daemon counted and what it should have, by metric and class."""
    chance, topic, producer = random.Random(7), broker.topic(4), broker.producer()
    source = {"brokers": [broker.address], "topics": [topic], "client": client}
    monitor = daemon({"kafka": source, "state": {"checkpoint_every": "100ms"}}, state=True)
    sent = []
    for index in range(events):
        label = f"c{chance.randrange(20)}"
        guess = label if chance.random() < 0.9 else f"c{chance.randrange(20)}"
        sent.append({"timestamp": T0 + index / 100, "label": label, "prediction": guess})
    bad = sent[::1000]

    def feed(part, seconds=0):
        for index, event in enumerate(part):
            produce(producer, topic, event, partition=index % 4)
            if index % max(len(part) // 20, 1) == 0:
                time.sleep(seconds / 20)

    def feed_until_saved(part):
        """Waits for a checkpoint that is later than some of these events. Returns the rest."""
        before = monitor.scrape().total("events_total")
        feed(part[:40])
        saved_at = monitor.scrape_at(before + 1).value(SAVED_AT)
        feed(part[40:80])
        monitor.scrape_when(lambda seen: seen.value(SAVED_AT) != saved_at)
        return part[80:]

    restart_at = set(chance.sample(range(kills), restarts))
    for kill in range(kills):
        part = sent[kill * events // kills : (kill + 1) * events // kills]
        # Every third kill is aimed at recovery. The rest fall in mid-stream on any machine.
        recovering = kill % 3 == 2
        monitor.start(ready=not recovering, python=python)
        feeder = threading.Thread(
            target=feed, args=[part if recovering else feed_until_saved(part), 1]
        )
        feeder.start()
        if kill in restart_at:
            broker.stop()
            broker.start()
        time.sleep(chance.uniform(0.1, 1))
        monitor.kill()
        feeder.join()
    for _ in bad:
        produce(producer, topic, b"{")
    assert producer.flush(120) == 0
    seen = monitor.start().scrape()
    hits = Counter(e["label"] for e in sent if e["label"] == e["prediction"])
    actual, predicted = (Counter(e[key] for e in sent) for key in ("label", "prediction"))
    expected = {"actual_total": actual, "predicted_total": predicted, "true_positives_total": hits}
    counted = {name: seen.by_class(name) for name in expected}
    counted["window"], expected["window"] = seen.by_class("window_actual", window="24h"), actual
    counted["rejected"], expected["rejected"] = seen.total("events_rejected_total"), len(bad)
    return counted, expected
