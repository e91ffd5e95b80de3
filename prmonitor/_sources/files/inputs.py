"""Opens the files of one command, each with the reader that its first bytes call for."""

import dataclasses
import gzip
import importlib
import io
import json
import os
import shutil
import sys
import tempfile
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter, itemgetter
from types import ModuleType
from typing import IO, Any, Self

import numpy as np
from msgspec.structs import replace

from prmonitor._config.schema import Config, JoinSettings, Limits
from prmonitor._config.units import Duration
from prmonitor._decode.build import Decoded
from prmonitor._errors import InputError
from prmonitor._events.batch import NO_CLASS, Batch, Reject, varied
from prmonitor._events.class_sets import without_empty_predictions
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._events.time import DAY
from prmonitor._sources.files.class_columns import suggestion
from prmonitor._sources.files.columns import flag, listed
from prmonitor._sources.files.content import Content, Grid, ReadOptions, TextBlocks
from prmonitor._sources.files.delimited import read_delimited
from prmonitor._sources.files.documents import is_json, read_documents
from prmonitor._sources.files.events import class_fields_of, read_events
from prmonitor._sources.files.frames import Frame
from prmonitor._sources.files.pairing import PositionIds, with_pairing, with_side_column
from prmonitor._sources.files.plan import ColumnsRead, ReadPlan
from prmonitor._sources.files.sheet import is_sheet, read_sheet
from prmonitor._sources.files.spellings import Spellings

