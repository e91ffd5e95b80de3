"""The Prometheus rule file."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import yaml

from prmonitor._aggregate.reference import NO_REFERENCE
from prmonitor._alerts.alert import alert_name
from prmonitor._alerts.incidents import SUMMARY
from prmonitor._alerts.rule import Rule
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.watchdog import summaries
from prmonitor._config.schema import Alerts, Config
from prmonitor._generate.promql import any_of, group_labels, quoted, selector
from prmonitor._views.exposition import PREFIX

_HEADER = "# Written by `prmonitor generate rules`. docs/runbook.md explains each alert.\n"

# The replicas of one deployment agree on these. Alerts keep no other target label, so two replicas
# give one alert whatever else service discovery attaches.
DEPLOYMENT = "job, namespace"
REPLICA = f"{DEPLOYMENT}, instance"


class AlertingRule(NamedTuple):
    name: str
    expr: str
    summary: str
    description: str
    severity: str = "warning"  # or none, if `expr` gives it
    lasting: str = ""  # for how long `expr` must hold
    more: Mapping[str, str] = {}  # further annotations

    def to_yaml(self, config: Config) -> dict[str, object]:
        return {
            "alert": self.name,
            "expr": self.expr,
            **({"for": self.lasting} if self.lasting else {}),
            **({"labels": {"severity": self.severity}} if self.severity else {}),
            "annotations": {
                "summary": self.summary,
                "description": self.description,
                **self.more,
                **config.http.links(self.name),
                "runbook": f"docs/runbook.md#{self.name.lower()}",
            },
        }


class Scope(NamedTuple):
    """One scrape job, or all of them."""

    job: str | None

    def select(self, name: str, *matchers: str) -> str:
        return selector(name, f"job={quoted(self.job)}" if self.job else "", *matchers)

    def metric(self, name: str, *matchers: str) -> str:
        return self.select(PREFIX + name, *matchers)

    def last(self, name: str, *matchers: str, within: str = "5m") -> str:
        """One failed scrape ends a plain selector's series, and with it the alert."""
        return f"last_over_time({self.metric(name, *matchers)}[{within}])"


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, which can be read."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def rule_file(config: Config, job: str | None = None) -> str:
    named = {"classes": _class_rules(config, Scope(job)), "self": _monitor_rules(Scope(job))}
    groups = [
        {"name": f"prmonitor-{name}", "rules": [rule.to_yaml(config) for rule in rules]}
        for name, rules in named.items()
    ]
    return _HEADER + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=100)


def _class_rules(config: Config, scope: Scope) -> Iterator[AlertingRule]:
    labels = [*DEPLOYMENT.split(", "), "model", "version", *group_labels(config), "class"]
    labels = list(dict.fromkeys(labels))
    for rule in summaries():
        yield from _alerts(config, scope, rule, [*labels, "rule", "metric", "further_fall"])
    for notify, models in _by_models(config, lambda alerts: alerts.notify):
        if notify == "incidents":
            yield _incidents(config, scope, models)


def _alerts(config: Config, scope: Scope, rule: str, identity: list[str]) -> Iterator[AlertingRule]:
    def severity(alerts: Alerts) -> str:
        kind = next((kind for kind in RULES if kind.name == rule), Rule)
        own = kind is not Rule and kind.configured(alerts, config, NO_REFERENCE)
        return (own or kind).severity if alerts.notify == "alerts" else ""

    name = alert_name(rule)
    unheard = "{{ $labels.model }} {{ $labels.class }}: this fired when prmonitor last reported."
    more = {"diagnosis": _info("alert_info", identity, "diagnosis", "unclear")}
    more |= config.http.links(name, _info("alert_incident", identity, "incident", ""))
    for level, models in _by_models(config, severity):
        if level:
            expr = _relay(scope, name, "alert", ", ".join(identity), f'rule="{rule}"', models)
            description = _info("alert_info", identity, "message", unheard)
            yield AlertingRule(name, expr, summaries()[rule], description, level, more=more)


