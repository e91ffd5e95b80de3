"""Compiles JMESPath expressions to Python functions, and adds our own functions to the language.

Compiled expressions run ten times faster than the library's interpreter, to which rare nodes are
still left. No other module of the decoder may look into the library's syntax tree or use its
interpreter. `tests/decode/test_evaluate.py` holds the two to the same results.
"""

import base64
import csv
import io
import math
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import count
from typing import Any

import msgspec
from jmespath import Options
from jmespath.exceptions import JMESPathTypeError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from prmonitor._config.expressions import Expression, Node
from prmonitor._config.schema import Limits
from prmonitor._decode.json import ANY_JSON, parse_inner
from prmonitor._decode.messages import Refused, too_many_events, too_many_parts

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMERIC_CSV = re.compile(r"[-+0-9.eE,\r\n]*")
_SHORT = 64  # bytes, which are quicker to copy than to share
_NUMBERS = (int, float)
FAULTS = (Refused, ValueError, TypeError, ArithmeticError, RecursionError)  # that evaluation raises


class MessageContext(msgspec.Struct, gc=False):
    """What an expression can reach besides its current value."""

    message: Any
    key: bytes | None = None
    headers: Mapping[str, bytes | None] = {}
    limits: Limits = Limits()


def _header(context: MessageContext, name: Any) -> str | None:
    data = context.headers.get(name)
    if data and len(data) <= _SHORT and data.isascii():
        return data.decode()
    return _shared_text(data, "a header")


def _from_json(context: MessageContext, text: Any) -> Any:
    if not isinstance(text, str):
        return text  # the producer did not wrap this one
    try:
        return parse_inner(text, context.limits) if text.strip() else None
    except Refused as refusal:
        if refusal.reason == "malformed" and "\n" in text.strip():
            with suppress(Refused):  # JSON Lines
                lines = ",".join(filter(str.strip, text.split("\n", context.limits.message_events)))
                return parse_inner(f"[{lines}]", context.limits)
        raise Refused(refusal.reason, f"from_json: {refusal.detail}") from None


def _from_base64(_: MessageContext, text: Any) -> str | None:
    try:
        data = None if text is None else base64.b64decode(text, validate=True)
    except (ValueError, TypeError):
        raise Refused("malformed", f"from_base64: {reprlib.repr(text)} is not Base64") from None
    return _text(data, "the value given to from_base64")


def _from_csv(context: MessageContext, text: Any) -> list[list[Any]] | None:
    if text is None:
        return None
    if type(text) is str and len(text) > context.limits.message_events:
        _check_events(context, max(map(text.strip().count, "\r\n")) + 1)
        if text.count(",") > context.limits.message_parts:
            raise too_many_parts(context.limits)
    if type(text) is str and _NUMERIC_CSV.fullmatch(text):  # the usual case, several times quicker
        try:
            return [ANY_JSON.decode(f"[{line}]") for line in text.split()]
        except ValueError:
            pass
    try:
        lines = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        return [list(map(_cell, line)) for line in lines if line]
    except (csv.Error, TypeError) as error:
        raise Refused("malformed", f"from_csv: {error}") from None


def _cell(text: str) -> Any:
    """Reads a cell as a number only where JSON would, so that `007` stays text."""
    text = text.strip()
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return None if text.lower() == "nan" else text


def _tensor(context: MessageContext, data: Any, shape: Any = None) -> list[list[Any]] | None:
    """Returns one row for each event. Flat data is cut up by its shape, in row-major order."""
    if type(data) is not list:
        return None if data is None else [[data]]
    if not shape or not data or type(data[0]) is list:
        _check_events(context, len(data))
        return [row if type(row) is list else [row] for row in data]
    if shape == [1, len(data)]:
        return [data]
    sizes = shape if type(shape) is list and len(shape) <= 8 else [0]
    if not all(type(size) is int and size > 0 for size in sizes) or math.prod(sizes) != len(data):
        detail = f"tensor: {len(data)} values do not fill the shape {reprlib.repr(shape)}"
        raise Refused("bad_field", detail)
    _check_events(context, sizes[0])
    width = len(data) // sizes[0]
    if width != max(sizes[1:], default=1):
        raise Refused("bad_field", f"tensor: the shape {shape} is not one row for each event")
    return [data[start : start + width] for start in range(0, len(data), width)]


def _check_events(context: MessageContext, events: int) -> None:
    if events > context.limits.message_events:
        raise too_many_events(events, context.limits)


