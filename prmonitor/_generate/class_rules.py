"""Rules about classes: the daemon's own alerts, and the recall ceiling."""

from collections import defaultdict
from collections.abc import Iterator

from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rules import RULES
from prmonitor._config.alerts import Alerts
from prmonitor._config.schema import Config
from prmonitor._events.time import MINUTE
from prmonitor._generate.promql import any_of, group_labels, quoted
from prmonitor._generate.rule import DEPLOYMENT, REPLICA, Rule, Scope

_CEILING = "PrmonitorCeiling"


def class_rules(config: Config, scope: Scope) -> Iterator[Rule]:
    labels = [*DEPLOYMENT.split(", "), "model", "version", *group_labels(config), "class"]
    labels = list(dict.fromkeys(labels))
    for rule in RULES:
        name = (
            f"Prmonitor{rule.name.capitalize()}"  # as in direct delivery, so that routes suit both
        )
        identity = [*labels, "rule", "metric"]
        unheard = (
            "{{ $labels.model }}: {{ $labels.metric }} of {{ $labels.class }} was low when "
            "prmonitor last reported on it."
        )
        yield Rule(
            name,
            _relay(scope, name, rule.name, ", ".join(identity)),
            rule.summary,
            _info(identity, "message", unheard),
            (rule.configured(config.alerts, config, Reference()) or rule).severity,
            more=(("diagnosis", _info(identity, "diagnosis", "unclear")),),
        )
    if breaches := list(_ceiling_breaches(config, scope)):
        yield _ceiling(scope, breaches, ", ".join(labels))


def _relay(scope: Scope, name: str, rule: str, identity: str) -> str:
    """Fires and resolves with the daemon. A replica that falls silent is believed for 5 minutes."""
    matcher = f'rule="{rule}"'
    return (
        f"max by ({identity}) (\n"
        f"  {scope.metric('alert', matcher)}\n"
        f"  or {_firing(scope, name)} and on ({identity}) (\n"
        f"    {scope.last('alert', matcher)}\n"
        f"    unless on ({REPLICA}) {scope.metric('backlog')} == 0\n"
        "  )\n"
        f"  or {_held(scope, name)}\n"
        ")"
    )


def _firing(scope: Scope, name: str) -> str:
    return scope.select("ALERTS", f'alertname="{name}"', 'alertstate="firing"')


def _held(scope: Scope, name: str) -> str:
    """The alerts that were firing, while no replica is up and caught up to say otherwise.

    Looking back over the series alone would revive an alert that had just resolved. The hold ends
    after a day, so that a deployment which was removed does not alert for ever.
    """
    return (
        f"{_firing(scope, name)} and on ({DEPLOYMENT}) (\n"
        f"    {scope.last('build_info', within='1d')}\n"
        f"    unless on ({DEPLOYMENT}) {scope.metric('backlog')} == 0\n"
        "  )"
    )


def _info(identity: list[str], label: str, otherwise: str) -> str:
    """A template that looks the label up. Joined into `expr`, each new wording is a new alert."""
    matchers = ",".join(f"{name}=%+q" for name in identity)
    values = " ".join(f"$labels.{name}" for name in identity)
    return (
        f'{{{{ $info := printf "prmonitor_alert_info{{{matchers}}}"\n  {values} -}}}}\n'
        '{{ with or (query $info) (query (printf "last_over_time(%s[5m])" $info)) -}}\n'
        f'{{{{ . | first | label "{label}" }}}}\n'
        f"{{{{- else -}}}}\n{otherwise}\n{{{{- end }}}}"
    )


def _ceiling(scope: Scope, breaches: list[str], identity: str) -> Rule:
    any_breach = "\n    or ".join(breaches)
    return Rule(
        _CEILING,
        f"min by ({identity}) (\n"
        f"  (\n    {any_breach}\n  ) unless on ({REPLICA}) {scope.last('backlog')} == 1\n"
        f"  or {_held(scope, _CEILING)}\n"
        ")",
        "A class is predicted too seldom to reach its floor.",
        "{{ $labels.model }}: {{ $labels.class }} is predicted so seldom that, if the class mix is "
        "unchanged, its recall is below its floor"
        # A held alert has the value 1, which no breach has.
        '{{ if lt $value 1.0 }} (at most {{ printf "%.2f" $value }}){{ end }}. '
        "Labels have yet to confirm this.",
        lasting=5 * MINUTE,
    )


def _ceiling_breaches(config: Config, scope: Scope) -> Iterator[str]:
    """Floors come from the config: a class that has no label yet has no `prmonitor_floor`."""
    others = f"model!~{any_of(config.models)}" if config.models else ""
    models = {f"model=~{any_of([name])}": model.alerts for name, model in config.models.items()}
    for model, alerts in {others: config.alerts, **models}.items():
        if alerts.ceiling and alerts.floor:
            window = alerts.ceiling.window or alerts.floor.window or config.middle_window
            # The label is spelled as in `windows`, where 60m may be 1h.
            spelled = config.windows[config.windows.index(window)].name
            for classes, floor in _floors(alerts):
                matchers = model, f"window={quoted(spelled)}", classes
                yield f"{scope.last('recall_ceiling_upper_bound', *matchers)} < {floor}"


def _floors(alerts: Alerts) -> Iterator[tuple[str, float]]:
    """Each floor, and a matcher for the classes that are held to it."""
    assert alerts.floor
    excepted = {*alerts.floor.classes, *alerts.ignore}
    yield f"class!~{any_of(excepted)}" if excepted else "", alerts.floor.value
    by_floor = defaultdict(list)
    for name, floor in alerts.floor.classes.items():
        if name not in alerts.ignore:
            by_floor[floor].append(name)
    for floor, names in by_floor.items():
        yield f"class=~{any_of(names)}", floor
