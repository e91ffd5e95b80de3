"""Decides how the rows of a file of predictions pair with those of a file of labels."""

import dataclasses
import re
import shlex
from collections.abc import Sequence
from itertools import product

import numpy as np

from prmonitor._decode.build import Decoded
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS
from prmonitor._sources.files.columns import LIKE_AN_ID, UNNAMED, find_columns, listed, no_column
from prmonitor._sources.files.content import Content, Grid, ReadOptions, first_values
from prmonitor._sources.files.plan import OTHER_SIDE, ReadPlan

_NO_KEY = re.compile(r"|None|[\[{].*|-?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)?")  # such as a score


def with_side_column(content: Content, plan: ReadPlan) -> ReadOptions:
    """Finds the one class column of a file of predictions, or of labels.

    It may be called anything, even by the other side's usual name.
    """
    options, names, side = plan.options, content.names, plan.options.side
    assert side
    other = OTHER_SIDE[side]
    columns = {**options.columns, other: ""}
    if side == "label":  # which takes its prediction's count
        columns["count"] = ""
    if side not in plan.chosen and not plan.events.root:
        found = find_columns(names, [side], {}) or find_columns(names, [other], {})
        known = find_columns(names, set(PLAIN_FIELDS) - {*CLASS_FIELDS}, plan.chosen).values()
        places = [*found.values()] or [
            place
            for place, name in enumerate(names)
            if name and place not in known and not LIKE_AN_ID.search(name)
        ]
        if len(places) != 1:
            raise no_column(side, names, plan.chosen)
        columns[side] = names[places[0]]
    elif isinstance(content, Grid) and side in columns and not find_columns(names, [side], columns):
        raise no_column(side, names, columns)
    return dataclasses.replace(options, columns=columns)


def with_pairing(contents: Sequence[Content], plans: Sequence[ReadPlan]) -> list[ReadOptions]:
    """Decides how the rows of two files pair, and returns the options for each.

    They pair by id if both have one, and by position only if nothing suggests that their rows are
    in different orders.
    """
    options = [plan.options for plan in plans]
    wanted = options[0].columns.get("id")
    if wanted or (wanted is None and all(map(_has_id, contents, plans))):
        return options
    unused = set.intersection(*map(_unused_columns, contents, plans))
    shared = [name for name in contents[0].names if name in unused]
    if wanted is None and not shared:
        _require_one_order(contents, plans)
    if wanted == "" or not shared:
        return [dataclasses.replace(each, by_position=True) for each in options]
    if len(ids := [name for name in shared if LIKE_AN_ID.search(name)]) != 1 or len(shared) > 1:
        raise InputError(
            f"both files have {listed(shared)}; pair their rows with --id COLUMN, or by position "
            "with --id ''"
        )
    return [dataclasses.replace(each, columns={**each.columns, "id": ids[0]}) for each in options]


def _has_id(content: Content, plan: ReadPlan) -> bool:
    mapped = plan.events.root or "id" in plan.chosen
    return bool(mapped or find_columns(content.names, ["id"], plan.chosen))


def _unused_columns(content: Content, plan: ReadPlan) -> set[str]:
    names = content.names
    used = find_columns(names, plan.fields, plan.chosen).values()
    return set(names) - {"", *plan.class_columns} - {names[at] for at in used}


def _require_one_order(contents: Sequence[Content], plans: Sequence[ReadPlan]) -> None:
    """Raises if each file has a column that may be a key, and no two of those start alike."""
    ours, theirs = map(_possible_keys, contents, plans)
    pairs = list(product(ours, theirs))
    if not pairs or any(all(map(str.__eq__, ours[a], theirs[b])) for a, b in pairs):
        return
    names = max(pairs, key=lambda pair: len({*ours[pair[0]]} & {*theirs[pair[1]]}))
    raise InputError(
        f"{names[0]!r} of the predictions and {names[1]!r} of the labels may be ids, and differ "
        f"from row to row; pair the rows with --id {shlex.quote(','.join(dict.fromkeys(names)))}, "
        "or by position with --id ''"
    )


def _possible_keys(content: Content, plan: ReadPlan) -> dict[str, list[str]]:
    """Returns the first values of each spare column in which none repeats."""
    names, keys = content.names, {}
    spare = _unused_columns(content, plan) | {""}
    spare.update(names[at] for at in find_columns(names, ["id"], plan.chosen).values())
    for place, name in enumerate(names):
        if name in spare and (name or not place):
            values = [str(v).strip().removesuffix(".0") for v in first_values(content, place)]
            if len(set(values)) == len(values) > 1 and not any(map(_NO_KEY.fullmatch, values)):
                keys[name or UNNAMED] = values
    return keys


class PositionIds:
    """Gives each row its position as its id. A rejected row keeps its position."""

    def __init__(self, content: Content) -> None:
        self.rows = 0
        # In a single column, a blank line is a row with no value.
        self._start: int | None = None
        if isinstance(content, Grid) and len(content.names) == 1:
            self._start = content.start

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
