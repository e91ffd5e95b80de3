"""Which sources have more to read, and from what time."""

from collections.abc import Iterable

from prmonitor._events.time import NEVER
from prmonitor._join.matcher import ALL_READ
from prmonitor._sources.source import Delivery


class Backlogs:
    """Until a source has said otherwise, it may have anything."""

    def __init__(self, sources: Iterable[str]) -> None:
        self.behind = set(sources)  # by so much that alerts are held
        self._unread = dict.fromkeys(self.behind, NEVER)

    def note(self, source: str, delivery: Delivery) -> bool:
        """Says whether that changes who is `behind`."""
        if not (delivery.backlog or delivery.unfinished):
            self._unread.pop(source, None)
        elif len(delivery.batch):  # its oldest, since times are only roughly in order
            self._unread[source] = int(delivery.batch.time.min())
        else:
            self._unread.setdefault(source, NEVER)
        if changed := delivery.backlog != (source in self.behind):
            self.behind ^= {source}
        return changed

    def unread(self, besides: str | None) -> int:
        """A source never holds back its own rows, so alone it replays as it first ran."""
        return min((t for name, t in self._unread.items() if name != besides), default=ALL_READ)
