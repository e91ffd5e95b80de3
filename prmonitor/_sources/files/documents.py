"""Reads JSON Lines, JSON arrays, and objects printed over several lines."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from prmonitor._errors import InputError
from prmonitor._sources.files.content import TOP, DocumentChunk, Documents, TextBlocks

_SAMPLE = 20_000
_NOT_DATA = (b"#", b"//", b"```")
_BETWEEN = re.compile(r"(?:[\s,\[\]]++|(?:#|//|```)[^\n]*+)*+")
_OPEN_STRING = re.compile(r'"(?:[^"\\]++|\\.?)*+\Z', re.DOTALL)


def is_json(path: str, text: TextBlocks) -> bool:
    named = re.search(r"\.(json|jsonl|ndjson)(\.gz)?$", path, re.IGNORECASE)
    lines = _first_lines(text)[:3]
    opens = re.match(r'\s*(\{\s*["}]|\[\s*[{\]])', "".join(lines))
    return bool(named or opens or any(map(_object, lines)))


def read_documents(text: TextBlocks) -> Documents:
    lines = _first_lines(text)
    opens_array = lines[0].startswith("[") and (not lines[0].endswith("]") or len(lines) == 1)
    spread = opens_array or (lines[0].lstrip()[:1] in "{[" and not any(map(_object, lines)))
    chunks = _by_value(text) if spread and (opens_array or len(lines) > 1) else _by_line(text)
    first = next(chunks, DocumentChunk([], np.zeros(0, np.int64)))
    step = len(first.values) // _SAMPLE + 1
    bodies = first.values[:TOP] + first.values[TOP::step]
    sample = [found for body in bodies if (found := _object(body))]
    return Documents(sample, chain([first], chunks))


def _first_lines(text: TextBlocks) -> list[str]:
    lines = map(str.rstrip, text.head.lstrip().split("\n", 20)[:20])
    return [line for line in lines if line and not _encoded(line[:3]).startswith(_NOT_DATA)] or [""]


def _object(line: str | bytes) -> dict[str, Any] | None:
    """Returns the line's object, if it is one. An indented object is only part of a value."""
    if isinstance(line, str) and not line.startswith("{"):
        return None
    try:
        value = json.loads(line if isinstance(line, str) else line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def _by_line(text: TextBlocks) -> Iterator[DocumentChunk]:
    done = 0
    while block := text.lines():
        bodies = _encoded(block).split(b"\n")[:-1]
        lines = np.arange(len(bodies)) + done + 1
        done += len(bodies)
        if block.count("\n{") + block.startswith("{") < len(bodies):
            bodies = [body.strip() for body in bodies]
            kept = [at for at, body in enumerate(bodies) if body and not body.startswith(_NOT_DATA)]
            bodies, lines = [bodies[at] for at in kept], lines[kept]
        yield DocumentChunk(bodies, lines)


def _by_value(text: TextBlocks) -> Iterator[DocumentChunk]:
    """Reads one JSON value after another, whatever the line ends.

    Nothing after a syntax error can be trusted, so one raises InputError.
    """
    scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    buffer, line, unclosed, ended = "", 1, 0, False
    while not ended:
        block = text.block()
        buffer, ended = buffer + block, not block
        bodies, lines, at = [], [], 0
        while between := _BETWEEN.match(buffer, at):
            at = between.end()
            line += between[0].count("\n")
            unclosed += between[0].count("[") - between[0].count("]")
            try:
                body = buffer[at : scan(buffer, at)[1]]
            except RecursionError:
                raise InputError(f"line {line}: nested deeper than limits.nesting") from None
            except json.JSONDecodeError as error:
                # The fault may only be that the block ends inside a word or a string.
                cut = error.pos > len(buffer) - 16 or _OPEN_STRING.match(buffer, error.pos)
                if at < len(buffer) and (ended or not cut):
                    line += buffer.count("\n", at, error.pos)
                    raise InputError(f"line {line}: not valid JSON: {error.msg}") from None
                break
            bodies.append(_encoded(body))
            lines.append(line)
            line += body.count("\n")
            at += len(body)
        buffer = buffer[at:]
        if len(buffer) > text.longest:
            limit = f"limits.message_bytes ({text.longest:,})"
            raise InputError(f"line {line}: one JSON value is longer than {limit}")
        if bodies:
            yield DocumentChunk(bodies, np.array(lines))
    if unclosed > 0:
        raise InputError(f"line {line}: the array has no closing bracket; was the file cut short?")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
