"""All that judging changes, so that a copy can be judged and thrown away."""

from dataclasses import dataclass, field, replace

from prmonitor._alerts.alert import Alert, Identity, Outcome
from prmonitor._alerts.dispersion import Dispersion
from prmonitor._alerts.history import History
from prmonitor._alerts.presence import Presence
from prmonitor._alerts.state import State
from prmonitor._events.columns import Ints
from prmonitor._events.time import NEVER
from prmonitor._measures.confusion import NO_COUNTS, Confusion


@dataclass
class Memory:
    states: dict[str, State] = field(default_factory=dict)  # by rule
    presence: Presence = field(default_factory=Presence)
    dispersion: Dispersion = field(default_factory=Dispersion)
    history: History = ()
    totals: Ints = field(default_factory=NO_COUNTS.copy)  # of all that has entered the history
    firing: dict[Identity, Alert] = field(default_factory=dict)
    began: dict[Identity, int] = field(default_factory=dict)  # the step at which each started
    ended: list[Alert] = field(default_factory=list)
    judged_until: int = NEVER
    steps: int = 0

    def state(self, rule: str, kind: type[State], slots: int) -> State:
        if rule not in self.states:
            self.states[rule] = kind()
        return self.states[rule].fit(slots)

    def end(self, identity: Identity, time: int, outcome: Outcome) -> None:
        self.ended.append(self.firing.pop(identity).ended(time, outcome))
        self.began.pop(identity, None)

    def forget(self, slots: Ints) -> None:
        self.history = tuple(b._replace(tally=b.tally.without(slots)) for b in self.history)
        self.totals = Confusion(self.totals).without(slots).counts
        for state in (*self.states.values(), self.presence, self.dispersion):
            state.forget(slots)

    def copy(self) -> "Memory":
        return replace(
            self,
            states={name: state.copy() for name, state in self.states.items()},
            presence=self.presence.copy(),
            dispersion=self.dispersion.copy(),
            firing=dict(self.firing),
            began=dict(self.began),
            ended=[],
        )
