"""A config file as a checked `Config`."""

import difflib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
import yaml
from msgspec import inspect

from prmonitor._config.events import Events
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Alerts, Config, Setting, sections
from prmonitor._config.units import Section, WindowSpec
from prmonitor._errors import InputError
from prmonitor._events.fields import FIELDS

_SWITCHES = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(
    ("false", "no", "off"), False
)
_PRESETS = Path(__file__).with_name("presets")
_WORDS = {"`object`": "a mapping", "`object | null`": "a mapping", "`array`": "a list"}
_WORDS |= {"`str`": "text", "`int`": "a whole number", "`float`": "a number", "`null`": "nothing"}


_Settings = Mapping[type, Sequence[Setting[Any]]]


def parse(text: str | bytes, settings: _Settings, flags: dict[str, Any]) -> Config:
    """`settings` are the declared keys of each extensible section. `flags` override the text."""
    document = _tidy(read_yaml(text) or {}, _type_info(Config), "", settings)
    if isinstance(document, dict):
        own_join = {"join": document["join"]} if document.get("join") else {}
        document = _inherit(_overlay(document, flags | own_join), flags.get("events", {}))
    config: Config = _convert(document, Config, "", settings)
    check_config(config)
    if config.extras.judge and not config.join:
        check_config(config := msgspec.structs.replace(config, unlabelled="keep"))
    return config


def check_config(config: Config) -> None:
    """Raises unless each section fits the rest."""
    for path, section in sections(config):
        try:
            section.check(config)
        except ValueError as error:
            raise InputError(f"{path[:-1]}: {error}") from None
        if isinstance(section, Events):
            _check_mapping(section, config, path)


def _convert(value: Any, kind: Any, path: str, settings: _Settings) -> Any:
    """Declared keys are converted one by one, since no class lists them."""
    if isinstance(value, dict) and kind in (Config, Alerts):
        inner = {s.key: s.shape for s in settings.get(kind, ()) if s.key in value}
        own = {key: item for key, item in value.items() if key not in inner}
        if kind is Config:
            own["events"] = _convert(own["events"], Events, "events.", settings)
            own["alerts"] = _convert(own.get("alerts", {}), Alerts, "alerts.", settings)
            models = own.get("models")
            for name, model in models.items() if isinstance(models, dict) else ():
                if isinstance(model, dict) and "alerts" in model:
                    place = f"models.{name}.alerts."
                    model["alerts"] = _convert(model["alerts"], Alerts, place, settings)
        declared = {k: _convert(value[k], inner[k], f"{path}{k}.", settings) for k in inner}
        value = own | {"declared": declared}
    try:
        return msgspec.convert(value, kind, strict=False, dec_hook=_parse_unit)
    except ValueError as error:
        problem, _, place = str(error).partition(" - at `$")
        problem = re.sub("`[^`]+`", lambda match: _WORDS.get(match[0], match[0]), problem)
        place = (path[:-1] + place.rstrip("`")).lstrip(".")
        raise InputError(f"{place}: {problem}" if place else problem) from None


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


class _Mapping(dict[str, Any]):
    """The keys of a topic or a table, which are yet to be laid over `events`."""


def _tidy(value: Any, shape: inspect.Type, path: str, settings: _Settings) -> Any:
    """Spells out the short forms, and refuses unknown keys."""
    tidy = partial(_tidy, settings=settings)
    switch = _SWITCHES.get(value.lower()) if isinstance(value, str) else None
    match shape:
        case inspect.UnionType(types=(inspect.StructType() as section, inspect.NoneType())):
            return None if switch is False else tidy({} if switch else value, section, path)
        case inspect.UnionType(types=options) if isinstance(value, dict):
            structs = [option for option in options if isinstance(option, inspect.StructType)]
            return tidy(value, structs[0], path) if structs else value
        case inspect.BoolType() if switch is not None:
            return switch
        case inspect.StructType(cls=kind) if issubclass(kind, Section):
            if isinstance(value, str) and kind.short:
                value = {kind.short: value}
            if value is None or isinstance(value, dict):
                return _tidy_section(value or {}, kind, path, settings)
        case inspect.DictType(value_type=item_shape) if isinstance(value, dict):
            return {key: tidy(item, item_shape, f"{path}{key}.") for key, item in value.items()}
        case inspect.VarTupleType(item_type=item_shape):
            items = value if isinstance(value, list) else [value]
            return [tidy(item, item_shape, path) for item in items]
    return value


