"""How the daemon serves, saves, logs and delivers."""

from typing import Annotated, Literal

from msgspec import Meta

from prmonitor._config.section import Section, Text, check_url
from prmonitor._config.units import Duration
from prmonitor._events.time import MINUTE, SECOND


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


class ServerTls(Section, frozen=True):
    cert_file: Text
    key_file: Text


class BasicAuth(Section, frozen=True):
    username: Text
    password: Text


class Http(Section, frozen=True):
    listen: Text = "127.0.0.1:10867"
    tls: ServerTls | None = None
    token: Text | None = None
    basic_auth: BasicAuth | None = None
    allow_unauthenticated_writes: bool = False
    ingest: bool = True
    external_url: Text | None = None

    def __post_init__(self) -> None:
        if self.external_url and (
            check_url(self.external_url).username or "{" in self.external_url
        ):
            raise ValueError("external_url goes into notifications: no credentials, and no braces")

    def links(self, alert_name: str, incident: str | None = None) -> dict[str, str]:
        """The annotations that lead from a notification back to the daemon."""
        if not self.external_url:
            return {}
        base = self.external_url.rstrip("/")
        page = {"incident_url": f"{base}/#incident={incident}"} if incident else {}
        return page | {"runbook_url": f"{base}/runbook#{alert_name.lower()}"}


class Metrics(Section, frozen=True):
    intervals: bool = False
    confusions: Annotated[int, Meta(ge=0)] = 20
    estimates: Annotated[int, Meta(ge=0)] = 200


class State(Section, frozen=True):
    dir: Text | None = None
    checkpoint_every: Duration = Duration(5 * SECOND)


class Log(Section, frozen=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"
