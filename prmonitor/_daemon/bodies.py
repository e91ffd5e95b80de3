"""A post's body as messages, a bounded number at a time."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from prmonitor._decode.decoder import PIECE
from prmonitor._decode.messages import Lines

HEAD = 2**16
_EVENT = re.compile(rb'^(\xef\xbb\xbf)?[ \t]*(\{\s*("|\}|$)|\[|"\{)', re.MULTILINE)
_TEXT, _LINE_END, _NO_ESCAPE = re.compile(rb"\S"), re.compile(rb"\n|\r\n?"), re.compile(rb"[^\\]")
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1

Bodies = Sequence[bytes | None]


def plainly_not_events(head: bytes | bytearray) -> bool:
    return not head.isspace() and not _EVENT.search(head)


def split_in_pieces(body: bytes | bytearray) -> Iterator[Bodies]:
    """What `split_body` gives, without an object for every message at once."""
    view = memoryview(body)
    first = _TEXT.search(body, len(codecs.BOM_UTF8) * body.startswith(codecs.BOM_UTF8))
    if len(body) <= PIECE or not first:
        yield split_body(bytes(body)) if first else []
    elif (cuts := _cuts(body, first.start())) is None:
        start = len(codecs.BOM_UTF8) * body.startswith(codecs.BOM_UTF8)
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
            return (
                [json.dumps(each).encode() for each in whole] if isinstance(whole, list) else [body]
            )
    return None


def _lines(body: bytes) -> Bodies:
    if len(body) > HEAD and (whole := Lines.of(body)):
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
