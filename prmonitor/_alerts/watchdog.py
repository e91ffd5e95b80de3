"""The rules `no_data` and `input`: the monitor cannot see, so its silence means nothing.

Unlike the other rules, they go by the wall clock, and only the daemon runs them.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.detector import SMALL_FALL
from prmonitor._alerts.explain import moment
from prmonitor._alerts.incidents import incident_id
from prmonitor._alerts.rhythm import SHORTEST, Rhythm
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.rules.drop import DROP, Drop
from prmonitor._alerts.store import AlertStore
from prmonitor._config.schema import Config, Setting
from prmonitor._config.units import Duration, Section
from prmonitor._events.batch import Segment
from prmonitor._events.time import MINUTE, SECOND
from prmonitor._stats.metrics import wilson

_SCOPE = "", False  # no model has that name
_DOWN_FOR = 2 * MINUTE
_ENOUGH, _REMEMBERED = 20, 100_000  # messages


class NoData(Section, frozen=True):
    after: Duration | None = None


class Input(Section, frozen=True):
    """It has no settings of its own."""


NO_DATA: Setting[NoData | None] = Setting("no_data", NoData | None, NoData())
INPUT: Setting[Input | None] = Setting("input", Input | None, Input())


def summaries() -> dict[str, str]:
    """Of the alerts of every rule, these two included, by its name."""
    return {rule.name: rule.summary for rule in RULES} | {
        NO_DATA.key: "Events have stopped arriving, so a broken class would go unseen.",
        INPUT.key: "Many more messages than before cannot be counted.",
    }


class SourceNews(NamedTuple):
    """What the daemon has seen of a source since the watchdog last looked."""

    accepted: int = 0  # events
    rejected: Mapping[str, int] = {}  # by reason
    down: str | None = None  # why it cannot be read


class RejectShare(Struct):
    """Of one source. Each pair is of rejected messages, and of all."""

    usual: tuple[float, float] = (0, 0)
    recent: tuple[int, int] = (0, 0)  # too few to go by so far
    reasons: dict[str, int] = {}  # of those
    since: int = 0
    heard_at: int = 0


class Heard(NamedTuple):
    """Of one model. Without predictions that are counted apart, its events are all `labels`."""

    predictions: Rhythm
    labels: Rhythm


class Watchdog:
    def __init__(self, shares: dict[str, RejectShare], alerts: AlertStore) -> None:
        self.shares, self._alerts = shares, alerts
        self.given_up: set[str] = set()  # the sources that have long been down
        self._down_since: dict[str, int] = {}
        self._started = self._reading_since = 0

    def look(
        self,
        config: Config,
        models: Mapping[str, Heard],
        sources: Mapping[str, SourceNews],
        now: int,
        backlog: bool,
    ) -> None:
        """Starts and ends the alerts. A model's silence says nothing while a source is behind."""
        self._started = self._started or now
        self._down_since = {n: self._down_since.get(n, now) for n, s in sources.items() if s.down}
        if backlog or self._down_since or not self._reading_since:
            self._reading_since = now
        before = self._alerts.at(_SCOPE, 0)
        found = [*self._outages(config, sources, now), *self._silences(config, models, now)]
        verdicts = {alert.identity: before.get(alert.identity, alert) for alert in found}
        ended = [
            alert.ended(now, self._outcome(config, alert, models))
            for identity, alert in before.items()
            if identity not in verdicts and alert.rule == NO_DATA.key
        ]
        for name in sorted({*sources, *self.shares}):
            old = before.get((Segment(""), INPUT.key, name, "rejects"))
            new, outcome = self._rejects(config, name, sources.get(name, SourceNews()), old, now)
            verdicts |= {new.identity: new} if new else {}
            ended += [old.ended(now, outcome)] if old and outcome else []
        if verdicts != before:
            self._alerts.update(_SCOPE, 0, verdicts, ended)

    def accept(self, incident: str, models: Mapping[str, Heard], now: int) -> None:
        """A source that is down cannot be accepted."""

        def chosen(_: int, alert: Alert) -> bool:
            return alert.incident == incident and (
                alert.rule == INPUT.key or bool(alert.segment.model)
            )

        for alert in (each for each in self._alerts.at(_SCOPE, 0).values() if chosen(0, each)):
            if alert.rule == INPUT.key:
                _take_as_usual(self.shares[alert.class_name], alert)
            for rhythm in models.get(alert.segment.model, ()):
                rhythm.accepted |= rhythm.last <= alert.annotations.since
        self._alerts.end(_SCOPE, chosen, now, "accepted")

    def _outages(
        self, config: Config, sources: Mapping[str, SourceNews], now: int
    ) -> Iterator[Alert]:
        settings = NO_DATA.of(config.alerts)
        wait = min((settings and settings.after) or _DOWN_FOR, _DOWN_FOR)
        self.given_up = {name for name, since in self._down_since.items() if now >= since + wait}
        open_ = {a.class_name for a in self._alerts.at(_SCOPE, 0).values() if a.metric == "source"}
        for name, since in self._down_since.items() if settings else ():
            if name in self.given_up or name in open_:
                message = f"{name} cannot be read since {moment(since)}: {sources[name].down}"
                yield _alert(("", NO_DATA.key, name, "source"), now, since, "source down", message)

    def _silences(self, config: Config, models: Mapping[str, Heard], now: int) -> Iterator[Alert]:
        open_ = {
            (alert.segment.model, alert.metric): alert
            for alert in self._alerts.at(_SCOPE, 0).values()
        }
        for name, heard in (models or {"": Heard(Rhythm(), Rhythm())}).items():
            if not (settings := NO_DATA.of(config.model(name).alerts)):
                continue
            for what, rhythm in self._sides(config, name, heard):
                silence, alert = now - rhythm.last, open_.get((name, what))
                if silence > config.limits.forget_after and not _awaited(heard, rhythm, now):
                    break
                if alert and rhythm.last <= alert.annotations.since:
                    yield alert
                    break
                overdue = silence > settings.after if settings.after else rhythm.is_overdue(now)
                watched = now - self._reading_since >= min(settings.after or SHORTEST, SHORTEST)
                # One that has been heard since does not come from the sources that are down.
                watched |= rhythm.last > max(self._down_since.values(), default=now) + MINUTE
                if overdue and watched and not rhythm.accepted:
                    message = (
                        f"{name or 'prmonitor'} has had no {what} since {moment(rhythm.last)}."
                    )
                    yield _alert(
                        (name, NO_DATA.key, "", what), now, rhythm.last, "silence", message
                    )
                    break

    def _sides(self, config: Config, model: str, heard: Heard) -> list[tuple[str, Rhythm]]:
        """Labels that have never come are missed from the end of the first wait."""
        predictions, labels = heard
        if not (predictions.first or labels.first):
            return [("events", Rhythm(self._started, self._started))]
        if not config.counts_unlabelled or not predictions.first:
            return [("events", labels if labels.first else predictions)]
        if (join := config.join_of(model)) and not labels.first:
            due = predictions.first + join.wait
            labels = Rhythm(due, due, accepted=labels.accepted)
        return [("predictions", predictions)] + ([("labels", labels)] if labels.first else [])

    def _outcome(self, config: Config, alert: Alert, models: Mapping[str, Heard]) -> Outcome:
        name = alert.segment.model
        if not NO_DATA.of(config.model(name).alerts):
            return "reconfigured"
        heard = any(each.last >= alert.started_at for each in models.get(name, ()))
        return "recovered" if heard or not name else "retired"

    def _rejects(
        self, config: Config, name: str, news: SourceNews, old: Alert | None, now: int
    ) -> tuple[Alert | None, Outcome | None]:
        """The source's alert as it now stands, and why the old one has ended if it has."""
        if not INPUT.of(config.alerts):
            return None, "reconfigured"
        own, more = (
            self.shares.setdefault(name, RejectShare(since=now)),
            sum(news.rejected.values()),
        )
        if more or news.accepted:
            own.since, own.heard_at = own.since if own.recent[1] else now, now
            own.recent = own.recent[0] + more, own.recent[1] + more + news.accepted
            own.reasons = dict(Counter(own.reasons) + Counter(news.rejected))
        (rejected, size), reasons = own.recent, Counter(own.reasons)
        if size < _ENOUGH or now < own.since + (MINUTE if own.heard_at == now else 5 * SECOND):
            silent = now > own.heard_at + config.alerts.retire_after
            return (None, "retired") if silent else (old, None)
        own.recent, own.reasons = (0, 0), {}
        low, high = map(float, wilson(np.array(rejected), np.array(size), 3))
        usual = own.usual[0] / own.usual[1] if own.usual[1] else None
        line = 0.25 if usual is None else min(2 * usual + 0.05, (1 + usual) / 2)
        if low > ((1 + old.annotations.interval[1]) / 2 if old else line):
            before = "" if usual is None else f", against {usual:.0%} before"
            message = (
                f"{rejected:,} of the last {size:,} messages from {name} were rejected{before}, "
                f"mostly as {reasons.most_common(1)[0][0]}. /api/v1/rejects shows some."
            )
            new = _alert(("", INPUT.key, name, "rejects"), now, own.since, "rejects", message)
            figures = {"expected": usual or 0, "value": rejected / size, "support": size}
            said = replace(new.annotations, interval=(low, high), **figures)
            return replace(new, annotations=said, fall=old.fall + 1 if old else 1), "worsened"
        if old and rejected / size > line / 2 + (usual or 0) / 2:
            lasted = now >= old.started_at + (DROP.of(config.alerts) or Drop()).settle_after
            if lasted and 1 - rejected / size >= SMALL_FALL * (1 - (usual or 0)):
                _take_as_usual(own, old)
                return None, "settled"
            return old, None
        if rejected / size <= line or high - low > line:  # so that a rise does not become usual
            kept = min(_REMEMBERED / (own.usual[1] + size), 1)
            own.usual = kept * (own.usual[0] + rejected), kept * (own.usual[1] + size)
        return None, "recovered"


def _awaited(heard: Heard, rhythm: Rhythm, now: int) -> bool:
    """Whether a long silence is still worth an alert, and not the model's retirement."""
    return heard.predictions.last > rhythm.last or now - rhythm.last < 2 * rhythm.allowed(now)


def _take_as_usual(share: RejectShare, alert: Alert) -> None:
    share.usual = alert.annotations.value * _REMEMBERED, _REMEMBERED


def _alert(
    subject: tuple[str, str, str, str], now: int, since: int, diagnosis: str, message: str
) -> Alert:
    """The subject is a model, a rule, a source and what is missing. Each is its own incident."""
    model, rule, source, metric = subject
    said = Annotations(now, since, 0, 0, (0, 0), 0, None, diagnosis, message)
    alert = Alert(Segment(model), rule, source, metric, now, said, "warning")
    return replace(alert, incident=incident_id(subject, now))
