"""Syntax trees as Python functions, which run ten times faster than the library's interpreter.

Nodes that are rare in a mapping are left to that interpreter.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from jmespath import Options
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from prmonitor._config.expressions import Node
from prmonitor._decode.functions import FUNCTIONS, Record

Evaluate = Callable[[Any, Record], Any]

_NUMBERS = (int, float)


def compile_trees(*trees: Node) -> Callable[[Any, Record], list[Any]]:
    """One function that gives the result of each."""
    writer = _Writer()
    return writer.function(f"[{', '.join(writer.write(tree, 'value') for tree in trees)}]")


def compile_tree(tree: Node) -> Evaluate:
    writer = _Writer()
    return writer.function(writer.write(tree, "value"))


def is_true(value: Any) -> bool:
    """As in Python, except that zero is true."""
    return bool(value) or type(value) in _NUMBERS


class _Writer:
    """No text of the user's enters the source: keys and literals are reached by names of ours."""

    def __init__(self) -> None:
        self._known: dict[str, Any] = {"is_true": is_true, "NUMBERS": _NUMBERS}
        self._variables = (f"v{number}" for number in count())

    def function(self, source: str) -> Evaluate:
        return eval(f"lambda value, record: {source}", self._known)  # type: ignore[no-any-return]

    def write(self, node: Node, value: str) -> str:
        """Python for the node, as applied to the variable named `value`."""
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
                inner = [self._name(compile_tree(child)) for child in children[1:]]
                items = next(self._variables)
                call = self._call(_project, items, "record", *inner)
                return f"({call} if type({items} := {next(each)}) is list else None)"
            case "function_expression" if own == "message":
                return "record.message"
            case "function_expression" if own in FUNCTIONS:
                return self._call(FUNCTIONS[node["value"]], "record", *each)
            case "function_expression" if own == "not_null":
                return self._call(_not_null, *each)
            case "function_expression" if all(child["type"] != "expref" for child in children):
                return self._call(
                    Functions().call_function, self._name(own), f"[{', '.join(each)}]"
                )
        return self._call(partial(_interpret, node), value, "record")

    def _call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self._name(function)}({', '.join(arguments)})"

    def _name(self, thing: Any) -> str:
        name = f"k{len(self._known)}"
        self._known[name] = thing
        return name


def _compare(sign: str, left: Any, right: Any) -> Any:
    comparable = sign in ("eq", "ne") or {type(left), type(right)} <= {*_NUMBERS, str}
    return TreeInterpreter.COMPARATOR_FUNC[sign](left, right) if comparable else None


def _project(items: Any, record: Record, each: Evaluate, keep: Evaluate | None = None) -> Any:
    kept = (item for item in items if is_true(keep(item, record))) if keep else items
    return [found for item in kept if (found := each(item, record)) is not None]


def _not_null(*values: Any) -> Any:
    for value in values:
        if value is not None:
            return value
    return None


def _interpret(node: Node, value: Any, record: Record) -> Any:
    interpreter: Any = TreeInterpreter(Options(custom_functions=AllFunctions(record)))
    return interpreter.visit(node, value)


class AllFunctions(Functions):
    """Ours beside the standard ones, for the library's interpreter."""

    def __init__(self, record: Record) -> None:
        self._record = record

    def call_function(self, function_name: str, resolved_args: Any) -> Any:
        if function_name in FUNCTIONS:
            return FUNCTIONS[function_name](self._record, *resolved_args)
        return super().call_function(function_name, resolved_args)