def _text(data: bytes | None, what: str) -> str | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        raise Refused("bad_field", f"{what} is not UTF-8 text") from None


# A key or header may be long. With this cache, the events of one message share its text.
_shared_text = lru_cache(16)(_text)

# The functions that we add to JMESPath. Each gives null for null.
FUNCTIONS: dict[str, Callable[..., Any]] = {  # each takes the context first
    "message": lambda context: context.message,
    "key": lambda context: _shared_text(context.key, "the key"),
    "header": _header,
    "from_json": _from_json,
    "from_base64": _from_base64,
    "from_csv": _from_csv,
    "tensor": _tensor,
}


Evaluate = Callable[[Any, MessageContext], Any]


def compile_row(expressions: Iterable[Expression]) -> Callable[[Any, MessageContext], list[Any]]:
    """Returns one function that gives a list of all the expressions' results."""
    writer = _Writer()
    results = (writer.write(expression.tree, "value") for expression in expressions)
    return writer.function(f"[{', '.join(results)}]")


def compile_expression(expression: Expression) -> Evaluate:
    """Returns a function of the current value and its message."""
    return _compile_node(expression.tree)


def compile_key_check(tree: Node) -> Evaluate:
    """Returns a function that tells why an expression gave null.

    It gives True if the message holds that null, or an empty list in the place of an item, and
    False if the message lacks a key.
    """
    kind, children = tree["type"], tree["children"]
    if kind == "field":
        return lambda value, _: isinstance(value, dict) and tree["value"] in value
    if kind == "index":
        return lambda value, _: value == []
    is_path = kind in ("subexpression", "index_expression", "pipe")
    if not (is_path or kind in ("or_expression", "function_expression")):
        return lambda value, _: False
    parts = [(_compile_node(child), compile_key_check(child)) for child in children]

    def along_path(value: Any, context: MessageContext) -> Any:
        for step, has_key in parts:
            if (found := step(value, context)) is None:
                return has_key(value, context)
            value = found
        return False

    def in_any_part(value: Any, context: MessageContext) -> bool:
        return any(
            has_key(value, context) if (found := part(value, context)) is None else found == ""
            for part, has_key in parts
        )

    return along_path if is_path else in_any_part


def keeping_nulls(tree: Node) -> Node:
    """Returns the tree with its last projection, if it ends in one, changed to keep nulls.

    JMESPath drops them, which would put one field's list out of step with another's.
    """
    kind, children = tree["type"], tree["children"]
    if kind in ("subexpression", "pipe"):
        return tree | {"children": [*children[:-1], keeping_nulls(children[-1])]}
    return tree | {"keeps_nulls": True} if kind in ("projection", "filter_projection") else tree


def is_constant(expression: Expression) -> bool:
    """Whether it is a literal that is neither a list nor an object."""
    tree = expression.tree
    return tree["type"] == "literal" and not isinstance(tree["value"], list | dict)


def constant_of(expression: Expression) -> Any:
    return expression.tree["value"]


def read_the_same(one: Expression, other: Expression) -> bool:
    """Whether both read the same part of a message."""
    return one.tree == other.tree and one.tree["type"] != "literal"


def refusal_for(fault: Exception) -> Refused:
    """Words one of `FAULTS` for a reject."""
    if isinstance(fault, Refused):
        return fault
    if isinstance(fault, JMESPathTypeError):  # its own message quotes the whole value
        wanted = " or ".join(fault.expected_types)
        detail = f"{fault.function_name}() needs {wanted}, and got {fault.actual_type}"
        return Refused("bad_field", detail)
    return Refused("bad_field", f"an expression failed: {fault}"[:200])


def is_true(value: Any) -> bool:
    """JMESPath's truth, which is Python's except that zero is true."""
    return bool(value) or type(value) in _NUMBERS


def _compile_node(tree: Node) -> Evaluate:
    writer = _Writer()
    return writer.function(writer.write(tree, "value"))


