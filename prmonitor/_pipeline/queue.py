"""A bounded random sample of the predictions that wait for a label, and which to label next."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from hashlib import blake2b
from heapq import nsmallest
from itertools import groupby
from typing import NamedTuple, TypedDict

import numpy as np
from msgspec import Struct

from prmonitor._events.batch import DEFAULTED, NO_CLASS, PREDICTION, Batch, Segment
from prmonitor._events.class_sets import without_empty_predictions
from prmonitor._events.columns import encoded, values_of
from prmonitor._events.fields import EXAMPLE_ID, JUDGE
from prmonitor._events.time import DAY, NEVER
from prmonitor._stats.allocation import AGREED, DISPUTED, UNJUDGED, bands, shares

ROOM = 10_000  # ids that a daemon keeps at a trim, and rows from one trim to the next
_EVEN = 0  # in place of a stratum's key, for all the models that are sampled evenly


class Item(TypedDict):
    id: str
    model: str
    prediction: str | None


class Waits(NamedTuple):
    """How long the join keeps a prediction for its label."""

    usual: int
    own: Mapping[str, int] = {}  # by model

    def of(self, model: str) -> int:
        return self.own.get(model, self.usual)

    @property
    def longest(self) -> int:
        return max([self.usual, *self.own.values()])


class Stratum(Struct, array_like=True, gc=False):
    segment: Segment
    prediction: str | None
    band: int
    verdict: int
    predictions: int = 0
    labels: int = 0
    errors: int = 0
    asked: int = 0  # ids that were handed out, and have no label yet


class Candidate(Struct, frozen=True, array_like=True, gc=False):
    rank: int  # a hash of its id. The lowest are kept, and are handed out first.
    time: int
    strata: tuple[int, ...]  # one for each model and version that predicted it


class LabelQueue(Struct):
    """It reads the join's rows, and depends only on their order."""

    strata: dict[int, Stratum] = {}  # by a hash of what each is of
    waiting: dict[str, Candidate] = {}
    handed_out: dict[str, Candidate] = {}
    # By model, when it last predicted an id that another version or model did. Labels that are
    # chosen by the one's predictions would be a biased sample of the other's.
    sharing: dict[str, int] = {}
    newest: int = NEVER
    rows: int = 0  # since the last trim

    def add(self, batch: Batch, waits: Waits, room: int = ROOM) -> None:
        if EXAMPLE_ID not in batch.extra or batch.kind is None:
            return
        batch, period = without_empty_predictions(batch), max(waits.longest, 7 * DAY)
        names = [*batch.classes, None]
        judged = values_of(batch.extra.get(JUDGE, [None] * len(batch)))
        band = bands(np.asarray(batch.extra.get("score", np.full(len(batch), np.nan))))
        columns = batch.segment, batch.predicted, band, batch.actual, batch.count, batch.time
        numbers = (column.tolist() for column in (*columns, np.asarray(batch.kind)))
        keys: dict[tuple[int, int, int, int], int] = {}
        for id_, judge, segment, name, level, label, count, time, kind in zip(
            values_of(batch.extra[EXAMPLE_ID]), judged, *numbers, strict=True
        ):
            if time > self.newest:
                if time // period > self.newest // period:
                    self._halve()
                self.newest = time
            verdict = UNJUDGED if judge is None else AGREED if judge == names[name] else DISPUTED
            if (key := keys.get((segment, name, level, verdict))) not in self.strata:
                new = Stratum(batch.segments[segment], names[name], level, verdict)
                key = keys[segment, name, level, verdict] = self._admit(new, room)
            stratum = self.strata[key]
            # A row of neither kind moves a prediction, or its label, to a later verdict's stratum.
            if kind & PREDICTION or label == NO_CLASS:
                stratum.predictions += count
                if id_ and count > 0:
                    self._offer(id_, time, key)
            if label != NO_CLASS:
                if not kind & DEFAULTED:
                    stratum.labels += count
                    stratum.errors += count * (label != name)
                self.remove([id_])
            self.rows += 1
            if self.rows >= room:
                self._trim(waits, room)

    def choose(self, n: int, model: str | None, waits: Waits, now: int = NEVER) -> list[Item]:
        """Among those with enough of their wait left for a person to answer.

        Any first part of them is well shared too.
        """
        wanted = {k: s for k, s in self.strata.items() if model in (None, s.segment.model)}
        if not wanted:
            return []
        pools = {key: self._pool(key) for key in wanted}
        part, had = defaultdict[int, float](float), defaultdict[int, int](int)
        for (key, stratum), share in zip(wanted.items(), _shares([*wanted.values()]), strict=True):
            part[pools[key]] += max(share, 1e-12)
            had[pools[key]] += stratum.labels + stratum.asked
        turns, since = [], {}
        for key, stratum in wanted.items():
            wait = waits.of(stratum.segment.model)
            since[key] = max(now, self.newest) - wait + min(wait // 4, DAY)
        for id_, candidate in sorted(self.waiting.items(), key=lambda item: item[1].rank):
            if keys := [k for k in candidate.strata if k in wanted and candidate.time >= since[k]]:
                pool = pools[keys[0]]
                had[pool] += 1
                turns.append(((had[pool] - 0.5) / part[pool], candidate.rank, id_, keys[0]))
        return [
            {"id": id_, "model": wanted[key].segment.model, "prediction": wanted[key].prediction}
            for _, _, id_, key in nsmallest(n, turns)
        ]

    def hand_out(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            if candidate := self.waiting.pop(id_, None):
                self.handed_out[id_] = candidate
                self.strata[candidate.strata[0]].asked += 1

    def remove(self, ids: Iterable[str]) -> None:
        for id_ in ids:
            self.waiting.pop(id_, None)
            if candidate := self.handed_out.pop(id_, None):
                self.strata[candidate.strata[0]].asked -= 1

    def erase(self, ids: Container[str] | None) -> None:
        """Removes every trace of these ids, or of all."""
        self.remove([id_ for id_ in (*self.waiting, *self.handed_out) if ids is None or id_ in ids])

    def forget(self, model: str) -> None:
        """Removes that model, and the ids that it predicted."""
        gone = {key for key, stratum in self.strata.items() if stratum.segment.model == model}
        held = (self.waiting | self.handed_out).items()
        self.remove([id_ for id_, candidate in held if gone.intersection(candidate.strata)])
        self.strata = {key: each for key, each in self.strata.items() if key not in gone}
        self.sharing.pop(model, None)

    def _admit(self, new: Stratum, room: int) -> int:
        """Once there are too many, as with free text, a model's further strata are one."""
        key = _hash(repr((tuple(new.segment), new.prediction, new.band, new.verdict)))
        if key not in self.strata and len(self.strata) >= room:
            key, new.prediction = _hash(new.segment.model), None
        self.strata.setdefault(key, new)
        return key

    def _offer(self, id_: str, time: int, key: int) -> None:
        held = self.handed_out if id_ in self.handed_out else self.waiting
        if not (known := held.get(id_)):
            self.waiting[id_] = Candidate(_hash(id_), time, (key,))
            return
        own = self.strata[key].segment[:2]
        if others := [k for k in known.strata if self.strata[k].segment[:2] != own]:
            self.sharing |= {self.strata[k].segment.model: self.newest for k in (*others, key)}
        if held is self.waiting:
            held[id_] = Candidate(known.rank, min(known.time, time), (*others, key))

    def _pool(self, key: int) -> int:
        """What the stratum is sampled as a part of."""
        return _EVEN if self.strata[key].segment.model in self.sharing else key

    def _trim(self, waits: Waits, room: int) -> None:
        """Drops what is past its wait, and then the highest ranks of the fullest strata."""
        since = {key: self.newest - waits.of(s.segment.model) for key, s in self.strata.items()}

        def is_waiting(each: Candidate) -> bool:
            return any(each.time >= since[key] for key in each.strata)

        self.rows = 0
        self.sharing = {m: at for m, at in self.sharing.items() if at >= self.newest - waits.of(m)}
        self.remove([id_ for id_, each in self.handed_out.items() if not is_waiting(each)])
        self.remove(list(self.handed_out)[:-room])  # which only another version could bring back
        pools = {key: self._pool(key) for key in self.strata}
        live = sorted(
            (pools[each.strata[0]], each.rank, id_)
            for id_, each in self.waiting.items()
            if is_waiting(each)
        )
        own = (enumerate(group) for _, group in groupby(live, key=lambda entry: entry[0]))
        kept = sorted((place, rank, id_) for group in own for place, (_, rank, id_) in group)
        self.waiting = {id_: self.waiting[id_] for _, _, id_ in kept[:room]}

    def _halve(self) -> None:
        """So that the shares follow recent predictions, and idle strata go."""
        held = {
            key for c in (*self.waiting.values(), *self.handed_out.values()) for key in c.strata
        }
        for each in self.strata.values():
            each.predictions, each.labels = each.predictions // 2, each.labels // 2
            each.errors //= 2
        self.strata = {k: s for k, s in self.strata.items() if s.predictions > 0 or k in held}


def _shares(strata: list[Stratum]) -> list[float]:
    found: list[float] = shares(
        segment=encoded([each.segment for each in strata]).codes,
        series=encoded([(each.segment, each.prediction) for each in strata]).codes,
        band=np.array([each.band for each in strata]),
        verdict=np.array([each.verdict for each in strata]),
        counts=np.array([(each.predictions, each.labels, each.errors) for each in strata], float).T,
    ).tolist()
    return found


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=7, person=b"queue").digest())
