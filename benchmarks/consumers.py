"""The daemon's peers on Kafka, as `consumers.py NAME BROKER TOPIC EVENTS`. Prints CPU seconds."""

import gc
import sys
import tempfile
import time


def bare(broker, topic, events):
    """Only consumes and decodes, with the daemon's client settings and no garbage collection."""
    import msgspec
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    class Event(msgspec.Struct, gc=False):
        timestamp: str
        model: str
        version: str
        prediction: str
        label: str

    decode = msgspec.json.Decoder(Event).decode
    options = {"group.id": "bare", "fetch.queue.backoff.ms": 10, "check.crcs": True}
    consumer = Consumer({"bootstrap.servers": broker, "enable.auto.commit": False, **options})
    partitions = consumer.list_topics(topic, 10).topics[topic].partitions
    gc.disable()
    start = time.process_time()
    consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in partitions])
    while events > 0:
        events -= len([decode(message.value()) for message in consumer.consume(2000, 0.2)])
    return time.process_time() - start


def quix(broker, topic, events):
    """Confusion counts in three hopping windows. They hop by half, where prmonitor's do by 1/60."""
    from quixstreams import Application

    def add(counts, event):
        counts[event["prediction"]] = counts.get(event["prediction"], 0) + 1
        return counts

    started, seen = [], []

    def note(_):
        started.append(time.process_time()) if not started else None
        seen.append(None)
        if len(seen) == events:
            app.stop()

    with tempfile.TemporaryDirectory() as state:
        options = {"auto_offset_reset": "earliest", "use_changelog_topics": False}
        app = Application(
            broker, consumer_group="quix", state_dir=state, loglevel="ERROR", **options
        )
        stream = app.dataframe(app.topic(topic)).update(note)  # its messages are keyed by label
        for length in (300_000, 3_600_000, 86_400_000):
            stream.hopping_window(length, length // 2).reduce(add, lambda e: add({}, e)).current()
        app.run()
    return time.process_time() - started[0]


if __name__ == "__main__":
    name, broker, topic, events = sys.argv[1:]
    print({"bare": bare, "quix": quix}[name](broker, topic, int(events)))