class _Writer:
    """Writes Python source for syntax trees.

    None of the user's text enters the source. Keys and literals are bound to generated names.
    """

    def __init__(self) -> None:
        self._known: dict[str, Any] = {"is_true": is_true, "NUMBERS": _NUMBERS}
        self._variables = (f"v{number}" for number in count())

    def function(self, source: str) -> Evaluate:
        return eval(f"lambda value, context: {source}", self._known)  # type: ignore[no-any-return]

    def write(self, node: Node, value: str) -> str:
        """Returns source that applies the node to the variable named `value`."""
        kind, own, children = node["type"], node.get("value"), node["children"]
        each = (self.write(child, value) for child in children)
        match kind:
            case "current" | "identity":
                return value
            case "literal":
                return self._name(own)
            case "field":
                return f"({value}.get({self._name(own)}) if isinstance({value}, dict) else None)"
            case "index":
                place = node["value"]
                fits = f"type({value}) is list and len({value}) > {self._name(max(place, ~place))}"
                return f"({value}[{self._name(place)}] if {fits} else None)"
            case "subexpression" | "index_expression" | "pipe" | "key_val_pair":
                steps = []  # each assigns the next variable, and is true whatever its value
                for child in children[:-1]:
                    source, value = self.write(child, value), next(self._variables)
                    steps.append(f"({value} := {source}) is {value}")
                return f"({' and '.join([*steps, self.write(children[-1], value)])})"
            case "or_expression" | "and_expression":
                (left, right), found = each, next(self._variables)
                yes, no = (found, right) if kind == "or_expression" else (right, found)
                return f"({yes} if ({found} := {left}) or type({found}) in NUMBERS else {no})"
            case "not_expression":
                return f"(not is_true({next(each)}))"
            case "comparator":
                left, right = each
                if children[1]["type"] == "literal" and own in ("eq", "ne"):
                    constant, found = children[1]["value"], next(self._variables)
                    if constant is None or type(constant) is str:
                        return f"({left} {'==' if own == 'eq' else '!='} {right})"
                    if type(constant) in _NUMBERS:  # which no boolean equals
                        same = f"type({found} := {left}) in NUMBERS and {found} == {right}"
                        return f"({same})" if own == "eq" else f"(not ({same}))"
                return self._call(partial(_compare, node["value"]), left, right)
            case "multi_select_list":
                return f"(None if {value} is None else [{', '.join(each)}])"
            case "multi_select_dict":
                pairs = (f"{self._name(child['value'])}: {next(each)}" for child in children)
                return f"(None if {value} is None else {{{', '.join(pairs)}}})"
            case "projection" | "filter_projection":
                inner = [self._name(_compile_node(child)) for child in children[1:]]
                items = next(self._variables)
                project = _project_all if node.get("keeps_nulls") else _project
                call = self._call(project, items, "context", *inner)
                return f"({call} if type({items} := {next(each)}) is list else None)"
            case "function_expression" if own == "message":
                return "context.message"
            case "function_expression" if own in FUNCTIONS:
                return self._call(FUNCTIONS[node["value"]], "context", *each)
            case "function_expression" if own == "not_null":
                return self._call(_not_null, *each)
            case "function_expression" if all(child["type"] != "expref" for child in children):
                return self._call(
                    Functions().call_function, self._name(own), f"[{', '.join(each)}]"
                )
        return self._call(partial(_interpret, node), value, "context")

    def _call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._name(function)}({', '.join(arguments)})"

    def _name(self, thing: Any) -> str:
        name = f"k{len(self._known)}"
        self._known[name] = thing
        return name


def _compare(sign: str, left: Any, right: Any) -> Any:
    comparable = sign in ("eq", "ne") or {type(left), type(right)} <= {*_NUMBERS, str}
    return TreeInterpreter.COMPARATOR_FUNC[sign](left, right) if comparable else None


def _project(
    items: Any, context: MessageContext, each: Evaluate, keep: Evaluate | None = None
) -> Any:
    kept = (item for item in items if is_true(keep(item, context))) if keep else items
    return [found for item in kept if (found := each(item, context)) is not None]


def _project_all(
    items: Any, context: MessageContext, each: Evaluate, keep: Evaluate | None = None
) -> Any:
    """Gives null if no item has a value, as for any other key that is missing."""
    found = [each(item, context) for item in items if not keep or is_true(keep(item, context))]
    return None if found and found.count(None) == len(found) else found


def _not_null(*values: Any) -> Any:
    for value in values:
        if value is not None:
            return value
    return None


def _interpret(node: Node, value: Any, context: MessageContext) -> Any:
    interpreter: Any = TreeInterpreter(Options(custom_functions=AllFunctions(context)))
    return interpreter.visit(node, value)


class AllFunctions(Functions):
    """Our functions and the standard ones, for the library's interpreter."""

    def __init__(self, context: MessageContext) -> None:
        self._context = context

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name in FUNCTIONS:
            return FUNCTIONS[function_name](self._context, *resolved_args)
        return super().call_function(function_name, resolved_args)
