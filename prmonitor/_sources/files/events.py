"""Turns one file's content into events."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.expressions import constant_of, is_constant
from prmonitor._decode.messages import KEYLESS, Messages, Parsed, RawFields
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded, values_of
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._sources.files.cells import CLASS_COLUMN, read_cells
from prmonitor._sources.files.columns import UNNAMED, find_columns, no_column
from prmonitor._sources.files.content import NOT_TEXT, Content, Documents, Grid
from prmonitor._sources.files.plan import ReadPlan


def class_fields_of(content: Content, plan: ReadPlan) -> set[str]:
    """Returns which of the label and the prediction the file has, or may have."""
    if plan.events.root:
        return {*CLASS_FIELDS}
    names = content.names
    found = find_columns(names, CLASS_FIELDS, plan.chosen)
    if isinstance(content, Grid):
        return {*found, *(f for f in CLASS_FIELDS if _is_computed(f, content, plan))}

    def has(field: str) -> bool:
        if field not in found and field in plan.events.fields:
            routes = plan.expressions[field].routes if field in plan.expressions else ()
        else:
            given = plan.chosen.get(field, field).split(".")
            routes = ((names[found[field]],) if field in found else tuple(given),)
        held = (_follow(document, route) for document in content.sample for route in routes)
        return not routes or any(value is not None for value in held)

    return set(filter(has, CLASS_FIELDS))


def read_events(content: Content, plan: ReadPlan) -> Iterator[Decoded]:
    """Yields the file's events in chunks. Each row and reject has its line as its origin."""
    plan = plan.for_content(content)
    if isinstance(content, Documents):
        return _from_documents(content, plan)
    found = find_columns(content.names, plan.fields, plan.chosen)
    computed = [f for f in plan.fields if f not in found and _is_computed(f, content, plan)]
    if not plan.events.root:
        _require_columns(content, plan, {*found, *computed})
    plan.taken.add(
        _described(plan, {f: content.names[at] or UNNAMED for f, at in found.items()}),
        content.names,
    )
    if plan.options.header and not content.typed:
        plan.taken.headers |= {content.names[found[f]] for f in CLASS_FIELDS if f in found}
    if "label" in found and found["label"] == found.get("prediction"):
        plan.taken.seen["same column"] += 1
    formulas = [plan.expressions[field] for field in computed]
    constant = all(map(is_constant, formulas))
    if plan.events.root or plan.events.where or not constant:
        return _through_messages(content, plan, found)
    constants = {field: constant_of(plan.expressions[field]) for field in computed}
    return _from_columns(content, plan, found, constants)


def _from_documents(content: Documents, plan: ReadPlan) -> Iterator[Decoded]:
    names = [] if plan.events.root else content.names
    mapped = plan.events.fields.keys() - plan.options.columns.keys()
    found = find_columns(names, plan.fields, plan.chosen)
    keys = {field: names[place] for field, place in found.items() if field not in mapped}
    for field, name in plan.options.columns.items():
        if (
            name
            and field in plan.fields
            and field not in (*found, *CLASS_FIELDS, *plan.options.optional)
        ):
            sought = names and name.split(".")[0] not in names
            sought = sought and not (field == "judge" and plan.config.join)
            if sought and "prediction" in class_fields_of(content, plan):
                raise no_column(field, names, plan.chosen)
    stamp = names[found["timestamp"]] if "timestamp" in found else ""
    times = [document.get(stamp) for document in content.sample]
    decoder = Decoder(plan.config, plan.mapping(keys, times))
    plan.taken.add(_described(plan, keys), names)
    for bodies, lines in content.chunks:
        batch, rejects = decoder.decode(Messages(bodies))
        for at, reject in enumerate(rejects):
            try:
                bodies[reject.origin].decode()
            except UnicodeDecodeError:
                rejects[at] = reject._replace(detail=f"the line {NOT_TEXT}")
        yield Decoded(batch, rejects).with_origins(lines)
    plan.taken.seen += decoder.seen


