"""The core that `run`, `report` and `backtest` all drive: batches in, snapshots and alerts out."""

from dataclasses import dataclass

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Config
from prmonitor._core.model import ModelView
from prmonitor._core.models import Models, References, by_model
from prmonitor._events.batch import Batch
from prmonitor._events.rejects import Reject
from prmonitor._join.joiner import Joiner
from prmonitor._join.ledger import Ledger
from prmonitor._join.output import JoinTotals


@dataclass(frozen=True)
class Snapshot:
    config: Config
    models: dict[str, ModelView]
    intake: dict[str, ModelView]  # with a join: `predicted` is all predictions, `actual` labelled
    join: JoinTotals | None
    exceeded: dict[str, int]


class Monitor:
    def __init__(
        self, config: Config, references: References | None = None, ledger: Ledger | None = None
    ) -> None:
        self.config = config
        self.scored = Models(config, references or {}, judged=True)
        self.intake = Models(config, references or {}, judged=False)
        self.joiner = None
        if config.join or config.dedupe:
            self.joiner = Joiner(config, ledger or Ledger.temporary(), self._position)

    def configure(self, config: Config, references: References, now: int | None = None) -> None:
        """Takes new alert settings, and judges the open steps by them."""
        self.config = config
        self.scored.configure(config, references)
        self.intake.configure(config, references)
        self.preview(now)

    def add(self, batch: Batch, now: int = 0) -> tuple[int, list[Reject]]:
        """Returns how many events were taken in, and the rows that a limit refused."""
        rejects = []
        refused = (self.intake if self.config.join else self.scored).refused(batch, now)
        if refused is not None:
            barred, batch = batch.take(refused), batch.take(~refused)
            detail = "limits.models, groups or series leaves no room for {}".format
            rows = zip(barred.origin.tolist(), barred.segment.tolist(), strict=True)
            rejects = [Reject(at, "limit", detail(batch.segments[code])) for at, code in rows]
        events = int(batch.count.sum())
        if self.joiner and len(batch):
            batch, predictions, labelled = self.joiner.add(batch, now)
            self.intake.add(predictions, now)
            for name, part in by_model(labelled):
                if name in self.intake.by_name:
                    self.intake.by_name[name].add_to_counters(part)
        self.scored.add(batch, now)
        return events, rejects

    def expire(self, now: int, watermark: int) -> bool:
        """Ends waits by that watermark, if the ledger is flushed. True if more are over."""
        if not self.joiner:
            return False
        defaulted, more = self.joiner.expire(watermark)
        self.scored.add(defaulted, now)
        if self.config.join and len(self.scored.by_name) > self.config.limits.models:
            self.scored.evict(now)  # the intake has made room, and these follow
            self.joiner.keep_totals_of(self.scored.by_name.keys() | self.intake.by_name.keys())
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
            self.joiner.view() if self.joiner else None,
            dict(self.scored.budget.exceeded + self.intake.budget.exceeded),
        )

    def _position(self, name: str) -> int:
        model = self.scored.by_name.get(name)
        return model.counts.position if model else 0
