"""The decoder for one source: its framing and mapping, then the checks that all events share."""

from msgspec.structs import replace

from prmonitor._config.events import Events
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch, fields_read
from prmonitor._decode.framing import Framing
from prmonitor._decode.mapping import Expressions
from prmonitor._decode.messages import Messages, Parsed
from prmonitor._decode.paths import DottedPaths, is_plain


class Decoder:
    def __init__(self, config: Config, events: Events) -> None:
        fields = {name: parse_expression(e) for name, e in fields_read(config, events).items()}
        root, where = (parse_expression(e) if e else None for e in (events.root, events.where))
        self._general = Expressions(fields, root, where, config.limits)
        self._mapping: DottedPaths | Expressions = self._general
        if not root and not where and all(map(is_plain, fields.values())):
            self._mapping = DottedPaths(fields, config.limits, rfc3339=not events.time.format)
        self._framing = Framing(events.registry, config.limits) if events.registry else None
        self._config = config
        tensors = [name for name in ("prediction", "label") if "tensor" in fields[name].calls]
        self._events = replace(events, argmax=(*events.argmax, *tensors))

    def decode(self, messages: Messages, now: int | None = None) -> Decoded:
        """Rows and rejects carry their message's index as their origin. May raise `Unavailable`."""
        messages, unframed = self._framing.unframe(messages) if self._framing else (messages, [])
        # Only JSON text can be read in part. Without framing, messages are all of one kind.
        kinds = set(map(type, messages.values if self._framing else messages.values[:1]))
        table = (self._general if Parsed in kinds else self._mapping).extract(messages)
        table.rejects = self._general.wanted(table.rejects + unframed, messages)
        return build_batch(table, self._config, self._events, now, messages.times)
