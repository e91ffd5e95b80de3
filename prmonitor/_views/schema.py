"""The shape of a report's JSON, which the terminal, the page and the Python API all read."""

from typing import Literal, NotRequired, TypedDict

from prmonitor._events.batch import Segment
from prmonitor._stats.figures import Kind
from prmonitor._stats.metrics import Metric

Json = dict[str, object]  # what is only written out
Ratio = Literal["precision", "recall", "f1", "drift_ratio"]
RATIOS: tuple[Ratio, ...] = ("precision", "recall", "f1", "drift_ratio")
Interval = list[float] | None

# These have the key "class", which is a keyword.
_Named = TypedDict("_Named", {"class": str})


class Ratios(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None
    drift_ratio: float | None


class WorstMetric(_Named):
    metric: Metric
    value: float


class Headline(_Named):
    metric: Metric
    value: float | None
    estimated: bool
    at_most: NotRequired[float | None]  # where the value is unknown


class Shown(TypedDict):
    """A figure to believe. The last three are those of a precision or a recall."""

    kind: Kind
    value: float | None
    interval: Interval
    reason: NotRequired[str]
    rank: NotRequired[int]  # in its segment, from 0 for the most surely bad
    biased: NotRequired[bool]  # whether the plain figure misleads


class OverallShown(TypedDict):
    kind: Kind
    hit_rate: float | None
    macro_f1: float | None


class ClassEstimate(Ratios):
    predictions: int
    labelled: int
    audits_needed: int | None
    precision_interval: Interval
    recall_interval: Interval
    f1_interval: Interval
    drift_ratio_interval: Interval


class ClassRow(_Named, Ratios):
    """It also has each gauge of the rules, and what `views.scores` adds."""

    true_positives: int
    predicted: int
    actual: int
    min_metric: float | None
    specificity: float | None
    negative_predictive_value: float | None
    intervals: dict[str, Interval]
    figures: dict[str, Shown]
    unweighted: NotRequired[dict[str, Shown]]
    thresholds: NotRequired[list[Json]]
    estimated: NotRequired[ClassEstimate]
    advice: NotRequired[list[Json]]
    baseline: NotRequired[dict[str, float | None]]
    floor: NotRequired[float | None]
    history: NotRequired[Json | None]


class SegmentEstimate(TypedDict):
    predictions: int
    labelled: int
    accuracy: float | None
    worst: WorstMetric | None
    rests_on: list[str]
    note: str


class JudgeReport(TypedDict):
    """As `Agreement`."""

    verdicts: int
    unlisted: int
    labelled: int
    agreement: float | None
    estimated_agreement: float | None
    model_agreement: float


class Cell(TypedDict):
    actual: str
    predicted: str
    count: int


class SegmentReport(TypedDict):
    """One model, version and group."""

    model: str
    version: str | None
    groups: dict[str, str]
    events: int
    accuracy: float | None
    macro_f1: float | None
    weighted_average: dict[str, float | None]
    weight: NotRequired[float]
    exact_match: NotRequired[float | None]
    micro: NotRequired[dict[str, float | None]]
    worst: WorstMetric | None  # the plain minimum
    worst_upper_bound: float | None
    headline: Headline | None
    rank: list[float]  # what entries are sorted by
    overall: OverallShown
    summary: str | None
    span: dict[str, str] | None
    classes: list[ClassRow]
    confusions: list[Cell]
    scores: NotRequired[Json]
    estimated: NotRequired[SegmentEstimate]
    judge: NotRequired[JudgeReport]


class Reading(TypedDict):
    """How a command's input was read."""

    accepted: int
    rejected: int
    unpaired: dict[str, int] | None
    rejects: list[Json]
    columns: dict[str, str]
    notes: list[str]
    warnings: list[str]


def segment_of(entry: SegmentReport) -> Segment:
    return Segment(entry["model"], entry["version"] or "", tuple(entry["groups"].items()))
