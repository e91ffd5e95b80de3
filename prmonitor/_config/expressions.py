"""The config's JMESPath expressions, parsed and checked."""

import difflib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions

from prmonitor._errors import InputError

Node = dict[str, Any]  # of the library's syntax tree
Route = tuple[str, ...]

_KEY = r"""[^][{}()|&'"`=<>!*?,.]+"""
_BARE_PATH = re.compile(rf"(?!\s*@\s*(?:\.|$)){_KEY}(?:\.{_KEY})*")
_STANDARD: dict[str, Any] = Functions.FUNCTION_TABLE
_ARITIES = {"message": (0,), "key": (0,), "tensor": (1, 2)}  # of the functions that we add
_ARITIES |= dict.fromkeys(("header", "from_json", "from_base64", "from_csv"), (1,))
_DEEPEST = 50  # well within what Python's parser takes, once compiled
_TOO_DEEP = f"the expression is nested too deeply: the limit is {_DEEPEST}"


class Expression(NamedTuple):
    tree: Node
    routes: tuple[Route, ...]  # if it only follows keys: the ways to try, in order
    calls: frozenset[str]


@lru_cache(1024)
def parse_expression(text: str) -> Expression:
    """A bare path may have keys that JMESPath would want quoted, or be one key with dots in it."""
    if _BARE_PATH.fullmatch(text):
        route = tuple(key.strip() for key in text.split("."))
        if len(route) > _DEEPEST:
            raise InputError(_TOO_DEEP)
        routes = tuple(dict.fromkeys([route, (text,)]))
        ways = [_node("subexpression", [_node("field", [], key) for key in r]) for r in routes]
        tree = _node("function_expression", ways, "not_null") if ways[1:] else ways[0]
        return Expression(tree, routes, frozenset())
    try:
        tree = dict(jmespath.compile(text).parsed)
        calls = [node for node in _walk(tree) if node["type"] == "function_expression"]
    except JMESPathError as error:
        place = getattr(error, "lex_position", getattr(error, "lexer_position", 0))
        raise InputError(
            f"{text!r} is not valid JMESPath, at character {min(place + 1, len(text))}. Put text "
            "in single quotes, a number in backticks, and a key with signs in double quotes"
        ) from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    for call in calls:
        _check_call(call["value"], len(call["children"]))
    steps = tree["children"] if tree["type"] == "subexpression" else [tree]
    plain = len(steps) <= _DEEPEST and all(step["type"] == "field" for step in steps)
    routes = (tuple(step["value"] for step in steps),) if plain else ()
    return Expression(tree, routes, frozenset(call["value"] for call in calls))


def _node(kind: str, children: list[Node], value: Any = None) -> Node:
    return {"type": kind, "children": children, "value": value}


def _walk(node: Node, depth: int = 0) -> Iterator[Node]:
    if depth > _DEEPEST:
        raise RecursionError
    yield node
    if node["type"] != "slice":
        for child in node["children"]:
            yield from _walk(child, depth + 1)


def _check_call(name: str, given: int) -> None:
    """The library would notice only when a message came."""
    if name in _ARITIES:
        fits = given in _ARITIES[name]
    elif name in _STANDARD:
        signature = _STANDARD[name]["signature"]
        fits = given >= len(signature) if signature[-1].get("variadic") else given == len(signature)
    else:
        [nearest] = difflib.get_close_matches(name, [*_ARITIES, *_STANDARD], n=1, cutoff=0)
        raise InputError(f"unknown function {name}(); did you mean {nearest}()?")
    if not fits:
        raise InputError(f"{name}() does not take {given} argument{'s' * (given != 1)}")
