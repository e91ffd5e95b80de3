"""The streaming query, from Kafka's records to the counts that each micro-batch writes."""

import logging
from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial, reduce
from itertools import islice

import pyarrow as pa
from msgspec.structs import replace
from pyspark import AccumulatorParam, SparkConf, __version__
from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.streaming.listener import QueryProgressEvent, StreamingQueryListener
from pyspark.sql.streaming.query import StreamingQuery

from prmonitor._config.schema import Config, Http, JoinSettings
from prmonitor._errors import InputError
from prmonitor._events.batch import Reject
from prmonitor._events.time import SECOND
from prmonitor._sources.kafka import KAFKA, Kafka
from prmonitor._spark import tables
from prmonitor._spark.options import client_options, source_options

log = logging.getLogger("prmonitor")

_STORE = "spark.sql.streaming.stateStore"
_DEFAULTS = {
    # A join's state outgrows the heap. Format 4 ends waits without reading all of it.
    f"{_STORE}.providerClass": "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider",  # noqa: E501
    f"{_STORE}.rocksdb.changelogCheckpointing.enabled": "true",
    "spark.sql.streaming.join.stateFormatVersion": "4",
}
_REQUIRED = {
    "spark.sql.streaming.multipleWatermarkPolicy": "min",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.redaction.options.regex": "(?i)url|sasl|ssl",
}
_MESSAGES_PER_TASK = 20_000
_PAIR = ["segment", "predicted", "actual", "count", "time"]
_PREDICTION_KEY, _LABEL_KEY = ["id", "scope"], ["id"]

_Rejected = dict[tuple[str, str], tuple[int, str]]  # by topic and reason: how many, and an example


def run(config: Config, kafka: Kafka, flags: Namespace) -> int:
    spark = session()
    try:
        start(spark, config, kafka, flags).awaitTermination()
    except StreamingQueryException as error:
        log.error("the job stopped: %s", str(error).partition("\n")[0])
        return 1
    finally:
        spark.stop()
    return 0


def session() -> SparkSession:
    spark = SparkSession.builder.config(map=dict(_REQUIRED)).getOrCreate()
    given = SparkConf()
    for name, value in _DEFAULTS.items():
        spark.conf.set(name, given.get(name, value))
    spark.streams.addListener(_LateRows())
    return spark


def start(spark: SparkSession, config: Config, kafka: Kafka, flags: Namespace) -> StreamingQuery:
    source = source_options(config, kafka, flags)
    sink = client_options(kafka, flags) | {"topic": flags.output}
    rejected = spark.sparkContext.accumulator(_Rejected(), _AddRejects())
    job: Future[str] = Future()  # Spark makes this id for a new checkpoint, and keeps it there

    def reject(topic: str, rejects: list[Reject]) -> None:
        for _, reason, detail in rejects:
            rejected.add({(topic, reason): (1, detail)})

    def write(counts: DataFrame, batch: int) -> None:
        sums = sql.sum("count").alias("count"), sql.max("time").alias("time")
        cells = counts.groupBy(*tables.CELL).agg(*sums).toArrow().to_pylist()
        waiting = tables.messages(cells, job.result(), batch, config)
        while values := list(islice(waiting, _MESSAGES_PER_TASK)):
            # One task and one key, and so one partition, keep them in order.
            frame = spark.createDataFrame(pa.table({"value": values})).coalesce(1)
            frame.withColumn("key", sql.lit(job.result())).write.save(format="kafka", **sink)
        events = sum(cell["count"] for cell in cells)
        log.info("micro-batch %d: %d events in %d counts", batch, events, len(cells))
        for (topic, reason), (number, example) in sorted(rejected.value.items()):
            log.warning("%s: %d rejected as %s, such as %r", topic, number, reason, example)
        rejected.value = {}

    # The executors get no password that decoding does not need.
    shipped = replace(config, declared={KAFKA.key: Kafka(topics=kafka.topics)}, http=Http())
    try:
        counts = _partial_counts(spark, shipped, source, flags.lateness, reject)
    except AnalysisException as error:
        if error.getCondition() != "KAFKA_DATA_SOURCE_NOT_ENABLED":
            raise
        package = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{__version__}"
        raise InputError(f"Spark lacks its Kafka connector; add --packages {package}") from None
    writer = counts.writeStream.foreachBatch(write).option("checkpointLocation", flags.checkpoint)
    if flags.once:
        query = writer.trigger(availableNow=True).start()
    else:
        query = writer.trigger(processingTime=f"{flags.every:d} milliseconds").start()
    job.set_result(str(query.id))
    return query


class _AddRejects(AccumulatorParam[_Rejected]):
    def zero(self, value: _Rejected) -> _Rejected:
        return {}

    def addInPlace(self, value1: _Rejected, value2: _Rejected) -> _Rejected:
        for key, (number, example) in value2.items():
            value1[key] = value1.get(key, (0,))[0] + number, example
        return value1


class _LateRows(StreamingQueryListener):
    def onQueryProgress(self, event: QueryProgressEvent) -> None:
        if late := sum(step.numRowsDroppedByWatermark for step in event.progress.stateOperators):
            log.warning("%d predictions or labels were older than --lateness allows", late)

    def onQueryStarted(self, event: object) -> None:
        pass

    def onQueryTerminated(self, event: object) -> None:
        pass


def _partial_counts(
    spark: SparkSession,
    config: Config,
    source: dict[str, str],
    lateness: int | None,
    reject: Callable[[str, list[Reject]], None],
) -> DataFrame:
    # Sorted, because a checkpoint knows its sources only by their order.
    topics = sorted(topic.name for topic in config.topics)
    decode, aggregate = partial(tables.decode, config, reject), partial(tables.aggregate, config)

    def records(*names: str) -> DataFrame:
        stream = spark.readStream.format("kafka").options(subscribe=",".join(names), **source)
        return stream.load().select(
            "key",
            "value",
            "topic",
            "partition",
            "offset",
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
        return records(*topics).mapInArrow(lambda chunks: aggregate(decode(chunks)), tables.COUNTS)
    return pairs.select(*_PAIR).mapInArrow(aggregate, tables.COUNTS)


def _joined(streams: list[DataFrame], join: JoinSettings, lateness: int) -> DataFrame:
    """Pairs predictions with labels by id.

    Each topic has a watermark and Spark goes by the slowest, so that no topic can outrun another.
    """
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
    """Keeps the first event under each key, within its micro-batch and then across them."""
    firsts = events.mapInArrow(partial(tables.firsts, key, having), events.schema)
    return firsts.select(*key, "at", *columns).dropDuplicatesWithinWatermark(key)
