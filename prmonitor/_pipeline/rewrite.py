"""Changes every aggregate or cause within any part of the state, wherever it is held."""

from collections.abc import Callable
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

_K = TypeVar("_K")
_S = TypeVar("_S")
_T = TypeVar("_T")


def rewritten(state: _S, kind: type[_T], change: Callable[[_T], _T]) -> _S:
    """It follows every struct and container, so a new holder of that kind needs no code here.

    Mutable structs are changed in place. Snapshots share the rest, so that is replaced, and only
    where `change` gave another value.
    """

    def changes(parts: dict[_K, object]) -> dict[_K, object]:
        return {key: new for key, old in parts.items() if (new := walk(old)) is not old}

    def walk(value: object) -> object:
        if isinstance(value, kind):
            return change(value)
        if isinstance(value, Struct):
            fields = changes({name: getattr(value, name) for name in value.__struct_fields__})
            if fields and value.__struct_config__.frozen:
                return replace(value, **fields)
            for name, part in fields.items():
                setattr(value, name, part)
        elif isinstance(value, dict):
            if items := changes(value):
                return value | items
        elif isinstance(value, list | tuple) and (places := changes(dict(enumerate(value)))):
            whole = [places.get(at, item) for at, item in enumerate(value)]
            return value._make(whole) if hasattr(value, "_make") else type(value)(whole)
        return value

    return cast(_S, walk(state))


def found_in(state: object, kind: type[_T]) -> list[_T]:
    found: list[_T] = []

    def note(value: _T) -> _T:
        found.append(value)
        return value

    rewritten(state, kind, note)
    return found
