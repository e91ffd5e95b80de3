"""Sends the published alerts straight to one Alertmanager, for those with no rule files."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from prmonitor._clock import wall_time
from prmonitor._config.schema import Alertmanager
from prmonitor._daemon.notices import Labels, Notice
from prmonitor._errors import InputError
from prmonitor._events.time import MINUTE, SECOND, epoch_ms, rfc3339

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.5  # seconds


class AlertmanagerClient:
    def __init__(self, url: str, settings: Alertmanager, up: dict[str, bool]) -> None:
        parts = urlsplit(url)
        self._name = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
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
        self._up, self._clock_ahead = up, 0
        up[self._name] = True

    async def run(self, firing: Callable[[], dict[Labels, Notice]]) -> None:
        sent: dict[Labels, Notice] = {}  # all that Alertmanager may believe to be firing
        confirmed: dict[Labels, Notice] | None = {}
        due = failures = 0
        token = self._settings.token
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=aiohttp.ClientTimeout(10),
        ) as session:
            while True:
                alerts, now = firing(), wall_time()
                if (alerts or sent) and (alerts != confirmed or now >= due):
                    sent |= alerts
                    body = [self._payload(*each, each[0] in alerts, now) for each in sent.items()]
                    if await self._send(session, body):
                        sent, confirmed, failures = dict(alerts), alerts, 0
                        due = now + self._settings.resend_every
                    else:
                        confirmed, failures = None, failures + 1
                await asyncio.sleep(_LOOK_EVERY * 2 ** min(failures, 4))

    def _payload(self, labels: Labels, notice: Notice, firing: bool, now: int) -> dict[str, Any]:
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

    async def _send(self, session: aiohttp.ClientSession, body: list[dict[str, Any]]) -> bool:
        try:
            post = session.post(self._url, json=body, ssl=self._tls, allow_redirects=False)
            async with post as response:
                problem = f"status {response.status}" if response.status >= 300 else None
                with suppress(KeyError, ValueError, TypeError):
                    theirs = epoch_ms(parsedate_to_datetime(response.headers["Date"]))
                    self._clock_ahead = max(wall_time() - theirs, 0)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = getattr(error, "strerror", None) or type(error).__name__  # never the URL
        if problem and self._up[self._name]:
            log.warning("cannot deliver alerts to %s (%s); retrying", self._name, problem)
        self._up[self._name] = not problem
        return not problem
