"""The scores that a class was chosen from, as the columns that measures read."""

import math
from typing import Any, NamedTuple

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Refused
from prmonitor._decode.names import name_of, plain_names, positive_name, renaming
from prmonitor._events.columns import Column, Encoded, Floats


class Scores(NamedTuple):
    score: Floats  # the largest, or the one compared with the threshold
    vectors: list[Any] | None
    names: Encoded  # tuples: of the vector's places, or the two sides of the threshold


def score_columns(scores: Scores, events: Events, limits: Limits) -> dict[str, Column]:
    renamed = renaming(events)
    names = [own and final_names(own, renamed, limits.name_length) for own in scores.names.values]
    codes, score = scores.names.codes, scores.score
    columns: dict[str, Column] = {}
    if scores.vectors is None:
        columns["score_of"] = Encoded([sides and sides[1] for sides in names], codes)
    else:
        columns["scores"] = Encoded(scores.vectors, np.arange(len(score)))
        columns["score_classes"] = Encoded(names, codes)
        if positive := positive_name(events):
            places = [own.index(positive) if own and positive in own else -1 for own in names]
            rows = zip(scores.vectors, np.array(places)[codes].tolist(), strict=True)
            score = np.array([vector[at] if at >= 0 else math.nan for vector, at in rows])
    return columns | {"score": np.where(np.isinf(score), math.inf, score)}


def final_names(names: tuple[Any, ...], renamed: dict[str, str], longest: int) -> tuple[str, ...]:
    texts = plain_names(list(names), longest) or [_name(name, longest) for name in names]
    return tuple(map(renamed.get, texts, texts))


def _name(value: Any, longest: int) -> str:
    try:
        return name_of(value, "", longest)
    except Refused:
        return ""
