"""The alert rules, one a file."""

from prmonitor._alerts.rule import Rule
from prmonitor._alerts.rules.drop import DropRule
from prmonitor._alerts.rules.floor import FloorRule

RULES: list[type[Rule]] = [FloorRule, DropRule]
