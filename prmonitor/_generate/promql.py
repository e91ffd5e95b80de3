"""Pieces of PromQL in which users' names stay text."""

import json
import re
from collections.abc import Iterable

from prmonitor._config.events import label_name
from prmonitor._config.schema import Config


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # PromQL has no surrogate pairs


def any_of(names: Iterable[str]) -> str:
    """A quoted pattern that matches just those names."""
    # PromQL takes U+FFFD for broken UTF-8, and a rule's own escape of it is undone before it runs.
    return quoted("|".join(map(re.escape, sorted(names))).replace("\ufffd", r"\x{fffd}"))


def selector(name: str, *matchers: str) -> str:
    """Empty matchers are left out."""
    inside = ", ".join(filter(None, matchers))
    return f"{name}{{{inside}}}" if inside else name


def group_labels(config: Config) -> list[str]:
    """The labels that `group_by` adds, on any topic."""
    return sorted({label_name(field) for events in config.mappings for field in events.group_by})
