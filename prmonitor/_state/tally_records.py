"""A tally as it is stored: by the name of each measure, what that stores."""

from typing import Any

from prmonitor._measures.tally import MEASURES, Tally


def stored(part: Any) -> Any:
    if isinstance(part, Tally):
        return {kind.name: measure.stored() for kind, measure in part.items()}
    return part


def restored_tally(record: dict[str, dict[str, Any]]) -> Tally:
    return Tally(
        {kind: kind.restored(record[kind.name]) for kind in MEASURES if kind.name in record}
    )
