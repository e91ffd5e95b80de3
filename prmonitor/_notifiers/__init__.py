"""Who is told of alerts. The daemon runs each of `NOTIFIERS` that the config turns on."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self

from prmonitor._config.schema import Config, Setting
from prmonitor._exports import Family, Point
from prmonitor._notifiers.alertmanager import AlertmanagerNotifier
from prmonitor._notifiers.context import Context
from prmonitor._notifiers.notifications import AppriseNotifier


class Notifier(Protocol):
    """Tells one destination of the alerts. It reads snapshots, and so never holds up counting."""

    setting: ClassVar[Setting[Any]]  # its key in the config
    families: ClassVar[Mapping[str, Family]]  # what `points` gives

    @classmethod
    def configured(cls, config: Config) -> Sequence[Self]:
        """One for each destination in the config. Raises `InputError` if one cannot be used."""

    async def run(self, context: Context) -> None:
        """Runs on the HTTP server's event loop until it is cancelled, so it must not block.

        It retries what fails, and raises only for a fault that should stop the daemon.
        """

    def points(self) -> Iterable[Point]:
        """Its series for /metrics. Any thread may ask."""


NOTIFIERS: list[type[Notifier]] = [AlertmanagerNotifier, AppriseNotifier]
