"""Who is told of alerts. The daemon runs each of `NOTIFIERS` that the config turns on."""

from prmonitor._notifiers.alertmanager import AlertmanagerNotifier
from prmonitor._notifiers.notifier import Notifier

NOTIFIERS: list[type[Notifier]] = [AlertmanagerNotifier]
