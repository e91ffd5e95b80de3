"""A file of predictions and a file of labels: the column of each, and how their rows pair."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from prmonitor._decode.build import Decoded
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS
from prmonitor._sources.files.columns import find_columns, listed, no_column
from prmonitor._sources.files.content import Content, Grid, Options
from prmonitor._sources.files.reading import Reading

_LIKE_AN_ID = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z](?:Id|ID)$")


def own_column(content: Content, reading: Reading) -> Options:
    """Each side may call its column anything, the other's usual name included."""
    options, names, side = reading.options, content.names, reading.options.side
    assert side
    [other] = set(CLASS_FIELDS) - {side}
    columns = {**options.columns, other: ""} | ({"count": ""} if side == "label" else {})
    if side not in reading.chosen and not reading.events.root:
        found = find_columns(names, [side], {}) or find_columns(names, [other], {})
        known = find_columns(names, set(PLAIN_FIELDS) - {*CLASS_FIELDS}, reading.chosen).values()
        places = [*found.values()] or [
            place
            for place, name in enumerate(names)
            if name and place not in known and not _LIKE_AN_ID.search(name)
        ]
        if len(places) != 1:
            raise no_column(side, names, reading.chosen)
        columns[side] = names[places[0]]
    elif isinstance(content, Grid) and side in options.columns:  # noqa: SIM102
        if not find_columns(names, [side], columns):
            raise no_column(side, names, columns)
    return dataclasses.replace(options, columns=columns)


def paired(contents: Sequence[Content], readings: Sequence[Reading]) -> list[Options]:
    """By id if both have one, and by position only if they share no column that may be one."""
    options = [reading.options for reading in readings]
    files = list(zip(contents, readings, strict=True))
    wanted = options[0].columns.get("id")
    has_id = (
        r.events.root or "id" in r.chosen or find_columns(c.names, ["id"], r.chosen)
        for c, r in files
    )
    if wanted or (wanted is None and all(has_id)):
        return options
    unused = [
        set(c.names)
        - {"", *(c.names[at] for at in find_columns(c.names, r.fields, r.chosen).values())}
        for c, r in files
    ]
    shared = [name for name in contents[0].names if name in unused[0] & unused[1]]
    if wanted == "" or not shared:
        return [dataclasses.replace(each, by_position=True) for each in options]
    if len(ids := [name for name in shared if _LIKE_AN_ID.search(name)]) != 1 or len(shared) > 1:
        raise InputError(
            f"both files have {listed(shared)}; pair their rows with --id COLUMN, or by position "
            "with --id ''"
        )
    return [dataclasses.replace(each, columns={**each.columns, "id": ids[0]}) for each in options]


class Positions:
    """Gives each row its place as its id. A rejected row keeps its place."""

    def __init__(self, content: Content) -> None:
        self.rows = 0
        # In a single column, a blank line is a row with no value.
        alone = isinstance(content, Grid) and len(content.names) == 1
        self._start = content.start if isinstance(content, Grid) and alone else None

    def number(self, decoded: Decoded) -> Decoded:
        batch, rejects = decoded
        lines = np.append(batch.origin, np.array([each.origin for each in rejects], np.int64))
        if self._start is None:
            places = self.rows + 1 + lines.argsort(kind="stable").argsort()
        else:
            places = lines - self._start
        self.rows = int(places.max(initial=self.rows))
        ids = places[: len(batch)].astype(str).astype(object)
        extra = dict(batch.extra)
        if "example_id" in extra:
            extra["example_id"] = Encoded(ids.tolist(), np.arange(len(ids)))
        return Decoded(dataclasses.replace(batch, id=ids, extra=extra), rejects)
