"""Sends the alerts straight to Alertmanager, for those with no rule files."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self
from urllib.parse import urlsplit

from msgspec import Meta

from prmonitor._alerts.alert import alert_name
from prmonitor._alerts.incidents import SUMMARY
from prmonitor._alerts.watchdog import summaries
from prmonitor._clock import wall_time
from prmonitor._config.schema import Config, Setting
from prmonitor._config.units import Duration, Section, Text, check_url, origin
from prmonitor._errors import InputError
from prmonitor._events.time import MINUTE, SECOND, epoch_ms, rfc3339
from prmonitor._exports import Family, Point, gauges
from prmonitor._notifiers.context import Context
from prmonitor._pipeline.snapshot import Snapshot

if TYPE_CHECKING:
    import aiohttp

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.5  # seconds


class Alertmanager(Section, frozen=True):
    urls: Annotated[tuple[Text, ...], Meta(min_length=1)]
    token: Text | None = None
    ca_file: Text | None = None
    replica: Text | None = None
    labels: dict[Annotated[str, Meta(pattern="^[a-zA-Z_][a-zA-Z0-9_]*$")], Text] = {}
    resend_every: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        for url in map(check_url, self.urls):
            if url.username and self.token:
                raise ValueError("give a token or credentials in the URL, not both")
        if self.resend_every < SECOND:
            raise ValueError("resend_every must be at least 1s")


ALERTMANAGER: Setting[Alertmanager | None] = Setting("alertmanager", Alertmanager | None, None)

_Labels = tuple[tuple[str, str], ...]


class _Notice(NamedTuple):
    name: str
    severity: str
    annotations: dict[str, str]
    started_at: int


class AlertmanagerNotifier:
    setting: ClassVar[Setting[Any]] = ALERTMANAGER
    families: ClassVar[Mapping[str, Family]] = gauges(
        alertmanager_up="0 if the last delivery to this Alertmanager failed."
    )

    @classmethod
    def configured(cls, config: Config) -> list[Self]:
        """Each is named by its origin, and where two share one, by its place in the list too."""
        if not (settings := ALERTMANAGER.of(config)):
            return []
        origins = list(map(origin, settings.urls))
        names = [f"{o} #{n}" if origins.count(o) > 1 else o for n, o in enumerate(origins, 1)]
        return [cls(url, name, settings) for url, name in zip(settings.urls, names, strict=True)]

    def __init__(self, url: str, name: str, settings: Alertmanager) -> None:
        parts, self._name = urlsplit(url), name
        path = parts.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"
        self._url = parts._replace(path=path).geturl()
        self._settings = settings
        # Alertmanager knows an alert by its labels. With the replica among them, one replica's
        # "resolved" cannot end another's alert.
        self._replica = settings.replica or socket.gethostname()
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise InputError(f"alertmanager.ca_file: {error.strerror}") from None
        self._up, self._clock_ahead = True, 0

    def points(self) -> list[Point]:
        return [Point("alertmanager_up", {"url": self._name}, int(self._up))]

    async def run(self, context: Context) -> None:
        import aiohttp  # slow to import, and every command loads this module for its config

        sent: dict[_Labels, _Notice] = {}  # all that Alertmanager may believe to be firing
        confirmed: dict[_Labels, _Notice] | None = {}
        due = failures = 0
        token = self._settings.token
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=aiohttp.ClientTimeout(10),
        ) as session:
            while True:
                alerts, now = dict(_notices(context.snapshot())), wall_time()
                if (alerts or sent) and (alerts != confirmed or now >= due):
                    sent |= alerts
                    body = [self._payload(*each, each[0] in alerts, now) for each in sent.items()]
                    if await self._send(session, body):
                        sent, confirmed, failures = dict(alerts), alerts, 0
                        due = now + self._settings.resend_every
                    else:
                        confirmed, failures = None, failures + 1
                await asyncio.sleep(_LOOK_EVERY * 2 ** min(failures, 4))

    def _payload(self, labels: _Labels, notice: _Notice, firing: bool, now: int) -> dict[str, Any]:
        # Alertmanager ends an alert by itself at endsAt, so that must outlast a restart.
        lease = max(4 * self._settings.resend_every, 10 * MINUTE)
        # It ignores an end that is in its own future, even by a millisecond.
        past = now - self._clock_ahead - SECOND
        name = {"alertname": notice.name, "severity": notice.severity}
        return {
            "labels": name | self._settings.labels | dict(labels) | {"replica": self._replica},
            "annotations": notice.annotations,
            "startsAt": rfc3339(min(notice.started_at, past - SECOND)),
            "endsAt": rfc3339(now + lease if firing else past),
        }

    async def _send(self, session: "aiohttp.ClientSession", body: list[dict[str, Any]]) -> bool:
        import aiohttp

        try:
            post = session.post(self._url, json=body, ssl=self._tls, allow_redirects=False)
            async with post as response:
                problem = f"status {response.status}" if response.status >= 300 else None
                with suppress(KeyError, ValueError, TypeError):
                    theirs = epoch_ms(parsedate_to_datetime(response.headers["Date"]))
                    self._clock_ahead = max(wall_time() - theirs, 0)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = getattr(error, "strerror", None) or type(error).__name__  # never the URL
        if problem and self._up:
            log.warning("cannot deliver alerts to %s (%s); retrying", self._name, problem)
        self._up = not problem
        return not problem


def _notices(snapshot: Snapshot) -> Iterator[tuple[_Labels, _Notice]]:
    """All that is firing, with its labels. One that leaves this is sent as resolved."""
    config = snapshot.config
    for alert in snapshot.firing:
        if config.model(alert.segment.model).alerts.notify == "alerts":
            name, said = alert_name(alert.rule), alert.annotations
            words = {"summary": summaries().get(alert.rule, ""), "description": said.message}
            words |= {"diagnosis": said.diagnosis} | config.http.links(name, alert.incident)
            yield (*alert.labels().items(),), _Notice(name, alert.severity, words, alert.started_at)
    for incident in snapshot.open_incidents:
        wanted = config.model(incident.model).alerts.notify == "incidents"
        if wanted and incident.severity != "info":
            name = "PrmonitorIncident"
            words = {"summary": SUMMARY, "description": incident.message}
            words |= config.http.links(name, incident.id)
            notice = _Notice(name, incident.severity, words, incident.started_at)
            yield (*incident.labels().items(),), notice
