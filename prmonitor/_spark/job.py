"""Runs the query, and writes each micro-batch's counts."""

import logging
import time
from concurrent.futures import Future
from itertools import islice
from typing import Any

import pyarrow as pa
from msgspec.structs import replace
from pyspark import AccumulatorParam, SparkConf, __version__
from pyspark.errors import AnalysisException, StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.streaming.listener import QueryProgressEvent, StreamingQueryListener
from pyspark.sql.streaming.query import StreamingQuery

from prmonitor._config.schema import Config, Http
from prmonitor._errors import InputError
from prmonitor._events.batch import Reject
from prmonitor._sources.kafka.settings import KAFKA, Kafka
from prmonitor._spark.connector import client_options, source_options
from prmonitor._spark.options import Options
from prmonitor._spark.output import messages
from prmonitor._spark.plan import partial_counts
from prmonitor._spark.tables import CELL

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

_Rejects = dict[tuple[str, str], tuple[int, str]]  # by topic and reason: how many, and an example


def run(config: Config, kafka: Kafka, options: Options) -> int:
    spark = session()
    try:
        start(spark, config, kafka, options).awaitTermination()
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


def start(spark: SparkSession, config: Config, kafka: Kafka, options: Options) -> StreamingQuery:
    source = source_options(config, kafka, options, time.time_ns() // 10**6)
    sink = client_options(kafka, options.kafka) | {"topic": options.output}
    rejected = spark.sparkContext.accumulator(_Rejects(), _AddRejects())
    job: Future[str] = Future()  # Spark makes this id for a new checkpoint, and keeps it there

    def reject(topic: str, rejects: list[Reject]) -> None:
        for _, reason, detail in rejects:
            rejected.add({(topic, reason): (1, detail)})

    def write(counts: DataFrame, batch: int) -> None:
        sums = sql.sum("count").alias("count"), sql.max("time").alias("time")
        cells = counts.groupBy(*CELL).agg(*sums).toArrow().to_pylist()
        waiting = messages(cells, job.result(), batch, config)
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
        counts = partial_counts(spark, shipped, source, options.lateness, reject)
    except AnalysisException as error:
        if "Failed to find data source" not in str(error):
            raise
        package = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{__version__}"
        raise InputError(f"Spark lacks its Kafka connector; add --packages {package}") from None
    writer = counts.writeStream.foreachBatch(write).option("checkpointLocation", options.checkpoint)
    if options.once:
        query = writer.trigger(availableNow=True).start()
    else:
        query = writer.trigger(processingTime=f"{options.every:d} milliseconds").start()
    job.set_result(str(query.id))
    return query


class _AddRejects(AccumulatorParam[_Rejects]):
    def zero(self, value: _Rejects) -> _Rejects:
        return {}

    def addInPlace(self, value1: _Rejects, value2: _Rejects) -> _Rejects:
        for key, (number, example) in value2.items():
            value1[key] = value1.get(key, (0,))[0] + number, example
        return value1


class _LateRows(StreamingQueryListener):
    def onQueryProgress(self, event: QueryProgressEvent) -> None:
        if late := sum(step.numRowsDroppedByWatermark for step in event.progress.stateOperators):
            log.warning("%d predictions or labels were older than --lateness allows", late)

    def onQueryStarted(self, event: Any) -> None:
        pass

    def onQueryTerminated(self, event: Any) -> None:
        pass
