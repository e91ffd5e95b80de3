"""Per-class precision and recall of classifiers in production."""

from prmonitor._api import ClassReport, Report, report
from prmonitor._errors import InputError

__all__ = ["ClassReport", "InputError", "Report", "report"]
