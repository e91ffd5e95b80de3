"""Lays a model's predictions, their labels, and what is known from before over one window."""

from collections.abc import Callable
from typing import NamedTuple

from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._core.model import ModelView
from prmonitor._count.samples import Samples
from prmonitor._count.slots import Layout
from prmonitor._count.window import Window
from prmonitor._events.batch import Segment
from prmonitor._measures.estimate import Estimate, estimate
from prmonitor._measures.scores import Confidence
from prmonitor._measures.tally import Tally
from prmonitor._measures.weights import Weights

REFERENCE, EARLIER = "reference", "earlier labels"


class Estimated(NamedTuple):
    estimate: Estimate
    learned_from: str  # if it uses anything from before

    @property
    def rests_on(self) -> list[str]:
        return [
            *["labels"] * bool(self.estimate.in_hand.any()),
            *["scores"] * self.estimate.uses_scores,
            *[self.learned_from] * self.estimate.uses_earlier,
        ]


def estimator(
    config: Config, scored: ModelView | None, intake: ModelView, spec: WindowSpec, now: int | None
) -> Callable[[Segment], Estimated | None]:
    """It gives None for a segment with no predictions in the window."""
    window, limits = intake.counts.window(spec, now), config.limits
    tallies = list(window.buckets.values())
    pairs = scored.counts.windows[spec].buckets if scored else {}
    # Weights already stand for what was not sampled.
    if config.multilabel or any(Weights in tally for tally in (*tallies, *pairs.values())):
        return lambda segment: None
    layout = scored.counts.layout if scored else Layout(())
    predictions = Samples(tallies, intake.counts.layout, limits)
    has_scores = any(Confidence in tally for tally in tallies)
    if not scored or _is_aligned(config, window):
        in_hand = [tally for index, tally in pairs.items() if index >= window.bucket(window.start)]
        wanted = scored and (has_scores or not scored.fair) and not spec.by_events
        before = settled(scored, window.start) if scored and wanted else []
    elif scored.counts.position == intake.counts.position:  # every label is in
        in_hand, before = list(scored.counts.window(spec, now).buckets.values()), []
        predictions = Samples(in_hand, layout, limits)
    else:
        in_hand, before = [], list(pairs.values()) if scored.fair else settled(scored)
    labelled, earlier = Samples(in_hand, layout, limits), Samples(before, layout, limits)

    def of(segment: Segment) -> Estimated | None:
        own = predictions.of([segment])
        if not own.counts.any():
            return None
        known, source = earlier.of([segment]), EARLIER
        given = intake.reference.sample(segment)
        if given.counts.any() and (len(given.strata) or not len(known.strata)):
            known, source = given, REFERENCE
        fair = not scored or scored.fair
        return Estimated(estimate(own, labelled.of([segment]), known, fair=fair), source)

    return of


def settled(scored: ModelView, before: int | None = None) -> list[Tally]:
    """The pairs of predictions old enough for their labels to be a fair sample, up to a time."""
    blocks = scored.settled
    if blocks:
        later = [*(block.start for block in blocks[1:]), scored.counts.clock]
        ends = zip(blocks, later, strict=True)
        return [block.tally for block, end in ends if before is None or end < before]
    if not scored.fair:
        return []
    longest = max(
        scored.counts.windows.values(), key=lambda w: (not w.spec.by_events, w.spec.length)
    )
    held = longest.buckets.items()
    return [tally for at, tally in held if before is None or longest.start_of(at + 1) <= before]


def _is_aligned(config: Config, window: Window) -> bool:
    """Whether a pair is in the same bucket as its prediction, or both windows still hold all."""
    if window.spec.by_events:
        return window.start <= 0
    return not config.join or config.join.place_at == "prediction"
