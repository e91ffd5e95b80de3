"""The streaming query, from Kafka's records to partial counts."""

from collections.abc import Callable
from functools import partial, reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from prmonitor._config.schema import Config, JoinSettings
from prmonitor._events.batch import Reject
from prmonitor._events.time import SECOND
from prmonitor._spark import tables

_PAIR = ["segment", "predicted", "actual", "count", "time"]
_PREDICTION_KEY, _LABEL_KEY = ["id", "scope"], ["id"]


def partial_counts(
    spark: SparkSession,
    config: Config,
    source: dict[str, str],
    lateness: int | None,
    reject: Callable[[str, list[Reject]], None],
) -> DataFrame:
    # Sorted, because a checkpoint knows its sources only by their order.
    topics = sorted(topic.name for topic in config.topics)
    decode, tally = partial(tables.decode, config, reject), partial(tables.tally, config)

    def records(*names: str) -> DataFrame:
        stream = spark.readStream.format("kafka").options(subscribe=",".join(names), **source)
        return stream.load().select(
            *("key", "value", "topic", "partition", "offset"),
            # Spark's Arrow writer takes quadratic time over a run of null lists.
            sql.coalesce("headers", sql.array()).alias("headers"),
            sql.unix_millis("timestamp").alias("recorded"),
            # The micro-batch's time, which the checkpoint keeps: a replay sees the same future.
            sql.unix_millis(sql.current_timestamp()).alias("now"),
        )

    if config.join:
        streams = [records(topic).mapInArrow(decode, tables.EVENTS) for topic in topics]
        pairs = _joined(streams, config.join, config.join.wait if lateness is None else lateness)
    elif config.dedupe:
        # On the micro-batches' clock, so that no event is ever too old to count.
        events = records(*topics).mapInArrow(decode, tables.EVENTS)
        events = events.withColumn("at", sql.timestamp_millis("now"))
        events = events.withWatermark("at", f"{config.dedupe.within + SECOND} milliseconds")
        pairs = _first(events.repartition("id"), _PREDICTION_KEY, "predicted", _PAIR)
    else:
        return records(*topics).mapInArrow(lambda chunks: tally(decode(chunks)), tables.COUNTS)
    return pairs.select(*_PAIR).mapInArrow(tally, tables.COUNTS)


def _joined(streams: list[DataFrame], join: JoinSettings, lateness: int) -> DataFrame:
    """Each topic has a watermark, and Spark goes by the slowest, so none can outrun another."""
    wait = -(-join.wait // SECOND)  # in whole seconds, as the daemon counts it
    second = sql.date_trunc("second", sql.timestamp_millis("time"))
    marked = [
        stream.withColumn("at", second).withWatermark("at", f"{lateness + SECOND} milliseconds")
        for stream in streams
    ]
    # Spark remembers an id for the delay in this entry. Half a pair can find its other half from
    # one wait before it to one wait after, and a repeat must be known for all of that time.
    remember = {"spark.watermarkDelayMs": (2 * wait + 1) * SECOND}
    events = reduce(DataFrame.union, marked).repartition("id").withMetadata("at", remember)
    predictions = _first(
        events, _PREDICTION_KEY, "predicted", ["segment", "predicted", "count", "time"]
    )
    labels = _first(events, _LABEL_KEY, "actual", ["actual", "time"])
    span = f"interval {wait} seconds"
    pairs = predictions.alias("p").join(
        labels.alias("l"),
        sql.expr(f"p.id = l.id and l.at >= p.at - {span} and l.at <= p.at + {span}"),
        "inner" if join.default_label is None else "left_outer",
    )
    time = sql.col("p.time")
    if join.place_at == "label":
        time = sql.coalesce("l.time", sql.unix_millis("p.at") + wait * SECOND)
    actual = sql.coalesce("actual", sql.lit(join.default_label))
    return pairs.select("segment", "predicted", actual.alias("actual"), "count", time.alias("time"))


def _first(events: DataFrame, key: list[str], having: str, columns: list[str]) -> DataFrame:
    """The first event under each key: within its micro-batch, and then across them."""
    firsts = events.mapInArrow(partial(tables.firsts, key, having), events.schema)
    return firsts.select(*key, "at", *columns).dropDuplicatesWithinWatermark(key)
