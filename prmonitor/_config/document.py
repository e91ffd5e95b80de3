"""YAML text as plain mappings, lists and strings."""

import os
import re
from typing import Any

import yaml

from prmonitor._errors import InputError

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


def parse_document(text: str | bytes) -> Any:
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
