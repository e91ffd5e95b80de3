"""What a config's sources read beside the classes."""

from typing import NamedTuple

from prmonitor._config.events import Events
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._events.fields import CLASS_FIELDS


class Carried(NamedTuple):
    """Each is true if it is so for any source."""

    scores: bool  # mapped, or kept from `threshold`, `argmax` or `tensor()`
    mapped_scores: bool
    weights: bool
    attributes: tuple[str, ...]
    examples: bool


def carried(config: Config) -> Carried:
    sources = mappings(config)
    mapped = {field.name for events in sources for field in events.carried()}
    kept = any(e.threshold is not None or "prediction" in vector_fields(e) for e in sources)
    return Carried(
        "score" in mapped or kept,
        "score" in mapped,
        "weight" in mapped,
        tuple(dict.fromkeys(name for events in sources for name in events.attribute_names())),
        any(events.examples for events in sources),
    )


def is_multilabel(config: Config) -> bool:
    return any(events.multilabel for events in mappings(config))


def mappings(config: Config) -> list[Events]:
    return list(config.mappings)


def vector_fields(events: Events) -> list[str]:
    """The fields in which a flat list of numbers is one event's scores, and not a batch."""
    return [
        field
        for field in CLASS_FIELDS
        if field in events.argmax
        or "tensor" in parse_expression(events.fields.get(field, field)).calls
    ]
