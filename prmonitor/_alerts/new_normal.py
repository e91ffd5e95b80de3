"""Makes a fallen level the baseline: by an entry in the config, or by accepting an incident."""

from collections.abc import Iterable

import numpy as np

from prmonitor._alerts.drop_state import DropState
from prmonitor._alerts.history import History
from prmonitor._alerts.steps import Steps
from prmonitor._config.schema import Accept
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS, widen


def accept_entries(state: DropState, steps: Steps, entries: Iterable[Accept]) -> None:
    """Starts afresh the streams for which an `accept` entry has come due."""
    latest = np.zeros(len(steps.layout))
    for entry in entries:
        if entry.since <= steps.end:
            named = np.isin(steps.layout.names, entry.classes) if entry.classes else True
            latest = np.maximum(latest, int(entry.since) * (named & steps.layout.owned))
    due = (latest > state.accepted[0]) & (state.born[0] > 0)
    for name, array in state.arrays().items() if due.any() else ():
        if name not in ("seeded", "accepted"):
            array[..., due] = 0
    state.born[:, due], state.settles_at[:, due] = steps.end, steps.end + DAY
    state.pending_since[:, due] = steps.end - steps.length
    state.accepted = np.maximum(state.accepted, latest)


def adopt(state: DropState, history: History, now: int) -> None:
    """Takes accepted levels as the baselines, in the streams whose labels have shown them."""
    due = (state.normal_until > 0) & (state.normal_until <= now)
    since = state.normal_since.copy()
    for name, array in state.arrays().items():
        if name not in ("seeded", "accepted"):
            array[..., due] = 0
    for block in history:
        counts, inside = widen(block.tally.counts, due.shape[1]), due & (since <= block.start)
        state.own_trials += counts[:HITS] * inside
        state.own_errors += (counts[:HITS] - counts[HITS]) * inside
    state.born[due] = state.pending_since[due] = state.accepted[:, due.any(axis=0)] = now
    state.settles_at[due] = now + DAY
