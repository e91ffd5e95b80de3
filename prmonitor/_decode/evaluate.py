"""Syntax trees as closures, which run several times faster than the library's interpreter.

Nodes that are rare in a mapping are left to that interpreter.
"""

from collections.abc import Callable
from typing import Any

from jmespath import Options
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from prmonitor._decode.expressions import Node
from prmonitor._decode.functions import FUNCTIONS, Record

Evaluate = Callable[[Any, Record], Any]


def compile_tree(node: Node) -> Evaluate:
    kind, own = node["type"], node.get("value")
    if kind == "slice" or any(child["type"] == "expref" for child in node["children"]):
        return _interpreted(node)
    parts = [compile_tree(child) for child in node["children"]]
    match kind:
        case "field":
            return lambda value, _: value.get(own) if isinstance(value, dict) else None
        case "index":
            return _index(node["value"])
        case "literal":
            return lambda value, _: own
        case "current" | "identity":
            return lambda value, _: value
        case "subexpression" | "index_expression" | "pipe" | "key_val_pair":
            return _chain(parts)
        case "or_expression":
            left, right = parts
            return lambda value, r: found if is_true(found := left(value, r)) else right(value, r)
        case "and_expression":
            left, right = parts
            return lambda value, r: right(value, r) if is_true(found := left(value, r)) else found
        case "not_expression":
            [inner] = parts
            return lambda value, record: not is_true(inner(value, record))
        case "comparator":
            return _comparison(node["value"], *parts)
        case "multi_select_list":
            return lambda value, r: None if value is None else [part(value, r) for part in parts]
        case "multi_select_dict":
            named = [(child["value"], part) for child, part in zip(node["children"], parts)]  # noqa: B905
            return lambda value, r: None if value is None else {k: f(value, r) for k, f in named}
        case "projection" | "filter_projection":
            return _projection(*parts)
        case "function_expression":
            return _call(node["value"], parts)
    return _interpreted(node)


def is_true(value: Any) -> bool:
    """As Python sees it, except that zero is true."""
    return bool(value) or type(value) in (int, float)


def _index(place: int) -> Evaluate:
    shortest = place + 1 if place >= 0 else -place
    return lambda value, _: value[place] if type(value) is list and len(value) >= shortest else None


def _chain(parts: list[Evaluate]) -> Evaluate:
    if len(parts) == 1:
        return parts[0]

    def chain(value: Any, record: Record) -> Any:
        for part in parts:
            value = part(value, record)
        return value

    return chain


def _comparison(sign: str, left: Evaluate, right: Evaluate) -> Evaluate:
    compare = TreeInterpreter.COMPARATOR_FUNC[sign]
    equality = sign in ("eq", "ne")

    def comparison(value: Any, record: Record) -> Any:
        a, b = left(value, record), right(value, record)
        if equality and type(b) is str:
            return (a == b) == (sign == "eq")
        if equality or (type(a) in (int, float, str) and type(b) in (int, float, str)):
            return compare(a, b)
        return None

    return comparison


def _projection(source: Evaluate, each: Evaluate, keep: Evaluate | None = None) -> Evaluate:
    def projection(value: Any, record: Record) -> Any:
        items = source(value, record)
        if type(items) is not list:
            return None
        if keep:
            items = [item for item in items if is_true(keep(item, record))]
        return [found for item in items if (found := each(item, record)) is not None]

    return projection


def _call(name: str, parts: list[Evaluate]) -> Evaluate:
    if name == "not_null":

        def not_null(value: Any, record: Record) -> Any:
            for found in [part(value, record) for part in parts]:
                if found is not None:
                    return found
            return None

        return not_null
    if name not in FUNCTIONS:
        standard = Functions().call_function
        return lambda value, record: standard(name, [part(value, record) for part in parts])
    call = FUNCTIONS[name].call
    match parts:
        case []:
            return lambda value, record: call(record)
        case [only]:
            return lambda value, record: call(record, only(value, record))
    first, second = parts
    return lambda value, record: call(record, first(value, record), second(value, record))


def _interpreted(node: Node) -> Evaluate:
    def interpret(value: Any, record: Record) -> Any:
        interpreter: Any = TreeInterpreter(Options(custom_functions=AllFunctions(record)))
        return interpreter.visit(node, value)

    return interpret


class AllFunctions(Functions):
    """Ours beside the standard ones, for the library's interpreter."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name in FUNCTIONS:
            return FUNCTIONS[function_name].call(self._record, *resolved_args)
        return super().call_function(function_name, resolved_args)
