"""The messages about incidents."""

from collections import Counter

from prmonitor._alerts.alert import Outcome
from prmonitor._alerts.incidents import SEVERITIES
from prmonitor._notifiers.delivery import Message
from prmonitor._notifiers.outbox import News

_MOST_LISTED = 10
_OUTCOMES: dict[Outcome | None, str] = {
    "worsened": "It fell further, and that is a new incident.",
    "settled": "It did not recover: the fall lasted, and is now the baseline.",
    "accepted": "It was accepted as the new normal.",
    "retired": "What it was about is no longer seen.",
    "reconfigured": "The config no longer watches it.",
    "recovered": "It has recovered.",
    "withdrawn": "It was raised early, and the events that followed did not bear it out.",
}


def message(news: list[News], url: str) -> Message:
    """Of one piece of news, or a summary of several, which come gravest first."""
    first = news[0]
    if len(news) == 1:
        title = f"{_headline(first)}: {first.told.model or 'a source'}"
        lines, link = _sentences(first), f"{url}/#incident={first.id}"
    else:
        counts = Counter("grew graver" if each.what == "graver" else each.what for each in news)
        title = "Incidents: " + ", ".join(f"{n:,} {what}" for what, n in counts.items())
        lines = [f"{_headline(n)}: {' '.join(_sentences(n))}" for n in news[:_MOST_LISTED]]
        if rest := news[_MOST_LISTED:]:
            models = ", ".join(dict.fromkeys(each.told.model or "a source" for each in rest))
            lines.append(f"And {len(rest):,} more, of {models}.")
        link = f"{url}/"
    if first.what != "ended":
        # A graver incident has a new key, since a page that is open would not be raised again.
        severity = SEVERITIES[first.level]
        key = f"{first.id}-{severity}"
        return Message(title, lines, link, "failure" if severity == "critical" else "warning", key)
    recovered = all(_outcomes(each) == ["recovered"] for each in news)
    return Message(title, lines, link, "success" if recovered else "info")


def _headline(news: News) -> str:
    if news.what == "ended":
        return "Ended" if news.told.level >= 0 else "Opened and ended"
    severity = SEVERITIES[news.level]
    return f"Now {severity}" if news.what == "graver" else severity.capitalize()


def _sentences(news: News) -> list[str]:
    if not news.incident:
        return [f"The alerts of incident {news.id} are no longer kept."]
    if news.what != "ended":
        return [news.incident.message]
    outcomes = [_OUTCOMES[outcome] for outcome in _outcomes(news)]
    return [*outcomes[:1], f"The incident was: {news.incident.message}"]


def _outcomes(news: News) -> list[Outcome | None]:
    """Least reassuring first. A withdrawn alert counts only if all were."""
    own = {alert.outcome for alert in news.incident.alerts} if news.incident else set()
    own = own - {"withdrawn"} or own
    return [outcome for outcome in _OUTCOMES if outcome in own]
