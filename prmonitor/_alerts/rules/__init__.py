"""The alert rules, one a file. They run in this order."""

from prmonitor._alerts.rule import AnyRule
from prmonitor._alerts.rules.drop import DropRule
from prmonitor._alerts.rules.estimate import EstimateRule
from prmonitor._alerts.rules.floor import FloorRule
from prmonitor._alerts.rules.mix import MixRule
from prmonitor._alerts.rules.prediction_rate import PredictionRateRule
from prmonitor._alerts.rules.segment import SegmentRule
from prmonitor._alerts.rules.weighted import WeightedRule
from prmonitor._alerts.watchdog import SUMMARIES

RULES: list[type[AnyRule]] = [
    FloorRule,
    DropRule,
    MixRule,
    WeightedRule,
    SegmentRule,
    EstimateRule,
    PredictionRateRule,
]


def summaries() -> dict[str, str]:
    """Of every rule's alerts, by its name."""
    return {rule.name: rule.summary for rule in RULES} | SUMMARIES
