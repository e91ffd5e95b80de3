"""The Prometheus rule file."""

import yaml

from prmonitor._config.schema import Config
from prmonitor._generate.class_rules import class_rules
from prmonitor._generate.monitor_rules import monitor_rules
from prmonitor._generate.rule import Rule, Scope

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
    def linked(rule: Rule) -> Rule:
        return rule._replace(more=(*rule.more, *config.http.links(rule.name).items()))

    groups = [
        {"name": name, "rules": [linked(rule).to_yaml() for rule in rules(config, Scope(job))]}
        for name, rules in (("prmonitor-classes", class_rules), ("prmonitor-self", monitor_rules))
    ]
    return _HEADER + yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=100)