def _from_columns(
    grid: Grid, plan: ReadPlan, found: dict[str, int], constants: dict[str, Any]
) -> Iterator[Decoded]:
    """Builds batches straight from the columns, which is the fast way."""
    events = None
    if plan.config.join and (
        "label" in found or "prediction" not in {*found, *constants}
    ):  # a row may then be a label's; see `KeyCheck`
        constants = constants | {KEYLESS: True}
    for columns, lines, rejects, _ in read_cells(grid, plan, list(found.items())):
        named = dict(zip(found, columns, strict=True))
        if not events and len(lines):
            events = plan.with_time_format(_distinct(named.get("timestamp", [])))
        named |= {f: Encoded([value], np.zeros_like(lines)) for f, value in constants.items()}
        raw = RawFields(named, lines, rejects)
        yield build_batch(raw, plan.config, events or plan.events, seen=plan.taken.seen)


def _through_messages(grid: Grid, plan: ReadPlan, found: dict[str, int]) -> Iterator[Decoded]:
    """Decodes each row as a message, for a mapping that does more than name columns."""
    fields = {at: CLASS_COLUMN for at, name in enumerate(grid.names) if name in plan.class_columns}
    fields |= {place: field for field, place in found.items()}
    places = [
        (fields.get(place), place)
        for place, name in enumerate(grid.names)
        if name or place in fields
    ]
    names = [grid.names[place].encode(errors="replace").decode() for _, place in places]
    keys = {f: name for (f, _), name in zip(places, names, strict=True) if f and f in found}
    decoder = None
    for columns, lines, rejects, _ in read_cells(grid, plan, places):
        cells = dict(zip(names, map(values_of, columns), strict=True))
        times = cells.get(keys.get("timestamp", ""), [])
        decoder = decoder or Decoder(plan.config, plan.mapping(keys, times))
        values = zip(*map(msgspec.to_builtins, cells.values()), strict=True)
        rows = [Parsed(dict(zip(cells, row, strict=True))) for row in values]
        decoded = decoder.decode(Messages(rows)).with_origins(lines)
        yield Decoded(decoded.batch, sorted(rejects + decoded.rejects))
    if decoder:
        plan.taken.seen += decoder.seen


def _described(plan: ReadPlan, columns: dict[str, str]) -> dict[str, str]:
    """Returns, by field, its column, or else the expression or preset that gives it."""
    preset, described = plan.events.preset, {}
    for field in plan.fields:
        text = plan.chosen.get(field, field if field in CLASS_FIELDS else "")
        if field in columns:
            described[field] = columns[field]
        elif plan.class_columns and text.startswith("["):
            patterns = plan.options.class_columns
            described[field] = patterns.get(field) or ", ".join(patterns.values())
        elif field == "id" and plan.options.by_position:
            described[field] = "(position)"
        elif field in plan.chosen and text not in ("", "`null`"):
            described[field] = f"(preset {preset})" if preset and "(" in text else text
        elif text == field and plan.events.root and not preset:
            described[field] = f"{plan.events.root} | {field}"
    return described


def _require_columns(grid: Grid, plan: ReadPlan, present: set[str]) -> None:
    has = present.intersection(CLASS_FIELDS)
    needed: list[str] = [*CLASS_FIELDS]
    if plan.config.join and (has or "judge" in present):
        needed = ["id"] if len(has) < 2 else []
    elif plan.config.unlabelled == "keep" and not plan.config.join:
        needed = ["prediction"]
    if "prediction" in has:  # a file of labels need not say how its predictions are split
        needed += [f for f in plan.fields if plan.chosen.get(f) and f not in CLASS_FIELDS]
    if plan.config.join and "judge" in needed:  # verdicts may be in a file of their own
        needed.remove("judge")
    for field in needed:
        if field not in present and field not in plan.options.optional:
            raise no_column(field, grid.names, plan.chosen)
    if plan.timed and "timestamp" not in present:
        problem = no_column("timestamp", grid.names, plan.chosen)
        raise InputError(f"the events have no time, which a backtest needs: {problem}")


def _is_computed(field: str, grid: Grid, plan: ReadPlan) -> bool:
    """Whether the config makes the field some other way than by naming a column."""
    if field not in plan.expressions:
        return False
    routes = plan.expressions[field].routes
    return not routes or (len(routes[0]) > 1 and routes[0][0] in grid.names)


def _distinct(column: list[Any] | Encoded) -> list[Any]:
    return column.values if isinstance(column, Encoded) else column


def _follow(value: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
