"""The alert rules, one a file. They run in this order."""

from prmonitor._alerts.rule import AnyRule
from prmonitor._alerts.rules.drop import DropRule
from prmonitor._alerts.rules.estimate import EstimateRule
from prmonitor._alerts.rules.floor import FloorRule
from prmonitor._alerts.rules.mix import MixRule
from prmonitor._alerts.rules.prediction_rate import PredictionRateRule
from prmonitor._alerts.rules.segment import SegmentRule
from prmonitor._alerts.rules.weighted import WeightedRule

RULES: list[type[AnyRule]] = [
    FloorRule,
    DropRule,
    MixRule,
    WeightedRule,
    SegmentRule,
    EstimateRule,
    PredictionRateRule,
]
