"""Loads the whole config: the shared sections, and those that each part declares for itself."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from prmonitor._alerts.rules import RULES
from prmonitor._alerts.watchdog import INPUT, NO_DATA
from prmonitor._config.load import parse
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._errors import InputError
from prmonitor._notifiers import NOTIFIERS
from prmonitor._sources import SOURCES


def settings() -> dict[type, list[Setting[Any]]]:
    """The declared keys, by the section that they go in."""
    return {
        Config: [kind.setting for kind in SOURCES] + [kind.setting for kind in NOTIFIERS],
        Alerts: [*(rule.setting for rule in RULES), NO_DATA, INPUT],
    }


def parse_config(text: str | bytes, flags: dict[str, Any] | None = None) -> Config:
    """`flags` are sections that override those in the text, except for its own `join`."""
    return parse(text, settings(), flags or {})


def load_config(
    path: str | Path | Mapping[str, Any] | None, flags: dict[str, Any] | None = None
) -> Config:
    """From a file, from a dict of the same shape, or with None from the defaults."""
    if path is None or isinstance(path, Mapping):
        return parse_config(json.dumps(dict(path or {}), ensure_ascii=False, default=str), flags)
    try:
        return parse_config(Path(path).read_bytes(), flags)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
