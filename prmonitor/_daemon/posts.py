"""Posts that are split into messages, decoded and counted together, and the answer to each."""

import codecs
import json
import re
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from prmonitor._daemon.rejects import KEPT, shortened
from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import PIECE, Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Lines, Messages
from prmonitor._events.batch import Reject
from prmonitor._state.log import Posted, decode_entry, encode_entry

_ERRORS_SHOWN = 20
_MANY_LINES = 2**16  # bytes, from which lines are not made into objects
_ROWS_AT_ONCE = 50_000
_UNPACKED_ROWS = 100_000  # past that, what waits to be counted is kept compressed
_TEXT, _LINE_END, _NO_ESCAPE = re.compile(rb"\S"), re.compile(rb"\n|\r\n?"), re.compile(rb"[^\\]")
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1

Bodies = Sequence[bytes | None]


@dataclass
class Post:
    body: bytes | bytearray
    size: int = 0  # of the body, which is let go once it is decoded
    key: bytes | None = None  # a digest of its Idempotency-Key
    digest: bytes = b""  # of its body, if it has a key
    accepted: int = 0
    reasons: dict[str, int] = field(default_factory=dict)
    errors: list[Reject] = field(default_factory=list)

    def answer(self) -> dict[str, Any]:
        return {
            "accepted": self.accepted,
            "rejected": sum(self.reasons.values()),
            "reasons": dict(self.reasons),
            "errors": [
                {"message": origin + 1, "reason": reason, "detail": detail}
                for origin, reason, detail in self.errors
            ],
        }


class _Piece(NamedTuple):
    entry: bytes
    posted: Posted | None  # None where `entry` is compressed
    shown: list[Reject]  # those of its rejects that will be logged or listed


class Group:
    """Several small posts, or one of any size. Origins run on through all their messages."""

    def __init__(self, posts: list[Post], decoder: Decoder, at: int) -> None:
        """May raise `Unavailable`."""
        self._posts, self._at = posts, at
        self._starts: list[int] = []
        self._pieces: list[_Piece] = []
        done = held = 0
        for bodies in self._bodies():
            prepare, messages = partial(self._prepare, done), Messages(bodies)
            cuts = cuts_by_size(messages)
            for _, (decoded, pieces) in decode_in_pieces(decoder, messages, at, prepare, cuts):
                self._credit(decoded)
                for entry, posted, shown in pieces:
                    held += len(posted.batch) if posted else 0
                    packed = held > _UNPACKED_ROWS
                    kept = (zlib.compress(entry, 1), None) if packed else (entry, posted)
                    self._pieces.append(_Piece(*kept, shown))
                del decoded, pieces  # or they would last through the next piece's decoding
            done += len(bodies)
        for post in posts:
            post.body = b""

    def __len__(self) -> int:
        return len(self._pieces)

    def entries(self) -> Iterator[bytes]:
        return (entry if posted else zlib.decompress(entry) for entry, posted, _ in self._pieces)

    def pieces(self) -> Iterator[tuple[Posted, list[Reject]]]:
        for entry, posted, shown in self._pieces:
            unpacked = posted or decode_entry(zlib.decompress(entry))
            assert isinstance(unpacked, Posted)
            yield unpacked, shown

    def keyed_answers(self) -> dict[bytes, Any]:
        return {post.key: [post.digest, post.answer()] for post in self._posts if post.key}

    @property
    def where(self) -> "partial[str]":
        return partial(_where, self._starts)  # which is kept longer than the bodies should be

    def take_back(self, refused: list[tuple[Reject, int]]) -> None:
        """Rows that were decoded, and then not counted."""
        for reject, events in refused:
            self._posts[bisect_right(self._starts, reject.origin) - 1].accepted -= events
        self._blame(reject for reject, _ in refused)

    def _bodies(self) -> Iterator[Bodies]:
        gathered: list[bytes | None] = []
        for post in self._posts:
            self._starts.append(len(gathered))
            for bodies in split_in_pieces(post.body):
                if len(self._posts) == 1:
                    yield bodies
                else:
                    gathered += bodies
        if gathered:
            yield gathered

    def _prepare(self, before: int, decoded: Decoded) -> tuple[Decoded, list[_Piece]]:
        batch, rejects = decoded
        if before:
            batch = replace(batch, origin=batch.origin + before)
            rejects = [Reject(origin + before, *why) for origin, *why in rejects]
        pieces, rejected = [], dict(Counter(reject.reason for reject in rejects))
        firsts = {reject.reason: reject for reject in reversed(rejects[:-KEPT])}.values()
        shown = [*sorted(firsts), *rejects[-KEPT:]]
        for start in range(0, len(batch) or 1, _ROWS_AT_ONCE):
            posted = Posted(batch.take(slice(start, start + _ROWS_AT_ONCE)), rejected, self._at)
            pieces.append(_Piece(encode_entry(posted), posted, shown))
            rejected, shown = {}, []
        return Decoded(batch, rejects), pieces

    def _credit(self, decoded: Decoded) -> None:
        batch = decoded.batch
        shares = np.split(batch.count, batch.origin.searchsorted(self._starts[1:]))
        for post, counts in zip(self._posts, shares, strict=True):
            post.accepted += int(counts.sum())
        self._blame(decoded.rejects)

    def _blame(self, rejects: Iterable[Reject]) -> None:
        for reject in rejects:
            place = bisect_right(self._starts, reject.origin) - 1
            post, origin = self._posts[place], reject.origin - self._starts[place]
            post.reasons[reject.reason] = post.reasons.get(reject.reason, 0) + 1
            if len(post.errors) < _ERRORS_SHOWN or origin < post.errors[-1].origin:
                own = shortened(reject._replace(origin=origin))
                post.errors = sorted([*post.errors, own])[:_ERRORS_SHOWN]