def _tidy_section(
    given: dict[str, Any], kind: type[Section], path: str, settings: _Settings
) -> dict[str, Any]:
    shapes = section_keys(kind, settings)
    if {"password", "token", "url"} & shapes.keys() and any(
        item is None and key not in shapes for key, item in given.items()
    ):  # such a key may be the tail of a secret that has a comma in it
        raise InputError(f"{path[:-1]} has an unknown key with no value; quote its secrets")
    _refuse_unknown(given, shapes, path)
    layered = kind.__module__ == Events.__module__ or issubclass(kind, Events)  # null undoes a key
    given = kind.implied | {k: item for k, item in given.items() if item is not None or layered}
    tidied = {
        key: None if item is None else _tidy(item, shapes[key], f"{path}{key}.", settings)
        for key, item in given.items()
    }
    return _Mapping(tidied) if Events in kind.__bases__ else tidied


def section_keys(kind: type[Section], settings: _Settings) -> dict[str, inspect.Type]:
    """Each key that a section takes, with the shape of its value."""
    own = {f.encode_name: f.type for f in _type_info(kind).fields if f.name != "declared"}
    return own | {setting.key: _type_info(setting.shape) for setting in settings.get(kind, ())}


@cache
def _type_info(kind: Any) -> Any:
    return inspect.type_info(kind)


def _refuse_unknown(keys: Collection[str], known: Collection[str], path: str) -> None:
    for key in keys:
        if key not in known:
            [nearest] = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
            raise InputError(f"unknown key {path}{key}; did you mean {path}{nearest}?")


def _inherit(document: Any, flags: dict[str, Any]) -> Any:
    """Lays each topic and table over `events`, and each model over the shared sections."""
    events = document.get("events", {})

    def laid(value: Any) -> Any:
        if isinstance(value, _Mapping):
            return _mapping(events, _overlay(value, flags))
        if isinstance(value, dict):
            return {key: laid(item) for key, item in value.items()}
        return list(map(laid, value)) if isinstance(value, list) else value

    document = laid(document) | {"events": _mapping({}, events)}
    if isinstance(models := document.get("models"), dict):
        shared = {key: document[key] for key in ("classes", "alerts") if key in document}
        document["models"] = {name: _overlay(shared, model) for name, model in models.items()}
        for name, model in document["models"].items():
            if isinstance(model, dict) and "join" in model:
                model["join"] = _own_join(document.setdefault("join", {}), model["join"], name)
    return document


def _own_join(shared: Any, own: Any, model: str) -> Any:
    if shared is None or own is None:
        raise InputError(f"models.{model}.join: the join is on for all models, or for none")
    if not isinstance(shared, dict) or not isinstance(own, dict):
        return own
    if "idle_after" in own:
        raise InputError(f"models.{model}.join: idle_after is shared, so set it under `join`")
    endings = {"default_label", "assume_correct"}  # either of a model's replaces both
    replaced = endings if endings & own.keys() else set()
    return {key: value for key, value in shared.items() if key not in replaced} | own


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
    return read_yaml((_PRESETS / f"{name}.yaml").read_bytes())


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


_MOST_VALUES = 500_000
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, so that the classes `007`, `no` and `1.10` stay themselves."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def read_yaml(text: str | bytes) -> Any:
    """The document, with each `${NAME}` replaced from the environment."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _refuse_huge(root)
        return _expand(loader.construct_document(root))
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = re.sub("(alias|anchor|handle) '.*", r"\1; quote the value", error.problem or "")
        raise InputError(f"{line}not valid YAML: {problem}") from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"not UTF-8 text ({error.reason}); save it as UTF-8") from None
    except RecursionError:
        raise InputError("nested too deeply") from None


def _refuse_huge(root: yaml.Node) -> None:
    """Aliases can make a few lines stand for billions of values."""
    waiting, seen = [root], 0
    while waiting:
        node = waiting.pop()
        if node.tag.rpartition(":")[2] not in ("str", "seq", "map", "null", "merge"):
            raise InputError(f"line {node.start_mark.line + 1}: YAML tags are not supported")
        if not isinstance(node, yaml.ScalarNode):
            pairs = isinstance(node, yaml.MappingNode)
            waiting += [part for pair in node.value for part in pair] if pairs else node.value
            seen += len(node.value)
        if seen > _MOST_VALUES:
            raise InputError(f"holds more than {_MOST_VALUES:,} values")


def _expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {"null" if key is None else key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"\$(\$?)\{(\w+)\}", _variable, value)
    return value


def _variable(match: re.Match[str]) -> str:
    escaped, name = match.groups()
    if escaped:
        return match[0][1:]
    if name not in os.environ:
        raise InputError(f"the environment variable {name} is not set")
    return os.environ[name]
