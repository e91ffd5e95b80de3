"""Where a mapping must be able to tell an absent field from a zero, which Protobuf may not."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from prmonitor._config.events import Events
from prmonitor._config.expressions import Expression, Route
from prmonitor._config.schema import Config

_Routes = tuple[Route, ...]  # empty where the field is no plain path


class Presence(NamedTuple):
    never_zero: Collection[str] = ()  # fields in which an absent value cannot have meant zero
    apart: Collection[tuple[_Routes, _Routes]] = ()  # each side that may be absent, and the other
    no_class: Collection[str] = ()
    rooted: bool = False  # whether the routes start somewhere inside the message


def presence(config: Config, events: Events, fields: Mapping[str, Expression]) -> Presence:
    unset = (fields[name] for name in ("timestamp", "count", "weight") if name in fields)
    label, prediction = fields["label"].routes, fields["prediction"].routes
    apart = [(label, prediction)] if config.counts_unlabelled else []
    if config.join:
        apart.append((prediction, label))
    dropped = [name for name, alias in events.aliases.items() if alias is None]
    never_zero = {field.routes[0][-1] for field in unset if field.routes}
    return Presence(never_zero, apart, {*events.missing, *dropped}, bool(events.root))