def _where(starts: list[int], origin: int) -> str:
    return f"HTTP message {origin - starts[bisect_right(starts, origin) - 1] + 1}"


def split_in_pieces(body: bytes | bytearray) -> Iterator[Bodies]:
    """What `split_body` gives, a bounded number of messages at a time."""
    view = memoryview(body)
    start = len(codecs.BOM_UTF8) if body.startswith(codecs.BOM_UTF8) else 0
    first = _TEXT.search(body, start)
    if len(body) <= PIECE or not first:
        yield split_body(bytes(body)) if first else []
    elif (cuts := _cuts(body, first.start())) is None:
        while start < len(body):
            end = _LINE_END.search(body, start + PIECE)
            stop = end.end() if end else len(body)
            yield _lines(bytes(view[start:stop]))
            start = stop
    elif first[0] == b"[":
        for start, stop in zip([first.start(), *cuts], cuts, strict=False):
            piece = b"".join((b"[", view[start + 1 : stop], b"]"))
            yield _items(piece) or ([] if piece[1:-1].isspace() else [piece])
    else:
        yield [bytes(view[first.start() :])]


def split_body(body: bytes) -> Bodies:
    """An array's items, one object, or JSON Lines, where None keeps a blank line's place."""
    body = body.removeprefix(codecs.BOM_UTF8)
    first, _, rest = body.strip().partition(b"\n")
    if first[:1] == b"{" and first.rstrip()[-1:] == b"}" and rest.lstrip()[:1] in (b"", b"{"):
        return _lines(body)  # told without parsing, which the decoder would only do again
    items = _items(body)
    return _lines(body) if items is None else items


def _items(body: bytes) -> Bodies | None:
    """If it is one JSON value."""
    with suppress(ValueError, RecursionError):
        if body.lstrip()[:1] == b"[":
            return [bytes(item) for item in msgspec.json.decode(body, type=list[msgspec.Raw])]
        msgspec.json.decode(body, type=msgspec.Raw)
        return [body]
    if len(body) <= 2 * PIECE:  # or else an item is too large to be built twice
        with suppress(ValueError, RecursionError):
            # Unlike msgspec, this gets past NaN and lone surrogates, which cost only one event.
            whole = json.loads(body)
            return [json.dumps(each).encode() for each in whole] if type(whole) is list else [body]
    return None


def _lines(body: bytes) -> Bodies:
    if len(body) > _MANY_LINES and (whole := Lines.of(body)):
        return whole
    return [line if line.strip() else None for line in body.splitlines()]


def _cuts(body: bytes | bytearray, start: int) -> list[int] | None:
    """If it is one array or object: commas between its items, a piece apart, and then its end."""
    cuts: list[int] = []
    depth, quoted = 0, False
    while start < len(body):
        end = _NO_ESCAPE.search(body, start + PIECE)
        stop = end.end() if end else len(body)
        text = np.frombuffer(body[start:stop].replace(b"\\\\", b"__").replace(b'\\"', b"__"), "B")
        outside = np.logical_xor.accumulate(text == ord('"')) == quoted
        depths = (_DEPTH_CHANGE[text] * outside).cumsum(dtype=np.int32) + depth
        if depths.min() <= 0:
            last = start + int((depths <= 0).argmax())
            return None if _TEXT.search(body, last + 1) else [*cuts, last]
        commas = np.flatnonzero((text == ord(",")) & outside & (depths == 1))
        # The first too, so that a huge item gets a piece to itself.
        cuts += sorted({start + int(at) for at in (*commas[:1], *commas[-1:])})
        start, depth, quoted = stop, int(depths[-1]), not outside[-1]
    return None
