"""What a rule remembers, by name."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np

from prmonitor._events.columns import Floats, Ints


class State:
    """A subclass declares its fields, whose names are part of the state file's format.

    One with no default is an array over streams, of the shape (2, slots), and 0 for a new slot.
    One with a default is a plain value or an array, which is replaced and never changed.
    """

    __slots__ = ("__dict__", "_slots")
    layers: ClassVar[dict[str, int]] = {}  # arrays that hold several numbers for each stream

    _arrays: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._arrays += tuple(n for n in inspect.get_annotations(cls) if not hasattr(cls, n))

    def __init__(self, **fields: Any) -> None:
        vars(self).update(fields)
        self._slots = -1

    def fit(self, slots: int) -> Self:
        for name in self._arrays if self._slots != slots else ():
            held = vars(self).get(name)
            if held is None or held.shape[-1] < slots:
                layers = (self.layers[name],) if name in self.layers else ()
                vars(self)[name] = wider = np.zeros((*layers, 2, slots))
                if held is not None:
                    wider[..., : held.shape[-1]] = held
        self._slots = slots
        return self

    def arrays(self) -> dict[str, Floats]:
        return {name: vars(self)[name] for name in self._arrays if name in vars(self)}

    def forget(self, slots: Ints) -> None:
        for array in self.arrays().values():
            array[..., slots[slots < array.shape[-1]]] = 0

    def copy(self) -> Self:
        return type(self)(**vars(self) | {n: array.copy() for n, array in self.arrays().items()})
