"""The core that `run`, `report` and `backtest` all drive: batches in, snapshots and alerts out."""

import copy
from dataclasses import dataclass

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Config
from prmonitor._core.model import ModelView
from prmonitor._core.models import Models, References, by_model
from prmonitor._events.batch import Batch
from prmonitor._events.rejects import Reject
from prmonitor._join.dedupe import Deduplicator
from prmonitor._join.joiner import Joiner
from prmonitor._join.ledger import Ledger
from prmonitor._join.matcher import Matcher
from prmonitor._join.totals import JoinTotals


@dataclass(frozen=True)
class Snapshot:
    config: Config
    models: dict[str, ModelView]
    intake: dict[str, ModelView]  # with a join: `predicted` is all predictions, `actual` labelled
    join: JoinTotals | None
    duplicates: int | None  # where ids are matched
    exceeded: dict[str, int]


class Monitor:
    def __init__(
        self, config: Config, references: References | None = None, ledger: Ledger | None = None
    ) -> None:
        self.config = config
        self.scored = Models(config, references or {}, judged=True)
        self.intake = Models(config, references or {}, judged=False)
        # The one place that asks whether ids are matched. Predictions ask for room as they come.
        self.ledger = ledger = ledger or Ledger.temporary()
        self.matcher, self._gate = Matcher(ledger), self.scored
        if config.join:
            self.matcher, self._gate = Joiner(config.join, ledger, self._position), self.intake
        elif config.dedupe:
            self.matcher = Deduplicator(config.dedupe, ledger)

    @property
    def unsaved_ids(self) -> int:
        return len(self.ledger.changes)

    def flush(self) -> None:
        """For a ledger that no store saves."""
        self.ledger.flush()

    def configure(self, config: Config, references: References, now: int | None = None) -> None:
        """Takes new alert settings, and judges the open steps by them."""
        self.config = config
        self.scored.configure(config, references)
        self.intake.configure(config, references)
        self.preview(now)

    def add(self, batch: Batch, now: int = 0) -> tuple[int, list[Reject]]:
        """Returns how many events were taken in, and the rows that a limit refused."""
        rejects = []
        refused = self._gate.refused(batch, now)
        if refused is not None:
            barred, batch = batch.take(refused), batch.take(~refused)
            detail = "limits.models, groups or series leaves no room for {}".format
            rows = zip(barred.origin.tolist(), barred.segment.tolist(), strict=True)
            rejects = [Reject(at, "limit", detail(batch.segments[code])) for at, code in rows]
        events = int(batch.count.sum())
        if len(batch):
            pairs, predictions, labelled = self.matcher.add(batch, now)
            self.intake.add(predictions, now)
            for name, part in by_model(labelled):
                if name in self.intake.by_name:
                    self.intake.by_name[name].add_to_counters(part)
            self.scored.add(pairs, now)
        return events, rejects

    def expire(self, now: int, watermark: int | None = None, *, backlog: bool = False) -> bool:
        """Ends waits, if no id is unsaved. True if more are over."""
        if watermark is None:
            watermark = self.matcher.watermark.time(live=not backlog)
        defaulted, more = self.matcher.expire(watermark)
        self.scored.add(defaulted, now)
        if self._gate is self.intake and len(self.scored.by_name) > self.config.limits.models:
            self.scored.evict(now)  # the intake has made room, and these follow
            self.matcher.totals.keep(self.scored.by_name.keys() | self.intake.by_name.keys())
        return more

    def preview(self, now: int | None = None, *, only_due: bool = False) -> bool:
        """Judges open steps as they stand. With no `now`, the input is over."""
        models = self.scored.by_name.values()
        due = [m for m in models if not only_due or now is None or m.preview_due(now)]
        for model in due:
            model.preview(now)
        return bool(due)

    def firing(self) -> list[Alert]:
        judges = (model.judge for model in self.scored.by_name.values())
        return [alert for judge in judges for alert in judge.current.firing.values()]

    def take_ended(self) -> list[Alert]:
        """The alerts that have ended since the last call. One that a preview ended comes again."""
        return [alert for model in self.scored.by_name.values() for alert in model.take_ended()]

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.config,
            self.scored.views(),
            self.intake.views(),
            copy.deepcopy(self.matcher.totals) if self._gate is self.intake else None,
            None if type(self.matcher) is Matcher else self.matcher.totals.duplicates,
            dict(self.scored.budget.exceeded + self.intake.budget.exceeded),
        )

    def _position(self, name: str) -> int:
        model = self.scored.by_name.get(name)
        return model.counts.position if model else 0
