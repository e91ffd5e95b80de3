"""The entries of the write-ahead log: what a request changes, saved before it takes effect."""

import sqlite3
from collections.abc import Container
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from prmonitor._config.schema import Config
from prmonitor._events.batch import NO_CLASS, Batch, Segment
from prmonitor._events.columns import Column, Encoded, encoded, values_of
from prmonitor._events.fields import EXAMPLE_ID
from prmonitor._state.codec import decode, encode, typed

_PUT = "REPLACE INTO journal VALUES (?, ?)"


class Posted(NamedTuple):
    batch: Batch
    rejected: dict[str, int]  # how many of the request's other messages, by reason
    at: int


class Command(Struct, frozen=True):
    """Any other change that a request makes. `arguments` are plain values."""

    command: str
    arguments: Any
    at: int


class _StoredPost(Struct):
    segments: list[Segment]
    classes: list[str]
    columns: dict[str, Any]
    carried: dict[str, Any]  # the extra columns: an array of numbers, or values and their codes
    rejected: dict[str, int]
    at: int
    bases: dict[str, int] = {}  # such a column is stored as what it has over this, in few bytes


def encode_entry(entry: Posted | Command) -> bytes:
    if isinstance(entry, Command):
        return encode(entry)
    batch, rejected, at = entry
    columns, bases = batch.columns(), {}
    for name, column in columns.items() if len(batch) > 100 else ():
        if column.dtype == np.int64:
            bases[name] = base = int(column.min())
            columns[name] = (column - base).astype(np.min_scalar_type(int(column.max()) - base))
    classes, extra = list(batch.classes), dict(batch.extra)
    return encode(_StoredPost(batch.segments, classes, columns, extra, rejected, at, bases))


def decode_entry(value: bytes) -> Posted | Command:
    stored = decode(value)
    if "command" in stored:
        return typed(stored, Command)
    post = typed(stored, _StoredPost)
    for name, base in post.bases.items():
        post.columns[name] = post.columns[name].astype(np.int64) + base
    extra = {name: _column(column) for name, column in post.carried.items()}
    batch = Batch(post.segments, post.classes, **post.columns, extra=extra)
    return Posted(batch, post.rejected, post.at)


def fit_log(database: sqlite3.Connection, config: Config, deferred: list[bytes]) -> list[bytes]:
    """Leaves in the log what this config can count, within the caller's transaction.

    Returns the other rows, such as labels while the join is off, to be offered at the next start.
    """
    [(first,)] = database.execute("SELECT coalesce(min(number), 1) FROM journal")
    database.executemany(_PUT, enumerate(deferred, first - len(deferred)))
    deferred = []
    for (number,) in database.execute("SELECT number FROM journal ORDER BY 1").fetchall():
        [(value,)] = database.execute("SELECT value FROM journal WHERE number = ?", [number])
        if isinstance(entry := decode_entry(value), Command):
            continue
        batch = entry.batch
        if EXAMPLE_ID in batch.extra and not config.extras.examples:
            batch = replace(batch, extra={n: c for n, c in batch.extra.items() if n != EXAMPLE_ID})
        fits = (batch.predicted != NO_CLASS) & (
            (batch.actual != NO_CLASS) | config.counts_unlabelled
        )
        if not config.join and not fits.all():
            deferred.append(encode_entry(Posted(batch.take(~fits), {}, entry.at)))
            batch = batch.take(fits)
        if batch is not entry.batch:
            database.execute(_PUT, [number, encode_entry(entry._replace(batch=batch))])
    return deferred


def without_ids(value: bytes, ids: Container[str]) -> bytes:
    """A post, less its rows that have these ids."""
    entry = decode_entry(value)
    if isinstance(entry, Command) or entry.batch.id is None:
        return value
    batch = entry.batch.take(np.array([each not in ids for each in entry.batch.id], bool))
    # A column's values outlast its rows.
    extra = {
        n: encoded(values_of(c)) if isinstance(c, Encoded) else c for n, c in batch.extra.items()
    }
    return encode_entry(entry._replace(batch=replace(batch, extra=extra)))


def _column(stored: Any) -> Column:
    if isinstance(stored, np.ndarray):
        return stored
    values, codes = stored
    return Encoded([tuple(each) if type(each) is list else each for each in values], codes)
