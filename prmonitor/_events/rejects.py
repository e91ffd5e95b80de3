"""What is not counted, and why."""

from typing import NamedTuple


class Reject(NamedTuple):
    """A message, or one event in it, that was not counted."""

    origin: int
    reason: str
    detail: str


REASONS = (
    "malformed",
    "too_large",
    "too_deep",
    "no_prediction",
    "no_label",
    "no_id",
    "bad_field",
    "bad_timestamp",
    "bad_count",
    "unequal_lengths",
    "name_too_long",
    "future",
    "limit",
    "internal",
)
