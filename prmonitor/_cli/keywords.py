"""A function's keywords as a command's arguments, so that each flag is an option of both."""

import difflib
import os
import re
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace, _AppendAction
from collections.abc import Iterable, Mapping
from typing import Any

from numpy import ndarray

from prmonitor._errors import InputError
from prmonitor._sources.files.frames import Frame


def as_arguments(parser: ArgumentParser, table: Any, options: Mapping[str, Any]) -> Namespace:
    arguments, actions = parser.parse_args([]), _actions(parser)
    tables = [] if table is None else table if isinstance(table, list | tuple) else [table]
    arguments.files = [
        _source(each, f"table {at + 1}" if tables[1:] else "table")
        for at, each in enumerate(tables)
    ]
    for name, value in options.items():
        if name not in actions:
            [nearest] = difflib.get_close_matches(name, actions, n=1, cutoff=0)
            raise TypeError(f"unknown option {name!r}; did you mean {nearest!r}?")
        if value is not None:
            setattr(arguments, actions[name].dest, _argument(actions[name], name, value))
    return arguments


def in_keywords(parser: ArgumentParser, message: str) -> str:
    """A message that offers flags, with their names in Python."""
    known = _actions(parser)
    return re.sub(
        r"(?<![\w-])--([a-z-]+)",
        lambda flag: f"`{name}`" if (name := flag[1].replace("-", "_")) in known else flag[0],
        message,
    )


def _actions(parser: ArgumentParser) -> dict[str, Action]:
    """A flag that may be repeated also goes by its plural."""
    actions = {
        flag[2:].replace("-", "_"): action
        for action in parser._actions
        for flag in action.option_strings
        if flag.startswith("--") and action.dest not in ("help", "format")
    }
    repeated = {f"{n}s": each for n, each in actions.items() if isinstance(each, _AppendAction)}
    return repeated | actions


def _argument(action: Action, name: str, value: Any) -> Any:
    if action.nargs == 0:
        return bool(value)
    if action.dest == "config":
        return value if isinstance(value, Mapping) else os.fspath(value)
    if action.metavar == "FILE":
        is_column = (
            isinstance(value, list | tuple | ndarray) or len(getattr(value, "shape", ())) == 1
        )
        return _source({name: value} if is_column else value, name)
    if action.metavar == "A,B" and _is_many(value):
        names = list(map(_text, value))
        if "," in "".join(names):
            raise InputError(f"{name}: give names that hold a comma in `config`")
        return ",".join(names)
    if not isinstance(action, _AppendAction) and not action.nargs:
        return _checked(action, name, value)
    values = [_checked(action, name, each) for each in (value if _is_many(value) else [value])]
    if isinstance(action.nargs, int) and len(values) != action.nargs:
        raise InputError(f"{name} takes {action.nargs} values")
    return values


def _checked(action: Action, name: str, value: Any) -> Any:
    if _is_many(value):
        kind = "a column's name" if action.metavar == "COLUMN" else "one value"
        raise InputError(f"{name} must be {kind}, and not {type(value).__name__}")
    if action.choices and value not in action.choices:
        raise InputError(f"{name} must be one of {', '.join(action.choices)}")
    try:
        return action.type(_text(value)) if callable(action.type) else _text(value)
    except (ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None


def _source(table: Any, name: str) -> str:
    return os.fspath(table) if isinstance(table, str | os.PathLike) else Frame.of(table, name)


def _is_many(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _text(value: Any) -> str:
    """A class is the same whether it is given as 1, 1.0 or "1", and as True or "true"."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value).lower() if isinstance(value, bool) else str(value)
