"""The names that each field has held so far. Told of them, msgspec makes no new strings.

That saves a third of the time to decode. A message with another name is decoded a second time, the
general way, so only speed depends on what is known here.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from prmonitor._config.expressions import Route

_MOST_NAMES = 5000
_WORTH_LEARNING = 500  # messages
_NOT_TEXT: Any = int | float | bool | list[Any] | dict[str, Any] | None


class Vocabulary:
    def __init__(self, routes: Iterable[Route]) -> None:
        self._names: dict[Route, set[str]] = {route: set() for route in routes}
        self._learned = False
        self._missed = False  # in this batch
        self._misses = 0

    def miss(self) -> None:
        self._missed = True
        self._misses += 1

    def learn(self, messages: int, column_of: Callable[[Route], list[Any]]) -> bool:
        """Learns once misses have cost as much as a new decoder will, and says whether it did."""
        if self._missed:  # even one miss sends the whole batch's times the slow way
            self._missed, self._misses = False, self._misses + messages // 5
        known = sum(map(len, self._names.values()))
        if (self._misses if self._learned else messages) < max(_WORTH_LEARNING, known):
            return False
        self._learned, self._misses = True, 0
        for route, names in list(self._names.items()):
            names.update(filter(str.__instancecheck__, column_of(route)))
            if len(names) > _MOST_NAMES:
                del self._names[route]
        return known != sum(map(len, self._names.values()))

    def types(self) -> dict[Route, Any]:
        literal: Any = Literal
        known = self._names.items()
        return {route: literal[tuple(sorted(names))] | _NOT_TEXT for route, names in known if names}
