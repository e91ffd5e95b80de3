"""A config file as a checked `Config`."""

import difflib
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from prmonitor._config.document import parse_document
from prmonitor._config.events import Events
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._config.units import Address, WindowSpec
from prmonitor._errors import InputError
from prmonitor._events.fields import FIELDS

_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(
    ("false", "no", "off"), False
)
_PRESETS = Path(__file__).with_name("presets")
_SHAPE = inspect.type_info(Config)
_WORDS = {"`object`": "a mapping", "`object | null`": "a mapping", "`array`": "a list"}
_WORDS |= {"`str`": "text", "`int`": "a whole number", "`float`": "a number", "`null`": "nothing"}


def load_config(
    path: str | Path | Mapping[str, Any] | None, flags: dict[str, Any] | None = None
) -> Config:
    """`flags` are sections of a config, which lie over the file's, bar its own `join`."""
    if path is None:
        return parse_config("", flags) if flags else Config()
    if isinstance(path, Mapping):  # the config itself, from Python
        return parse_config(json.dumps(dict(path), ensure_ascii=False, default=str), flags)
    try:
        return parse_config(Path(path).read_bytes(), flags)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_config(text: str | bytes, flags: dict[str, Any] | None = None) -> Config:
    document = _tidy(parse_document(text) or {}, _SHAPE, "")
    if flags and isinstance(document, dict):
        own_join = {"join": document["join"]} if document.get("join") else {}
        document = _overlay(document, flags | own_join)
        if isinstance(kafka := document.get("kafka"), dict) and "topics" in kafka:
            kafka["topics"] = [_overlay(t, flags.get("events", {})) or t for t in kafka["topics"]]
    try:
        config = msgspec.convert(_inherit(document), Config, strict=False, dec_hook=_parse_unit)
        Address.parse(config.http.listen)
    except ValueError as error:
        problem, _, path = str(error).partition(" - at `$.")
        problem = re.sub("`[^`]+`", lambda match: _WORDS.get(match[0], match[0]), problem)
        raise InputError(f"{path.rstrip('`')}: {problem}" if path else problem) from None
    _check_mapping(config.events, config, "events.")
    for index, topic in enumerate(config.kafka.topics if config.kafka else ()):
        _check_mapping(topic, config, f"kafka.topics[{index}].")
    for index, source in enumerate(config.sql):
        _check_mapping(source, config, f"sql[{index}].")
    return config


def _check_mapping(events: Events, config: Config, path: str) -> None:
    known = (*(field.name for field in FIELDS), *events.group_by, *events.attributes)
    _refuse_unknown(events.fields, (*known, "class_names"), "fields.")
    texts = {f"fields.{name}": text for name, text in events.expressions().items()}
    for key, text in (texts | {"root": events.root, "where": events.where}).items():
        try:
            if text:
                parse_expression(text)
        except InputError as error:
            raise InputError(f"{path}{key}: {error}") from None
    if "deleted" in events.fields and not config.join:
        cause = f"preset {events.preset}" if events.preset else "fields.deleted"
        raise InputError(f"{path}{cause}: only `join` can correct or retract a label; add it")


def _parse_unit(kind: Any, value: Any) -> Any:
    if not isinstance(value, str):
        raise ValueError("expected a single value")
    return WindowSpec(value) if kind is WindowSpec else kind.parse(value)


def _tidy(value: Any, shape: inspect.Type, path: str) -> Any:
    """Spells out the short forms, and refuses unknown keys."""
    switch = _SWITCHES.get(value.lower()) if isinstance(value, str) else None
    match shape:
        case inspect.UnionType(types=(inspect.StructType() as section, inspect.NoneType())):
            return None if switch is False else _tidy({} if switch else value, section, path)
        case inspect.UnionType(types=options) if isinstance(value, dict):
            sections = [option for option in options if isinstance(option, inspect.StructType)]
            return _tidy(value, sections[0], path) if sections else value
        case inspect.BoolType() if switch is not None:
            return switch
        case inspect.StructType(fields=fields) if isinstance(value, dict):
            shapes = {field.encode_name: field.type for field in fields}
            if {"password", "token", "url"} & shapes.keys() and any(
                item is None and key not in shapes for key, item in value.items()
            ):  # such a key may be the tail of a secret that has a comma in it
                raise InputError(f"{path[:-1]} has an unknown key with no value; quote its secrets")
            _refuse_unknown(value, shapes, path)
            layered = path.startswith(("events.", "kafka.topics.", "sql."))  # null undoes a key
            return {
                key: None if item is None else _tidy(item, shapes[key], f"{path}{key}.")
                for key, item in value.items()
                if item is not None or layered
            }
        case inspect.StructType() if isinstance(value, str) and path == "kafka.topics.":
            return {"name": value}
        case inspect.StructType() if isinstance(value, str) and path.endswith("alerts.floor."):
            return {"value": value}
        case inspect.StructType() if value is None:
            return {}
        case inspect.DictType(value_type=kind) if isinstance(value, dict):
            return {key: _tidy(item, kind, f"{path}{key}.") for key, item in value.items()}
        case inspect.VarTupleType(item_type=kind):
            items = value if isinstance(value, list) else [value]
            return [_tidy(item, kind, path) for item in items]
    return value


def _refuse_unknown(keys: Collection[str], known: Collection[str], path: str) -> None:
    for key in keys:
        if key not in known:
            [nearest] = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            raise InputError(f"unknown key {path}{key}; did you mean {path}{nearest}?")


def _inherit(document: Any) -> Any:
    """Lays each topic and table over `events`, and each model over `classes` and `alerts`."""
    if not isinstance(document, dict):
        return document
    kafka, models = document.get("kafka"), document.get("models")
    events = document.get("events", {})
    document["events"] = _mapping({}, events)
    if isinstance(kafka, dict):
        topics = kafka.get("topics", [{"name": "predictions"}])
        kafka["topics"] = [_mapping(events, topic) for topic in topics]
    if isinstance(document.get("sql"), list):
        document["sql"] = [_mapping(events, source) for source in document["sql"]]
    if isinstance(models, dict):
        shared = {key: document[key] for key in ("classes", "alerts") if key in document}
        document["models"] = {name: _overlay(shared, model) for name, model in models.items()}
    # Shared sections go first, so that a fault in one is reported where it was written.
    return dict(sorted(document.items(), key=lambda item: item[0] in ("kafka", "sql", "models")))


def _mapping(shared: Any, own: Any) -> Any:
    """A preset lies just under the section that names it, and a topic has at most one."""
    if not isinstance(shared, dict) or not isinstance(own, dict):
        return own
    if "preset" in own:
        below = _overlay(shared, _preset(own["preset"]))
    else:
        below = _overlay(_preset(shared.get("preset")), shared)
    events = _without_nulls(_overlay(below, own))
    fields = events.get("fields")
    if "threshold" in events and isinstance(fields, dict) and "score" in fields:  # noqa: SIM102
        if "score" not in events.get("group_by", ()):
            fields.setdefault("prediction", fields["score"])
    return events


def presets() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.yaml"))


def _preset(name: Any) -> Any:
    if not isinstance(name, str):
        return {}
    if name not in (known := presets()):
        raise InputError(f"unknown preset {name!r}; there are {', '.join(known)}")
    return parse_document((_PRESETS / f"{name}.yaml").read_bytes())


def _without_nulls(section: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if key != "aliases" and isinstance(value, dict) else value
        for key, value in section.items()
        if value is not None
    }


def _overlay(base: Any, top: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(top, dict):
        return top
    return base | {key: _overlay(base.get(key), value) for key, value in top.items()}
