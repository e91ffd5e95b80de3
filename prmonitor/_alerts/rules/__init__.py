"""The alert rules, one a file."""

from prmonitor._alerts.rule import Rule
from prmonitor._alerts.rules.drop import DropRule
from prmonitor._alerts.rules.estimate import EstimateRule
from prmonitor._alerts.rules.floor import FloorRule
from prmonitor._alerts.rules.mix import MixRule
from prmonitor._alerts.rules.segment import SegmentRule

RULES: list[type[Rule]] = [FloorRule, DropRule, MixRule, SegmentRule, EstimateRule]
