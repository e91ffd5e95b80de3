"""The decoder for one source: its mapping, then the checks that all events share."""

from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.messages import Messages
from prmonitor._decode.paths import DottedPaths


class Decoder:
    def __init__(self, config: Config, events: Events) -> None:
        unused = () if config.join or config.dedupe else ("id", "deleted")
        names = [name for name in events.field_names() if name not in unused]
        paths = {name: events.fields.get(name, name) for name in names}
        self._mapping = DottedPaths(paths, config.limits)
        self._config = config
        self._events = events

    def decode(self, messages: Messages, now: int | None = None) -> Decoded:
        """Rows and rejects carry their message's index as their origin."""
        table = self._mapping.extract(messages)
        return build_batch(table, self._config, self._events, now, messages.times)