_MOST_KEPT = 100
_FOR_EVER = Duration(36_500 * DAY)
_SHEET = "sheet"  # in place of a file's class fields, if `prmonitor queue` wrote it
_NO_TIME = "the event has no time, which a backtest needs"
# By first bytes: the reader's module, which is also the name of the extra that it needs.
_BINARY = {b"PAR1": "parquet", b"PK\3\4": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_OTHER_COMPRESSION = (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh91AY", b"\x04\x22\x4d\x18")

Opened = tuple[Content, Callable[[], int]]  # with a function that gives the bytes read so far


class Inputs:
    """The files of one command, read in turn. It keeps count of their rejects.

    It is a context manager. On entry it looks at the files, and gives `config` a join if some hold
    only predictions and others only labels.
    """

    def __init__(
        self,
        paths: Sequence[str],
        config: Config,
        options: ReadOptions,
        *,
        timed: bool = False,
        sides: bool = False,
        referenced: bool = False,
    ) -> None:
        """With `sides`, the paths are a file of predictions and a file of labels.

        If there is a reference to estimate from, predictions with no labels are kept.
        """
        if list(paths).count("-") > 1:
            raise InputError("standard input can be read only once")
        if config.limits.message_events == Limits().message_events:  # a file may be two long lists
            config = replace(config, limits=replace(config.limits, message_events=10**7))
        self.config, self._referenced = config, referenced
        self.options = options
        self.current = ""  # the name of the file being read
        self.rejected = 0
        self.rejects: list[dict[str, Any]] = []  # the first of each file and reason
        self.reasons: Counter[str] = Counter()
        self.queued: list[str] = []  # the ids that a queue's sheet has left without a label
        self.taken = ColumnsRead(multilabel=config.multilabel)
        self._paths, self._timed, self._sides = paths, timed, sides
        options = dataclasses.replace(options, empty_rows=config.multilabel)
        self._options = [options] * len(paths)
        self._lengths: list[int] = []  # of files that are paired by position
        self._has_whole_rows = False
        self._pipes: dict[str, Opened] = {}
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._sides:
                self.config = replace(self.config, join=self.config.join or JoinSettings(_FOR_EVER))
                self._choose_sides(stack)
            elif not self.config.join and (len(self._paths) > 1 or self._referenced):
                kinds = [self._class_fields(at, stack) for at in range(len(self._paths))]
                estimable = {"prediction"} in kinds or self.config.extras.mapped_scores
                if {_SHEET} in kinds or all({field} in kinds for field in CLASS_FIELDS):
                    self.config = replace(self.config, join=JoinSettings(_FOR_EVER))
                elif self._referenced and estimable:
                    self.config = replace(self.config, unlabelled="keep")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def size(self) -> int | None:
        """The files' size in bytes, or None if there is a pipe among them."""
        return sum(map(os.path.getsize, self._paths)) if all(map(_is_file, self._paths)) else None

    def batches(self, on_progress: Callable[[int], object] = lambda _: None) -> Iterator[Batch]:
        """Yields the events of every file. `on_progress` is told how many bytes have been read."""
        done, spellings = 0, Spellings(self.config)
        for at, path in enumerate(self._paths):
            self.current = display_name(path)
            with naming_file(path), ExitStack() as stack:
                content, position = self._pipes.get(path) or self._open(at, stack)
                for batch in self._usable(at, content):
                    on_progress(done + position())
                    yield batch if self.config.multilabel else spellings.unify(batch)
                done += position()
        self.taken.renamed = spellings.renamed
        unlabelled = self.reasons["no_label"] or self.config.unlabelled == "keep"
        if self.taken.seen["unanswered"] and unlabelled and not self.config.join:
            self._require_whole_rows()
        if len(set(self._lengths)) > 1:
            (first, second), (predictions, labels) = map(display_name, self._paths), self._lengths
            raise InputError(
                f"{first} has {predictions:,} rows and {second} has {labels:,}, so they cannot be "
                "paired by position. Give both an id column, named with --id if need be; if one "
                "has no header, --no-header needs the other to have none too."
            )

    def _require_whole_rows(self) -> None:
        """Raises if the labels with no prediction are not misses, but halves of other rows.

        It reads the ids, in a second pass. Without ids, the sign is that no row has both sides.
        """
        labels, predictions = array("q"), array("q")  # the hashes of the ids of each kind of half
        if all(_is_file(path) or isinstance(path, Frame) for path in self._paths):
            config = replace(self.config, join=JoinSettings(_FOR_EVER))
            columns = {**self.options.columns, "timestamp": ""}
            options = dataclasses.replace(self.options, columns=columns)
            with suppress(InputError), Inputs(self._paths, config, options) as again:
                for batch in again.batches():
                    assert batch.id is not None
                    labels.extend(map(hash, batch.id[batch.predicted == NO_CLASS]))
                    predictions.extend(map(hash, batch.id[batch.actual == NO_CLASS]))
        if not self._has_whole_rows or np.isin(labels, predictions).any():
            raise InputError(
                "predictions and labels are in rows of their own; to pair them by id, give "
                "--config with a file that says `join: {wait: 3650d}`"
            )

    def _usable(self, at: int, content: Content) -> Iterator[Batch]:
        sheet = content if isinstance(content, Grid) and is_sheet(content) else None
        used, first, plan = bool(sheet), None, self._plan(at)
        positions = PositionIds(content) if self._options[at].by_position else None
        for decoded in (
            read_sheet(sheet, plan, self.queued) if sheet else read_events(content, plan)
        ):
            decoded = positions.number(decoded) if positions else decoded
            batch, rejects = _with_times(decoded) if self._timed else decoded
            self.rejected += len(rejects)
            self.reasons.update(reject.reason for reject in rejects)
            if rejects:
                more = (
                    {"file": self.current, "line": line, "reason": reason, "detail": detail}
                    for line, reason, detail in varied(rejects, attrgetter("reason"), _MOST_KEPT)
                )
                kind = itemgetter("file", "reason")
                self.rejects = varied([*self.rejects, *more], kind, _MOST_KEPT)
            first = first or next(iter(rejects), None)
            if len(batch):
                used = True
                self._has_whole_rows = self._has_whole_rows or _has_whole_row(batch)
                yield batch
        if not used:
            raise InputError(_nothing_usable(content, first))
        if positions:
            self._lengths.append(positions.rows)

    def _class_fields(self, at: int, lasting: ExitStack) -> set[str]:
        with naming_file(self._paths[at]), ExitStack() as brief:
            content = self._peek(at, brief, lasting)
            if is_sheet(content):
                return {_SHEET}
            return class_fields_of(content, self._plan(at).for_content(content))

    def _choose_sides(self, lasting: ExitStack) -> None:
        with ExitStack() as brief:
            contents = []
            for at, side in enumerate(("prediction", "label")):
                self._options[at] = dataclasses.replace(self._options[at], side=side)
                with naming_file(self._paths[at]):
                    contents.append(content := self._peek(at, brief, lasting))
                    self._options[at] = with_side_column(
                        content, self._plan(at).for_content(content)
                    )
            plans = [self._plan(at).for_content(each) for at, each in enumerate(contents)]
            self._options = with_pairing(contents, plans)
        if all(map(_is_file, self._paths)) and os.path.samefile(*self._paths):
            self._options = [dataclasses.replace(each, mixed=True) for each in self._options]
            if len({plan.chosen.get(plan.options.side or "") for plan in plans}) == 1:
                self.taken.seen["same column"] += 1

    def _peek(self, at: int, brief: ExitStack, lasting: ExitStack) -> Content:
        """Opens a file for a look. A pipe cannot be opened again, so it stays open."""
        if _is_file(path := self._paths[at]):
            return self._open(at, brief)[0]
        self._pipes[path] = self._open(at, lasting)
        return self._pipes[path][0]

    def _open(self, at: int, stack: ExitStack) -> Opened:
        options, chosen = self._options[at], self._plan(at).chosen
        if options.side:  # its classes may be usual names of columns, such as "gold"
            chosen = dict.fromkeys(CLASS_FIELDS, "")
        return stack.enter_context(
            open_content(self._paths[at], options, chosen, self.config.limits)
        )

    def _plan(self, at: int) -> ReadPlan:
        path, options = self._paths[at], self._options[at]
        return ReadPlan.of(path, self.config, options, timed=self._timed, taken=self.taken)


def _is_file(path: str) -> bool:
    return path != "-" and os.path.isfile(path)


def _has_whole_row(batch: Batch) -> bool:
    predicted = without_empty_predictions(batch).predicted
    return bool(((predicted != NO_CLASS) & (batch.actual != NO_CLASS)).any())


def _with_times(decoded: Decoded) -> Decoded:
    batch, rejects = decoded
    if batch.timed.all():
        return decoded
    untimed = [Reject(at, "bad_timestamp", _NO_TIME) for at in batch.origin[~batch.timed].tolist()]
    return Decoded(batch.take(batch.timed), sorted(rejects + untimed))


def _nothing_usable(content: Content, first: Reject | None) -> str:
    if not first:
        return "it holds no events"
    message = f"no usable row; {content.unit} {first.origin}: {first.detail}"
    field = "timestamp" if first.detail == _NO_TIME else first.reason.removeprefix("no_")
    if field in (*CLASS_FIELDS, "id", "timestamp") and content.names:
        advice = f"Name the {field} with {flag(field)}: there are {listed(content.names)}."
        return f"{message}. {advice}{suggestion(content.names) if field in CLASS_FIELDS else ''}"
    if first.reason == "bad_timestamp":
        return f"{message}. Give its spelling with --time-format, such as '%d/%m/%Y %H:%M'."
    return message


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def naming_file(path: str) -> Iterator[None]:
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
    path: str, options: ReadOptions, chosen: Mapping[str, str], limits: Limits
) -> Iterator[Opened]:
    """Opens a path, `-` or a `Frame`, and unpacks it if it is gzipped."""
    if isinstance(path, Frame):
        yield path.grid, lambda: 0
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
            # A byte that is not valid passes through, so that it matters only where it is used.
            encoding = options.encoding or json.detect_encoding(head)
            text = TextBlocks(
                io.TextIOWrapper(stream, encoding, "surrogateescape"), limits.message_bytes
            )
            if not text.head:
                raise InputError("the file is empty")
            content = (
                read_documents(text)
                if is_json(path, text)
                else read_delimited(text, options, chosen)
            )
        yield content, raw.tell if raw.seekable() else lambda: 0


def _reader(extra: str) -> ModuleType:
    try:
        return importlib.import_module(f"prmonitor._sources.files.{extra}")
    except ImportError as error:
        raise InputError(
            f"{extra.capitalize()} files need {error.name}; in a clone of prmonitor, run: "
            f'pip install ".[{extra}]"'
        ) from None


def _peek(stream: IO[bytes] | gzip.GzipFile) -> tuple[bytes, IO[bytes]]:
    """Returns the first bytes, and a stream that still has them.

    The stream's own `peek` may give only one byte of a pipe.
    """
    head = stream.read(8)
    return head, io.BufferedReader(_Rewound(head, stream), 2**16)


class _Rewound(io.RawIOBase):
    def __init__(self, head: bytes, rest: IO[bytes] | gzip.GzipFile) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._head.readinto(buffer) or self._rest.readinto(buffer)  # type: ignore[union-attr]
