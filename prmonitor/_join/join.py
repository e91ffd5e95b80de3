"""The stage between the input and the counts, which matches ids if the config asks for that."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache

import msgspec
import numpy as np
from msgspec import Struct, field, structs

from prmonitor._config.schema import Config
from prmonitor._events.batch import NO_CLASS, PAIR, PREDICTION, Batch, Segment
from prmonitor._events.fields import ATTRIBUTE, EXAMPLE_ID
from prmonitor._events.time import NEVER, SECOND
from prmonitor._join.store import Entry, Held, JoinStore, Name, keys_of
from prmonitor._join.watermark import Watermarks

ALL_READ = -NEVER


class ModelTotals(Struct):
    """What has become of one model's predictions."""

    waiting: int = 0
    expired: int = 0
    defaulted: int = 0
    corrections: int = 0
    pairs: int = 0  # and so the next one's sequence number
    newest: int = NEVER  # prediction's time
    # By segment and class, as the join's store names them: the predictions since the last pair.
    unpaired: dict[tuple[Name, Name], int] = {}


class JoinState(Struct):
    """All that the join keeps besides its ids. A label belongs to no model until it is paired."""

    models: dict[str, ModelTotals] = {}
    labels: int = 0
    labels_waiting: int = 0
    labels_unmatched: int = 0
    duplicates: int = 0
    watermarks: Watermarks = field(default_factory=Watermarks)


class Join:
    """Takes a batch of decoded events, and gives batches of predictions, pairs and retractions.

    What it gives depends only on the order of the events, and never on how they were batched. It
    knows nothing of counts or alerts. Its ids are in a `JoinStore`, and the rest in `state`.

    This class matches no ids, and lets every event through. `Deduplicator` drops repeats,
    `Reviser` also replaces updated rows, and `LabelJoin` pairs predictions with separate labels.
    """

    def __init__(self, config: Config, state: JoinState, store: JoinStore, in_order: bool) -> None:
        """Unless the events come roughly `in_order` of time, no wait ends before `finish`."""
        self.state, self.store = state, store
        self._in_order = in_order
        self._shown: dict[str, ModelTotals] = {}
        self._changed = set(state.models)
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Takes new settings for models."""
        self._config = config

    def process(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Batch]:
        """Other sources have yet to give their events from the time `unread` on.

        Rows that already have a `kind` pass as they are, so a join's output can be counted twice.
        """
        batch = batch if batch.id is None else batch.without_ids()
        if self._config.counts_unlabelled and batch.kind is None:
            batch = replace(batch, kind=PREDICTION | PAIR * (batch.actual != NO_CLASS))
        yield batch

    def finish(self, everything: bool) -> Iterator[Batch]:
        """The input is over. Ends the waits that are over by its newest time, or all of them."""
        return iter(())

    def forget_all_but(self, models: Collection[str]) -> None:
        """Keeps the totals of those, and of any whose predictions still wait."""
        for name in [n for n, own in self.state.models.items() if not own.waiting]:
            if name not in models:
                del self.state.models[name]
                self._shown.pop(name, None)

    def delete_model(self, name: str) -> None:
        """With its predictions that still wait, since their labels would bring it back."""
        text = self.store.text

        @cache
        def is_other(segment: Name) -> bool:
            return msgspec.json.decode(text(segment), type=Segment).model != name

        def without_model(entry: Entry) -> Entry | None:
            others = [made for made in entry.predictions if is_other(made.segment)]
            if (entry.predictions and not others) or (
                entry.row and not is_other(entry.row.segment)
            ):
                return None
            return structs.replace(entry, predictions=others)

        self.store.rewrite(without_model)
        self.state.models.pop(name, None)
        self._shown.pop(name, None)

    def erase(self, ids: list[str], segments: Iterable[Segment]) -> set[tuple[str, str, str]]:
        """Takes ids and attributes out of their entries. Returns each id, column and value.

        An entry stays under its hash until it expires, so that its event is still counted once.
        """
        store, found = self.store, set()
        for scope in {"", *map(scope_of, segments)}:
            keys = keys_of([id_ and scope + id_ for id_ in ids])
            store.fetch(filter(None, keys))
            for id_, held in zip(ids, map(store.changes.get, keys), strict=True):
                if held and held.entry:
                    taken = store.drop_columns(held.entry, (EXAMPLE_ID, ATTRIBUTE))
                    found |= {(id_, column, value) for column, value in taken}
        return found

    def snapshot(self) -> JoinState:
        """A copy of the totals that any thread may read. Only changed models are copied anew."""
        for name in self._changed & self.state.models.keys():
            self._shown[name] = structs.replace(self.state.models[name], unpaired={})
        self._changed.clear()
        return structs.replace(self.state, models=dict(self._shown))


class Deduplicator(Join):
    """Drops events whose id has been seen for the same model and version."""

    def __init__(self, config: Config, state: JoinState, store: JoinStore, in_order: bool) -> None:
        super().__init__(config, state, store, in_order)
        self._within = -(-config.dedupe.within // SECOND) if config.dedupe and in_order else -NEVER

    def process(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Batch]:
        return super().process(self._firsts(batch, unread))

    def _firsts(self, batch: Batch, unread: int) -> Batch:
        store, first = self.store, np.ones(len(batch), bool)
        for row, (key, second) in enumerate(self._keys(batch, unread)):
            held = store.changes.get(key)
            if held and held.entry:
                first[row] = False
            elif key:
                store.start(key, Held(0, Entry(timed=False), held.place if held else None), second)
        self.state.duplicates += len(batch) - int(first.sum())
        return batch.take(first)

    def _keys(self, batch: Batch, unread: int) -> Iterator[tuple[bytes, int]]:
        """Each row's key and the second to remember it from. Old ids expire as the rows go by."""
        assert batch.id is not None
        store, every = self.store, np.ones(len(batch), bool)
        scopes = list(map(scope_of, batch.segments))
        rows = zip(batch.segment.tolist(), batch.id.tolist(), strict=True)
        keys = keys_of([id_ and scopes[segment] + id_ for segment, id_ in rows])
        store.fetch(filter(None, keys))
        # Remembered from the newest time so far: an old event's repeat may follow just as late.
        newest, _ = self.state.watermarks.predictions.follow(every, batch.time, batch.time)
        seconds = ((time // SECOND).tolist() for time in (newest, np.minimum(newest, unread)))
        for key, second, passed in zip(keys, *seconds, strict=True):
            if store.oldest < passed - self._within:
                for old, over in store.take_started_before(passed - self._within):
                    if over.entry and (over.entry.predictions or over.entry.label):
                        store.start(old, over, passed)  # a join's, kept for when it is on again
                    else:
                        over.entry = None
            yield key, second


def scope_of(segment: Segment) -> str:
    """What stands before an id in its key, where repeats count only within a model's version."""
    return f"\0{segment[:2]!r}"
