"""The report on a whole input, as `report` prints it and the Python API returns it."""

from prmonitor._offline.replay import EVERYTHING, Totals, unpaired
from prmonitor._views.report import Json, models_report

PAGE_CONFUSIONS = 10**9  # all, from which the page picks each class's largest


def totals_report(
    totals: Totals,
    rejected: int,
    rejects: list[Json],
    confusions: int | None = None,
    reading: Json | None = None,
) -> Json:
    """`reading` says how the input was read: its `columns`, `notes` and `warnings`."""
    models = models_report(totals.snapshot, EVERYTHING, confusions=confusions)
    return {
        "accepted": totals.accepted,
        "rejected": rejected + totals.refused,
        "unpaired": unpaired(totals.snapshot),
        "models": models,
        "rejects": rejects,
        "columns": {},
        "notes": [],
        "warnings": [],
    } | (reading or {})