def _incidents(config: Config, scope: Scope, models: str) -> AlertingRule:
    name, identity = "PrmonitorIncident", f"{DEPLOYMENT}, model, incident, severity"
    unheard = "{{ $labels.model }} had this incident when prmonitor last reported on it."
    return AlertingRule(
        name,
        _relay(scope, name, "incident", identity, 'severity!="info"', models),
        SUMMARY,
        _info("incident_info", identity.split(", "), "message", unheard),
        severity="",
        more=config.http.links(name, "{{ $labels.incident }}"),
    )


def _by_models(config: Config, setting: Callable[[Alerts], str]) -> Iterator[tuple[str, str]]:
    """Each value of a setting, and a matcher for the models that have it."""
    shared, own = setting(config.alerts), {n: setting(m.alerts) for n, m in config.models.items()}
    differing = [name for name, value in own.items() if value != shared]
    yield shared, f"model!~{any_of(differing)}" if differing else ""
    for value in sorted(set(own.values()) - {shared}):
        yield value, f"model=~{any_of(name for name in own if own[name] == value)}"


def _relay(scope: Scope, name: str, series: str, identity: str, kind: str, models: str) -> str:
    """Fires and resolves with the daemon. A replica that falls silent is believed for 5 minutes.

    Alerts that were firing are held while no replica is up and caught up to say otherwise. Looking
    back over the series alone would revive an alert that had just resolved. The hold ends after a
    day, so that a deployment which was removed does not alert for ever.
    """
    firing = scope.select("ALERTS", f'alertname="{name}"', 'alertstate="firing"', models)
    return (
        f"max by ({identity}) (\n"
        f"  {scope.metric(series, kind, models)}\n"
        f"  or {firing} and on ({identity}) (\n"
        f"    {scope.last(series, kind, models)}\n"
        f"    unless on ({REPLICA}) {scope.metric('backlog')} == 0\n"
        "  )\n"
        f"  or {firing} and on ({DEPLOYMENT}) (\n"
        f"    {scope.last('build_info', within='1d')}\n"
        f"    unless on ({DEPLOYMENT}) {scope.metric('backlog')} == 0\n"
        "  )\n"
        ")"
    )


def _info(series: str, identity: list[str], label: str, otherwise: str) -> str:
    """A template that looks the label up. Joined into `expr`, each new wording is a new alert."""
    matchers = ",".join(f"{name}=%+q" for name in identity)
    values = " ".join(f"$labels.{name}" for name in identity)
    return (
        f'{{{{ $info := printf "prmonitor_{series}{{{matchers}}}"\n  {values} -}}}}\n'
        '{{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}\n'
        f'{{{{ . | first | label "{label}" }}}}\n'
        f"{{{{- else -}}}}\n{otherwise}\n{{{{- end }}}}"
    )


