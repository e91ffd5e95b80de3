"""What the job does in Python: records become Arrow tables of events, counts, and messages again.

The executors run the daemon's own decoder, so a message means one thing wherever it is read. Every
result depends only on the micro-batch's set of records, because a replay must give the same counts.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from prmonitor._aggregate.windows import BUCKETS
from prmonitor._config.schema import Config, Limits
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Headers, Messages
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.columns import Ints, runs
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._events.time import rfc3339
from prmonitor._spark.options import REMEMBER

CELL = ["segment", "predicted", "actual", "grain"]
COUNTS = "segment string, predicted string, actual string, grain long, count long, time long"
EVENTS = (
    "segment string, predicted string, actual string, count long, time long, id string, "
    "scope string, recorded long, topic string, partition int, offset long, item long, now long"
)
_ARRIVAL = ["recorded", "topic", "partition", "offset", "item"]


def decode(
    config: Config, reject: Callable[[str, list[Reject]], None], chunks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Kafka records as events. A join or `dedupe` gets all the columns of EVENTS."""
    decoders = {topic.name: Decoder(config, topic) for topic in config.topics}
    for chunk in chunks:
        for rows in runs(chunk["topic"].dictionary_encode().indices.to_numpy()):
            records = chunk[rows]
            topic, now = records["topic"][0].as_py(), records["now"][0].as_py()
            batch, rejects = decoders[topic].decode(_messages(records), now)
            if rejects:
                reject(topic, rejects)
            if config.join:
                assert batch.deleted is not None
                batch = replace(batch, actual=np.where(batch.deleted, NO_CLASS, batch.actual))
            if len(batch):
                yield _events(batch, records)


def firsts(
    key: list[str], having: str, chunks: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Of the rows with something in that column, the first to arrive under each key.

    Spark's own de-duplication keeps whichever the shuffle delivers first, which may be another
    one in a replay. So it is never shown two from one micro-batch.
    """
    kept = [chunk.filter(chunk[having].is_valid()) for chunk in chunks]
    if kept:
        rows = pa.Table.from_batches(kept).sort_by([(name, "ascending") for name in _ARRIVAL])
        ranked = rows.select(key).append_column("rank", pa.array(np.arange(len(rows))))
        yield from rows.take(
            ranked.group_by(key).aggregate([("rank", "min")])["rank_min"]
        ).to_batches()


def aggregate(config: Config, chunks: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Pairs as COUNTS. A cell keeps its newest time, so the daemon's clock is what it would be."""
    steps = {model.alerts.step for model in config.models.values()} | {config.alerts.step}
    lengths = [window.length for window in config.windows] + [BUCKETS * step for step in steps]
    for chunk in chunks:
        pairs = chunk.append_column("grain", pa.array(grains(chunk["time"].to_numpy(), lengths)))
        cells = pa.table(pairs).group_by(CELL, use_threads=False)
        sums = cells.aggregate([("count", "sum"), ("time", "max")])
        yield from sums.rename_columns({"count_sum": "count", "time_max": "time"}).to_batches()


def grains(times: Ints, lengths: Sequence[int]) -> Ints:
    """For each time, the latest start of a bucket in any window of these lengths."""
    starts: Ints = np.max([-(-(times * BUCKETS // n) * n // BUCKETS) for n in lengths], axis=0)
    return starts


def messages(cells: list[dict[str, Any]], job: str, batch: int, config: Config) -> Iterator[bytes]:
    """Yields one micro-batch's counts as events.

    Each id stands for one cell of one micro-batch of one checkpoint, whatever the order of the
    cells, so that the daemon can drop a replay.
    """
    most = max(config.limits.count, Limits().count)
    # In time order, for the drop rule. But the daemon forgets an id as its clock moves on, so very
    # old cells go last: it must still know them all if this micro-batch comes again.
    horizon = max((cell["time"] for cell in cells), default=0) - REMEMBER
    for cell in sorted(cells, key=lambda cell: (cell["time"] < horizon, cell["time"])):
        what = cell["segment"], cell["predicted"], cell["actual"], cell["grain"]
        event = {
            "timestamp": rfc3339(cell["time"]),
            **msgspec.json.decode(cell["segment"]),
            "prediction": None if cell["predicted"] == EMPTY_SET else cell["predicted"],
            "label": cell["actual"],
        }
        for done in range(0, cell["count"], most):
            id_ = blake2b(msgspec.json.encode([job, batch, what, done]), digest_size=16).hexdigest()
            yield msgspec.json.encode(
                {"id": id_, **event, "count": min(cell["count"] - done, most)}
            )


def _messages(records: pa.RecordBatch) -> Messages:
    def headers() -> list[Headers | None]:
        listed = records["headers"].to_pylist()
        return [[(header["key"], header["value"]) for header in each] for each in listed]

    values = records["value"].to_numpy(zero_copy_only=False).tolist()
    return Messages(values, records["recorded"].to_numpy, records["key"].to_pylist, headers)


def _events(batch: Batch, records: pa.RecordBatch) -> pa.RecordBatch:
    def texts(names: Sequence[str | bytes], codes: Ints) -> pa.Array:
        return pa.array(names, pa.string()).take(pa.array(codes, mask=codes == NO_CLASS))

    columns = {
        "segment": texts([msgspec.json.encode(s.labels()) for s in batch.segments], batch.segment),
        "predicted": texts(batch.classes, batch.predicted),
        "actual": texts(batch.classes, batch.actual),
        "count": batch.count,
        "time": batch.time,
    }
    if batch.id is not None:
        places = records.select([*_ARRIVAL[:-1], "now"]).take(batch.origin)
        item = np.arange(len(batch)) - batch.origin.searchsorted(batch.origin)
        ids, topic = batch.id.copy(), places["topic"][0].as_py()
        partitions, offsets = places["partition"].to_numpy(), places["offset"].to_numpy()
        for row in (ids == "").nonzero()[0]:  # with no id, an event is the repeat of no other
            ids[row] = f"\0{topic} {partitions[row]} {offsets[row]} {item[row]}"
        columns["id"] = pa.array(ids, pa.string())
        columns["scope"] = texts([repr(s[:2]) for s in batch.segments], batch.segment)
        columns |= {name: places[name] for name in _ARRIVAL[:-1]}
        columns |= {"item": item, "now": places["now"]}
    return pa.record_batch(columns)
