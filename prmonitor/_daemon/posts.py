"""Posts that are decoded, saved and counted together, and the answer to each."""

import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from prmonitor._daemon.bodies import Bodies, split_in_pieces
from prmonitor._daemon.rejects import KEPT, shortened
from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Messages
from prmonitor._events.batch import Reject
from prmonitor._state.log import Posted, decode_entry, encode_entry

_ERRORS_SHOWN = 20
_ROWS_AT_ONCE = 50_000
_UNPACKED_ROWS = 100_000  # past that, what waits to be counted is kept compressed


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