def _monitor_rules(scope: Scope) -> Iterator[AlertingRule]:
    """Rules about prmonitor itself: what it cannot raise an alert for, or has no rule for.

    A rule for a feature that is off finds no series, so one file suits most configs.
    """
    yield AlertingRule(
        "PrmonitorDown",
        f"absent({scope.metric('build_info')})",
        "No prmonitor is being scraped.",
        "No replica has answered a scrape for 5 minutes, so no model is watched.",
        severity="critical",
        lasting="5m",
    )
    yield AlertingRule(
        "PrmonitorReplicaDown",
        f"max by ({REPLICA}) ({scope.select('up')}) == 0\n"
        f"and on ({REPLICA}) {scope.last('build_info', within='1d')}\n"
        f"and on () {scope.last('build_info')}",
        "A prmonitor replica is not answering.",
        "Scrapes of {{ $labels.instance }} have failed for 15 minutes.",
        lasting="15m",
    )
    yield AlertingRule(
        "PrmonitorTopicMissing",
        f"min by ({DEPLOYMENT}, topic) ({scope.last('kafka_partitions')}) == 0",
        "A configured topic cannot be found.",
        "prmonitor has seen no partition of {{ $labels.topic }} for 15 minutes.",
        lasting="15m",
    )
    # Minima, because the lag of a busy and healthy consumer is a sawtooth.
    lag = f"sum by ({REPLICA}, topic) (min_over_time({scope.metric('kafka_consumer_lag')}[10m]"
    yield AlertingRule(
        "PrmonitorLagGrowing",
        f"max by ({DEPLOYMENT}, topic) (\n  {lag}))\n  - {lag} offset 10m))\n) > 1000",
        "prmonitor is falling behind.",
        'The lag on {{ $labels.topic }} grows by {{ printf "%.0f" $value }} messages every 10 '
        "minutes.",
        lasting="15m",
    )
    yield AlertingRule(
        "PrmonitorStuckInBacklog",
        f"max by ({DEPLOYMENT}) ({scope.last('backlog')}) == 1",
        "prmonitor has not caught up.",
        "A replica has been reading a backlog for 30 minutes. It raises and resolves no alert "
        "until it is done.",
        lasting="30m",
    )
    misread = scope.last("input_warnings", 'kind!="limit"')  # which the next rule tells of
    yield AlertingRule(
        "PrmonitorInputMisread",
        f"max by ({DEPLOYMENT}, kind) ({misread}) > 0",
        "The input may not mean what prmonitor takes it to.",
        "The input has shown the sign {{ $labels.kind }} for 15 minutes. /api/v1/rejects says "
        "what to change.",
        lasting="15m",
    )
    yield AlertingRule(
        "PrmonitorLimitReached",
        _grew(scope, "limit_exceeded_total", "limit"),
        "A limit is keeping data out.",
        "Within the last hour, limits.{{ $labels.limit }} left no room for something new.",
    )
    yield AlertingRule(
        "PrmonitorEventsSetAside",
        _grew(scope, "events_rejected_total", "reason", 'reason="internal"'),
        "An event showed a fault in prmonitor.",
        "Within the last hour, events were set aside uncounted. /api/v1/rejects shows them.",
    )
    yield AlertingRule(
        "PrmonitorOffsetsSkipped",
        _grew(scope, "kafka_skipped_offsets_total", "topic"),
        "Kafka deleted messages before they were read.",
        "Within the last hour, prmonitor found a gap in {{ $labels.topic }}. Its counts lack "
        "those messages.",
    )
    yield AlertingRule(
        "PrmonitorStateWritesFailing",
        f"min by ({DEPLOYMENT}) ({scope.last('state_healthy')}) == 0",
        "prmonitor cannot save its state.",
        "A replica's writes to its state file have failed for 5 minutes.",
        lasting="5m",
    )
    yield AlertingRule(
        "PrmonitorReloadFailed",
        f"min by ({DEPLOYMENT}) ({scope.last('config_last_reload_successful')}) == 0",
        "prmonitor refused its new config.",
        "A replica still runs on its old config, and may not start with the new one.",
        lasting="5m",
    )
    yield AlertingRule(
        "PrmonitorAlertmanagerDeliveryFailing",
        f"min by ({DEPLOYMENT}, url) ({scope.last('alertmanager_up')}) == 0",
        "prmonitor cannot deliver alerts.",
        "Deliveries to {{ $labels.url }} have failed for 10 minutes.",
        lasting="10m",
    )
    yield AlertingRule(
        "PrmonitorNotificationsFailing",
        f"min by ({DEPLOYMENT}, destination) ({scope.last('notification_up')}) == 0",
        "prmonitor cannot send its messages.",
        "Messages to {{ $labels.destination }} have failed for 10 minutes.",
        lasting="10m",
    )


def _grew(scope: Scope, counter: str, label: str, *matchers: str) -> str:
    """In the last hour.

    `increase` misses what is counted at start, before the first scrape. The counter is saved, and
    may come back under another `instance`, so that case is judged over the whole deployment.
    """
    most = f"max by ({DEPLOYMENT}, {label})"
    now = f"{most} ({scope.last(counter, *matchers)})"
    return (
        f"{most} (increase({scope.metric(counter, *matchers)}[1h])) > 0\n"
        f"or {now} > 0\n"
        f"unless {now}\n"
        f"<= {most} (last_over_time({scope.metric(counter, *matchers)}[1d] offset 1h))"
    )
