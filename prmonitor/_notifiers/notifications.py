"""Tells chats, mailboxes, on-call services and webhooks of incidents, and sends them digests."""

import asyncio
import hashlib
import logging
import math
import socket
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta

from prmonitor._alerts.incidents import SEVERITIES, Incident
from prmonitor._clock import wall_time
from prmonitor._config.schema import Config, Setting
from prmonitor._config.units import Section, Text
from prmonitor._errors import InputError
from prmonitor._events.time import MINUTE
from prmonitor._exports import Family, Point, counters, gauges
from prmonitor._notifiers import wording
from prmonitor._notifiers.context import Context
from prmonitor._notifiers.delivery import Message, Service
from prmonitor._notifiers.digest import Every, digest_lines, digest_title, last_period
from prmonitor._notifiers.outbox import News, Outbox
from prmonitor._threads import in_thread

log = logging.getLogger(__name__)

# Times are in seconds.
_LOOK_EVERY = 1  # which is also as often as Slack takes a message
_QUIET, _LONGEST_WAIT = 2, 20  # news is gathered until no more has come for so long
_STORM = 4  # so much news at once becomes a summary
_BUSY, _BUSY_WITHIN, _BUSY_PAUSE = 10, 600, 60  # after so many messages, one summary a minute
_LONGEST_RETRY, _DIGEST_RETRY, _FINISH_WITHIN = 60, 600, 5


class Destination(Section, frozen=True):
    short = "url"

    url: Text
    models: Annotated[tuple[Text, ...], Meta(min_length=1)] = ("*",)
    min_severity: Literal["info", "warning", "critical"] = "warning"
    digest: Every | None = None
    send_resolved: bool = True
    only_on: Text | None = None  # the host name of the one replica that sends

    def check(self, config: Config) -> None:
        if self.digest and not config.history:
            raise ValueError("a digest is made from the history, which is turned off")

    def takes_model(self, name: str) -> bool:
        """A source's incident has no model, and concerns them all."""
        return not name or any(name == each or fnmatchcase(name, each) for each in self.models)

    def takes(self, incident: Incident) -> bool:
        grave = SEVERITIES.index(incident.severity) >= SEVERITIES.index(self.min_severity)
        return grave and self.takes_model(incident.model)


class _FromFlag(Destination, frozen=True):
    """One that `--notify` gave."""


NOTIFICATIONS: Setting[tuple[Destination, ...]] = Setting(
    "notifications", tuple[Destination, ...], ()
)


def with_destinations(config: Config, urls: Iterable[str]) -> Config:
    """Adds those of `--notify` that the config lacks."""
    own = NOTIFICATIONS.of(config)
    new = (url for url in dict.fromkeys(urls) if all(url != each.url for each in own))
    return NOTIFICATIONS.replaced(config, (*own, *map(_FromFlag, new)))


