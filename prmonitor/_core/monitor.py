"""The core that `run`, `report` and `backtest` all drive: batches in, snapshots and alerts out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Config
from prmonitor._core.admission import admit
from prmonitor._core.briefings import Schedule, brief, needs_briefings
from prmonitor._core.model import Model, ModelView
from prmonitor._core.models import Models, References, by_model
from prmonitor._events.batch import Batch, Reject
from prmonitor._join.dedupe import Deduplicator
from prmonitor._join.joiner import Joiner
from prmonitor._join.ledger import Ledger
from prmonitor._join.matcher import ALL_READ, Matched, Matcher
from prmonitor._join.totals import JoinTotals
from prmonitor._join.unlabelled import split

# The rows of the intake's counters, after all predictions. Each is by predicted class.
LABELLED, SETTLED = 1, 2  # the last is those with a label or the default


@dataclass(frozen=True)
class Snapshot:
    config: Config
    models: dict[str, ModelView]
    intake: dict[str, ModelView]  # with a join: all predictions, labelled or not
    join: JoinTotals | None
    duplicates: int | None  # where ids are matched
    exceeded: dict[str, int]


class Monitor:
    def __init__(
        self,
        config: Config,
        references: References | None = None,
        ledger: Ledger | None = None,
        *,
        in_order: bool = True,
        judged: bool = True,
    ) -> None:
        """Unless the input comes roughly `in_order` of time, no wait ends before it does."""
        self.config = config
        self.exceeded: Counter[str] = Counter()
        self.scored = Models(config, references or {}, self.exceeded, judged=judged)
        self.intake = Models(
            config, references or {}, self.exceeded, judged=judged, unlabelled=True
        )
        self.schedule, self._briefs = Schedule(), judged and needs_briefings(config)
        # The one place that asks whether ids are matched. Predictions ask for room as they come.
        self.ledger = ledger = ledger or Ledger.temporary()
        self.matcher = Matcher(ledger)
        self._gate = self.intake if config.counts_unlabelled else self.scored
        self._splitting = config.counts_unlabelled and not config.join
        if config.join:
            self.matcher = Joiner(config, ledger, self._position, in_order)
        elif config.dedupe:
            self.matcher = Deduplicator(config.dedupe, ledger, in_order)

    @property
    def unsaved_ids(self) -> int:
        return len(self.ledger.changes)

    def flush(self) -> None:
        """For a ledger that no store saves."""
        self.ledger.flush()

    def configure(self, config: Config, references: References, now: int | None = None) -> None:
        """Takes new alert settings, and judges the open steps by them."""
        self.config, self._briefs = config, needs_briefings(config)
        self.scored.configure(config, references)
        self.intake.configure(config, references)
        self.preview(now)

    def add(self, batch: Batch, now: int = 0, unread: int = ALL_READ) -> tuple[int, list[Reject]]:
        """Returns how many events were taken in, and the rows that a limit refused."""
        events, rejects = 0, []
        detail = "limits.models, groups or series leaves no room for {}".format
        for part, refused in admit(self._gate, batch, self._make_room):
            if refused is not None:
                where = zip(
                    part.origin[refused].tolist(), part.segment[refused].tolist(), strict=True
                )
                rejects += [Reject(at, "limit", detail(part.segments[code])) for at, code in where]
                part = part.take(~refused)
            events += int(part.count.sum())
            for rows, due in self.schedule.cut(part) if self._briefs else [(part, False)]:
                self._count(self.matcher.add(rows, unread) if len(rows) else (), now)
                if due:
                    self._brief()
        return events, rejects

    def finish(self, now: int = 0, *, everything: bool = False) -> None:
        """The input is over: ends the waits that are over by its newest time, or all."""
        self._count(self.matcher.finish(everything), now)

    def preview(self, now: int | None = None, *, only_due: bool = False) -> bool:
        """Judges open steps as they stand. With no `now`, the input is over."""
        due = [m for m in self.watched() if not only_due or now is None or m.preview_due(now)]
        for model in due:
            model.preview(now)
        return bool(due)

    def firing(self) -> list[Alert]:
        return [a for model in self.watched() for a in model.watch.firing.values()]

    def watched(self) -> list[Model]:
        """The models of pairs, and those of all predictions that a rule judges."""
        intakes = (m for m in self.intake.by_name.values() if m.watch.rules or m.watch.firing)
        return [*self.scored.by_name.values(), *intakes]

    def take_ended(self) -> list[Alert]:
        """The alerts that have ended since the last call. One that a preview ended comes again."""
        return self.scored.take_ended() + self.intake.take_ended()

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.config,
            self.scored.views(),
            self.intake.views(),
            self.matcher.totals.view() if self.config.join else None,
            None if type(self.matcher) is Matcher else self.matcher.totals.duplicates,
            dict(self.exceeded),
        )

    def _count(self, results: Iterable[Matched], now: int) -> None:
        if self._splitting:
            results = (split(result.pairs) for result in results)
        for pairs, predictions, labelled, defaulted in results:
            self.intake.add(predictions, now)
            for rows, batch in (([LABELLED, SETTLED], labelled), ([SETTLED], defaulted)):
                for name, part in by_model(batch):
                    if name in self.intake.by_name:
                        self.intake.by_name[name].add_to_counters(rows, part)
            self.scored.add(pairs, now)

    def _brief(self) -> None:
        for name, intake in self.intake.by_name.items():
            totals = self.matcher.totals.models.get(name)
            lag = totals.recent_delay if totals else None
            brief(self.config, intake, self.scored.by_name.get(name), lag or 0)

    def _make_room(self, name: str, time: int) -> None:
        gate, limits = self._gate, self.config.limits
        crowded = name not in gate.by_name or gate.budget.series >= limits.series
        # Late labels can leave the pairs' clock far behind, so what still predicts is not idle.
        if crowded and self.intake.evict(time) | self.scored.evict(time, self.intake.by_name):
            self.matcher.totals.keep(self.scored.by_name.keys() | self.intake.by_name.keys())
        if intake := self.intake.by_name.get(name):
            intake.make_room(time)
        if scored := self.scored.by_name.get(name):
            scored.make_room(time, intake.counts.slots.layout.slots if intake else ())

    def _position(self, name: str) -> int:
        model = self.scored.by_name.get(name)
        return model.counts.position if model else 0
