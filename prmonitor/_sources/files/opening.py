"""Opens a path, and hands it to the reader that its first bytes call for."""

import gzip
import importlib
import io
import json
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from prmonitor._config.schema import Limits
from prmonitor._errors import InputError
from prmonitor._sources.files.content import Content, Options
from prmonitor._sources.files.delimited import read_delimited
from prmonitor._sources.files.documents import is_json, read_documents
from prmonitor._sources.files.frames import Frame
from prmonitor._sources.files.text import Text

# By first bytes: the reader's module, which is also the name of the extra that it needs.
_BINARY = {b"PAR1": "parquet", b"PK\3\4": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_OTHER_COMPRESSION = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY", b"\x04\x22\x4d\x18")


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Puts the file's name on whatever goes wrong in reading it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{display_name(path)}: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{display_name(path)}: damaged or cut short: {error}") from None
    except UnicodeError as error:
        raise InputError(f"{display_name(path)}: {error}; set --encoding") from None
    except OSError as error:
        raise InputError(f"cannot read {display_name(path)}: {error.strerror or error}") from None


@contextmanager
def open_content(
    path: str, options: Options, chosen: Mapping[str, str], limits: Limits
) -> Iterator[tuple[Content, Callable[[], int]]]:
    """The content, and a way to ask how many of the file's bytes have been read."""
    if isinstance(path, Frame):
        yield path.grid, int
        return
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        head, stream = _peek(raw)
        plain = not head.startswith(b"\x1f\x8b")
        if not plain:
            head, stream = _peek(stack.enter_context(gzip.GzipFile(fileobj=stream)))
        if head.startswith(_OTHER_COMPRESSION):
            raise InputError("only gzip is unpacked; unpack it into a pipe, and read `-`")
        content: Content
        if extra := _BINARY.get(head[:4]):
            seekable = raw
            if not (plain and raw.seekable()):  # these formats keep their index at the end
                seekable = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, seekable)
            seekable.seek(0)
            content = _reader(extra).read_grid(seekable, options, chosen)
        else:
            encoding = options.encoding or json.detect_encoding(head)
            text = Text(io.TextIOWrapper(stream, encoding, "surrogateescape"), limits.message_bytes)
            if not text.head:
                raise InputError("the file is empty")
            content = (
                read_documents(text)
                if is_json(path, text)
                else read_delimited(text, options, chosen)
            )
        yield content, raw.tell if raw.seekable() else int


def _reader(extra: str) -> Any:
    try:
        return importlib.import_module(f"prmonitor._sources.files.{extra}")
    except ImportError as error:
        raise InputError(
            f"{extra.capitalize()} files need {error.name}; in a clone of prmonitor, run: "
            f'pip install ".[{extra}]"'
        ) from None


def _peek(stream: IO[bytes] | gzip.GzipFile) -> tuple[bytes, IO[bytes]]:
    """`peek` itself may give a single byte of a pipe."""
    head = stream.read(8)
    return head, io.BufferedReader(_Rewound(head, stream), 2**16)


class _Rewound(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[union-attr]
