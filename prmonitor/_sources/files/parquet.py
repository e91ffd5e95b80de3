"""Reads Parquet, through pyarrow."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded
from prmonitor._sources.files.content import Chunk, Grid, ReadOptions

_ROWS_AT_ONCE = 100_000


def read_grid(stream: IO[bytes], options: ReadOptions, chosen: Mapping[str, str]) -> Grid:
    with _explained():
        file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    names = file.schema_arrow.names

    def read(places: Sequence[int]) -> Iterator[Chunk]:
        done, wanted = 0, [names[place] for place in places]
        with _explained():
            for batch in file.iter_batches(
                _ROWS_AT_ONCE, columns=[*set(wanted)], use_threads=False
            ):
                columns = [from_arrow(batch.column(name)) for name in wanted]
                yield Chunk(columns, np.arange(len(batch)) + done + 1, [])
                done += len(batch)

    return Grid(names, read, "row", typed=True)


def from_arrow(array: Any) -> list[Any] | Encoded:
    """Converts an Arrow array to the values that JSON would hold."""
    if pa.types.is_dictionary(array.type):
        values = array.dictionary  # pyarrow cannot take from the views that polars makes
        values = values.cast(pa.string()) if pa.types.is_string_view(values.type) else values
        array = values.take(array.indices)
    kind = array.type
    if pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType):
        return [str(v) if hasattr(v, "urn") else v for v in array.to_pylist()]  # UUIDs as text
    if kind in (pa.float16(), pa.float32()):
        # Through text, 0.7 stays 0.7. Widened, it is 0.69999999, which a threshold would miss.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_decimal(kind) and kind.scale:
        array = array.cast(pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        array = array.cast(pa.string())  # times come out as ISO 8601
    coded = array.dictionary_encode(null_encoding="encode")
    return Encoded(coded.dictionary.to_pylist(), np.asarray(coded.indices, np.int64))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"cannot be read as Parquet: {str(error)[:300]!r}") from None
