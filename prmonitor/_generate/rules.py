"""The Prometheus rule file."""

from collections.abc import Callable, Iterator

import yaml

from prmonitor._aggregate.reference import NO_REFERENCE
from prmonitor._alerts.alert import alert_name
from prmonitor._alerts.incidents import SUMMARY
from prmonitor._alerts.rule import Rule
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.watchdog import summaries
from prmonitor._config.schema import Alerts, Config
from prmonitor._generate.monitor_rules import monitor_rules
from prmonitor._generate.promql import (
    DEPLOYMENT,
    REPLICA,
    AlertingRule,
    Scope,
    any_of,
    group_labels,
)

_HEADER = "# Written by `prmonitor generate rules`. docs/runbook.md explains each alert.\n"


class _Dumper(yaml.SafeDumper):
    """Writes text of several lines as a block, which can be read."""


_Dumper.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


def rule_file(config: Config, job: str | None = None) -> str:
    def linked(rule: AlertingRule) -> AlertingRule:
        return rule._replace(more=(*rule.more, *config.http.links(rule.name).items()))

    groups = [
        {"name": name, "rules": [linked(rule).to_yaml() for rule in rules(config, Scope(job))]}
        for name, rules in (("prmonitor-classes", class_rules), ("prmonitor-self", monitor_rules))
    ]
    return _HEADER + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=100)


def class_rules(config: Config, scope: Scope) -> Iterator[AlertingRule]:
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
            yield AlertingRule(
                name, expr, summaries()[rule], description, level, more=tuple(more.items())
            )


def _incidents(config: Config, scope: Scope, models: str) -> AlertingRule:
    name, identity = "PrmonitorIncident", f"{DEPLOYMENT}, model, incident, severity"
    unheard = "{{ $labels.model }} had this incident when prmonitor last reported on it."
    return AlertingRule(
        name,
        _relay(scope, name, "incident", identity, 'severity!="info"', models),
        SUMMARY,
        _info("incident_info", identity.split(", "), "message", unheard),
        severity="",
        more=tuple(config.http.links(name, "{{ $labels.incident }}").items()),
    )


def _by_models(config: Config, setting: Callable[[Alerts], str]) -> Iterator[tuple[str, str]]:
    """Each value of a setting, and a matcher for the models that have it."""
    shared, own = setting(config.alerts), {n: setting(m.alerts) for n, m in config.models.items()}
    differing = [name for name, value in own.items() if value != shared]
    yield shared, f"model!~{any_of(differing)}" if differing else ""
    for value in sorted(set(own.values()) - {shared}):
        yield value, f"model=~{any_of(name for name in own if own[name] == value)}"


def _relay(scope: Scope, name: str, series: str, identity: str, kind: str, models: str) -> str:
    """Fires and resolves with the daemon. A replica that falls silent is believed for 5 minutes."""
    return (
        f"max by ({identity}) (\n"
        f"  {scope.metric(series, kind, models)}\n"
        f"  or {_firing(scope, name, models)} and on ({identity}) (\n"
        f"    {scope.last(series, kind, models)}\n"
        f"    unless on ({REPLICA}) {scope.metric('backlog')} == 0\n"
        "  )\n"
        f"  or {_held(scope, name, models)}\n"
        ")"
    )


def _firing(scope: Scope, name: str, models: str) -> str:
    return scope.select("ALERTS", f'alertname="{name}"', 'alertstate="firing"', models)


def _held(scope: Scope, name: str, models: str = "") -> str:
    """The alerts that were firing, while no replica is up and caught up to say otherwise.

    Looking back over the series alone would revive an alert that had just resolved. The hold ends
    after a day, so that a deployment which was removed does not alert for ever.
    """
    return (
        f"{_firing(scope, name, models)} and on ({DEPLOYMENT}) (\n"
        f"    {scope.last('build_info', within='1d')}\n"
        f"    unless on ({DEPLOYMENT}) {scope.metric('backlog')} == 0\n"
        "  )"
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
