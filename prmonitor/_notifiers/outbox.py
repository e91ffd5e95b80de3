"""What one destination has been told, and so what it has yet to hear.

Nothing is queued. The news is the difference between a snapshot and this record, so it is never
out of date, and an incident that was never seen open is no news.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from prmonitor._alerts.incidents import SEVERITIES, Incident
from prmonitor._pipeline.snapshot import Snapshot

log = logging.getLogger(__name__)


class Told(msgspec.Struct):
    """Of one incident. It holds no sentence, since those name attributes that can be erased."""

    model: str
    level: int = -1  # the place in SEVERITIES that was sent; -1 until a message has arrived
    keys: set[str] = set()  # of the pages that it is part of


class Record(msgspec.Struct):
    incidents: dict[str, Told] = {}  # each that was seen open, until its end is sent
    digest_until: int | None = None  # the end of the last period that needs no digest


class News(NamedTuple):
    what: Literal["opened", "graver", "ended"]
    id: str
    told: Told
    incident: Incident | None  # None if it is no longer kept

    @property
    def level(self) -> int:
        """An end is less urgent than any severity."""
        if self.what == "ended" or not self.incident:
            return -1
        return SEVERITIES.index(self.incident.severity)


class Outbox:
    def __init__(self, path: Path | None) -> None:
        self._path, self.record, self._failing = path, Record(), False
        try:
            if path and path.exists():
                self.record = msgspec.json.decode(path.read_bytes(), type=Record)
        except (OSError, ValueError) as error:
            log.warning("cannot read %s (%s), so open incidents are sent again", path, error)
        self._saved = self._encoded()

    def news(self, snapshot: Snapshot, wanted: Callable[[Incident], bool]) -> list[News]:
        """Notes the open incidents, and returns what is unsent, gravest first."""
        known = self.record.incidents
        kept = {each.id: each for each in snapshot.incidents}
        still_open = {each.id for each in snapshot.open_incidents}
        for incident in kept.values():
            for id_ in (known.keys() & incident.merged_ids) - still_open - {incident.id}:
                part, whole = known.pop(id_), known.setdefault(incident.id, Told(incident.model))
                whole.level, whole.keys = max(whole.level, part.level), whole.keys | part.keys
            if incident.id in still_open and wanted(incident):
                known.setdefault(incident.id, Told(incident.model))
        found = []
        for id_, told in list(known.items()):
            own = kept.get(id_)
            if told.level < 0 and not (own and wanted(own)):
                del known[id_]
            elif id_ not in still_open:
                found.append(News("ended", id_, told, own))
            elif SEVERITIES.index(kept[id_].severity) > told.level:
                found.append(News("opened" if told.level < 0 else "graver", id_, told, own))
        return sorted(found, key=lambda news: (-news.level, news.told.model, news.id))

    def sent(self, news: list[News], key: str = "") -> None:
        for each in news:
            if each.what == "ended":
                del self.record.incidents[each.id]
            else:
                each.told.level = each.level
                each.told.keys |= {key} if key else set()

    def page_to_resolve(self, ends: list[News]) -> tuple[News, str] | None:
        """A page ends with the last of its incidents. Ends that leave none to resolve are done."""
        ended = {each.id for each in ends}
        others = (told for id_, told in self.record.incidents.items() if id_ not in ended)
        held = {key for told in others for key in told.keys}
        for each in ends:
            if keys := each.told.keys - held:
                return each, min(keys)
            self.sent([each])
        return None

    def resolved(self, key: str) -> None:
        for told in self.record.incidents.values():
            told.keys.discard(key)

    @property
    def unsaved(self) -> bool:
        return bool(self._path) and self._encoded() != self._saved

    def save(self) -> None:
        """Blocks. On a full disk, messages go on and the record stays in memory."""
        if not (self._path and self.unsaved):
            return
        draft, content = self._path.with_name(f"{self._path.name}.new"), self._encoded()
        try:
            draft.touch(0o600)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._path)
        except OSError as error:
            if not self._failing:
                log.error(
                    "cannot save %s (%s); a restart may repeat messages", draft, error.strerror
                )
            self._failing = True
        else:
            self._saved, self._failing = content, False

    def _encoded(self) -> bytes:
        return msgspec.json.encode(self.record, order="deterministic")