class AppriseNotifier:
    setting: ClassVar[Setting[Any]] = NOTIFICATIONS
    families: ClassVar[Mapping[str, Family]] = gauges(
        notification_up="0 if the last message to this destination failed."
    ) | counters(
        notifications_sent_total="Messages that the destination has taken.",
        notification_failures_total="Attempts to send a message that failed.",
    )

    @classmethod
    def configured(cls, config: Config) -> list[Self]:
        destinations = NOTIFICATIONS.of(config)
        urls = [each.url for each in destinations]
        return [cls(each, at, urls[:at].count(each.url)) for at, each in enumerate(destinations)]

    def __init__(self, settings: Destination, at: int, repeat: int) -> None:
        """It has that place in the list, after `repeat` others with its URL."""
        place = "--notify" if isinstance(settings, _FromFlag) else f"notifications[{at}]"
        url = settings.url.strip()  # a secret from a file often ends in a newline
        self._settings, self._service = settings, Service(url, place)
        if settings.digest and (self._service.pages or not self._service.hears_ends):
            raise InputError(f"{place}: a digest would page someone; send it to a chat or by email")
        self.name = f"{self._service.name} #{at + 1}"
        fingerprint = hashlib.sha256(repr((url, repeat)).encode()).hexdigest()[:16]
        self._file_name, self._outbox = f"prmonitor.db-sent-{fingerprint}", Outbox(None)
        self._sent = self._failures = self._failures_in_a_row = 0
        self._retry_at = self._digest_at = self._first_news_at = self._last_news_at = -math.inf
        self._waiting: set[tuple[str, str]] = set()
        self._recent = deque([-math.inf] * _BUSY, _BUSY)  # when the last messages were sent

    def points(self) -> list[Point]:
        labels = {"destination": self.name}
        return [
            Point("notification_up", labels, int(not self._failures_in_a_row)),
            Point("notifications_sent_total", labels, self._sent),
            Point("notification_failures_total", labels, self._failures),
        ]

    def test(self) -> str | None:
        """Sends a test message, and returns why it failed, or None. A page is resolved at once."""
        lines = ["Incidents will be sent here."]
        message = Message("A test from prmonitor", lines, key=f"test-{wall_time()}")
        if not self._service.pages:
            return self._service.send(message)
        problem = self._service.send(message._replace(kind="warning"))
        return problem or self._service.send(message._replace(kind="success"))

    async def run(self, context: Context) -> None:
        if self._settings.only_on not in (None, host := socket.gethostname()):
            log.info("%s is left to %s; this is %s", self.name, self._settings.only_on, host)
            await asyncio.Event().wait()
        log.info("sending incidents to %s, with links to %s", self.name, context.url)
        self.open(context)
        while True:
            await self.step(context, wall_time(), time.monotonic())
            await asyncio.sleep(_LOOK_EVERY)

    def open(self, context: Context) -> None:
        self._outbox = Outbox(context.folder and context.folder / self._file_name)

    async def step(self, context: Context, now: int, steady: float) -> None:
        """Sends one message at most. `steady` is in seconds, on a clock that is never set back."""
        if (snapshot := context.snapshot()).backlog:
            return
        outbox = self._outbox
        news = outbox.news(snapshot, self._settings.takes)
        ends, page = [each for each in news if each.what == "ended"], None
        if not (self._settings.send_resolved and self._service.hears_ends):
            outbox.sent(ends)
            news = news[: len(news) - len(ends)]
        elif self._service.pages:
            page = outbox.page_to_resolve(ends)
            news = news[: len(news) - len(ends)]
        due, period = self._due(news, steady), self._period_due(now)
        if outbox.unsaved:
            await _finishing(outbox.save)
        if steady < self._retry_at:
            return
        if due:
            message = wording.message(due, context.url)
            key = message.key if self._service.pages else ""
            if await self._send(message, partial(outbox.sent, due, key), steady):
                self._recent.append(steady)
        elif page:
            message = wording.message([page[0]], context.url)._replace(kind="success", key=page[1])
            await self._send(message, partial(outbox.resolved, page[1]), steady)
        elif period and steady >= self._digest_at:
            await self._send_digest(context, *period, steady)

    def _due(self, news: list[News], steady: float) -> list[News]:
        """What the next message tells of, if it is time for one."""
        waiting: set[tuple[str, str]] = {(each.id, each.what) for each in news}
        if waiting - self._waiting:
            self._last_news_at = steady
        if not waiting & self._waiting:
            self._first_news_at = steady
        self._waiting = waiting
        if steady < min(self._last_news_at + _QUIET, self._first_news_at + _LONGEST_WAIT):
            return []
        if steady < self._recent[0] + _BUSY_WITHIN:
            return news if steady >= self._recent[-1] + _BUSY_PAUSE else []
        return news if len(news) >= _STORM else news[:1]

    def _period_due(self, now: int) -> tuple[Every, int, int] | None:
        """The first digest is of the period in which it was turned on."""
        every, record = self._settings.digest, self._outbox.record
        if not every:
            record.digest_until = None
            return None
        start, end = last_period(every, now - MINUTE)  # its last events may be on their way
        if record.digest_until is None:
            record.digest_until = end
        return (every, start, end) if end > record.digest_until else None

    async def _send_digest(
        self, context: Context, every: Every, start: int, end: int, steady: float
    ) -> None:
        def done() -> None:
            self._outbox.record.digest_until = end

        try:
            period = await context.period(start, end)
            before = await context.period(start - (end - start), start)
            incidents = list(filter(self._settings.takes, period.incidents))
            wanted = self._settings.takes_model
            lines = await asyncio.to_thread(digest_lines, period, before, wanted, incidents)
        except Exception:  # incidents must still be sent
            log.exception("cannot make the digest for %s; trying again later", self.name)
            self._digest_at = steady + _DIGEST_RETRY
            return
        message = Message(digest_title(every, start, end), lines, f"{context.url}/")
        await self._send(message, done, steady)

    async def _send(self, message: Message, done: Callable[[], None], steady: float) -> bool:
        def deliver() -> None:
            if problem := self._service.send(message):
                if not self._failures_in_a_row:
                    log.warning("cannot notify %s (%s); retrying", self.name, problem)
                self._failures += 1
                self._failures_in_a_row += 1
                self._retry_at = steady + min(2**self._failures_in_a_row, _LONGEST_RETRY)
                return
            done()
            self._outbox.save()
            self._sent, self._failures_in_a_row = self._sent + 1, 0
            log.info("notified %s: %s", self.name, message.title)

        await _finishing(deliver)
        return not self._failures_in_a_row


async def _finishing(work: Callable[[], None]) -> None:
    """When the daemon stops, a message that is on its way gets time to arrive and be recorded."""
    working = in_thread(work)
    try:
        await asyncio.shield(working)
    except asyncio.CancelledError:
        await asyncio.wait([working], timeout=_FINISH_WITHIN)
        raise
