"""What is added up besides the counts, one kind a file."""

from prmonitor._aggregate.accumulators.attributes import Attributes
from prmonitor._aggregate.accumulators.confusion import Confusions
from prmonitor._aggregate.accumulators.coverage import Coverage
from prmonitor._aggregate.accumulators.examples import Examples
from prmonitor._aggregate.accumulators.scores import ClassScores, Confidence
from prmonitor._aggregate.accumulators.sets import Sets
from prmonitor._aggregate.accumulators.verdicts import Verdicts
from prmonitor._aggregate.accumulators.weights import Weights
from prmonitor._aggregate.aggregate import Accumulator

ACCUMULATORS: list[type[Accumulator]] = [
    Confusions,
    Coverage,
    Sets,
    Attributes,
    Examples,
    Confidence,
    ClassScores,
    Weights,
    Verdicts,
]
