"""Per-class precision and recall of classifiers in production."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from prmonitor._errors import InputError

if TYPE_CHECKING:
    from prmonitor._api import ClassReport, Report, Result, backtest, evaluate, queue, report
    from prmonitor._client import Client

__all__ = [
    "ClassReport",
    "Client",
    "InputError",
    "Report",
    "Result",
    "backtest",
    "evaluate",
    "queue",
    "report",
]


def __getattr__(name: str) -> Any:
    """On first use, so that a service which only sends events loads neither numpy nor Kafka."""
    if name not in __all__:
        raise AttributeError(f"module 'prmonitor' has no attribute {name!r}")
    return getattr(import_module("._client" if name == "Client" else "._api", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
