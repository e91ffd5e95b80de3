"""The core that `run`, `report` and `backtest` all drive: batches in, snapshots and alerts out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.drop import Reference
from prmonitor._batch import Batch, Reject, runs
from prmonitor._config.schema import Alerts, Config
from prmonitor._count.slots import Budget
from prmonitor._join.joiner import Joiner
from prmonitor._join.ledger import Ledger
from prmonitor._join.output import JoinTotals
from prmonitor._model import Model, ModelView

# By the path in the config, and then by the model named in that file.
References = Mapping[str, Mapping[str, Reference]]


@dataclass(frozen=True)
class Snapshot:
    config: Config
    models: dict[str, ModelView]
    intake: dict[str, ModelView]  # with a join: `predicted` is all predictions, `actual` labelled
    join: JoinTotals | None
    exceeded: dict[str, int]


class Models:
    """Deals each batch out to its models."""

    def __init__(self, config: Config, references: References, *, judged: bool) -> None:
        self._judged = judged
        self.by_name: dict[str, Model] = {}
        self.budget = Budget(config.limits)
        self._config = config
        self._references = references

    def configure(self, config: Config, references: References) -> None:
        self._config, self._references = config, references
        for model in self.by_name.values():
            model.configure(self._model_config, self._reference(model.name))

    def create(self, name: str) -> Model:
        self.by_name[name] = Model(name, self._model_config, self.budget, self._reference(name))
        return self.by_name[name]

    def add(self, batch: Batch, now: int) -> list[Batch]:
        """Returns the rows for which a limit left no room."""
        refusals = []
        for name, rows in _by_model(batch):
            if name not in self.by_name and not self._make_room(now):
                refusals.append(rows)
                continue
            model = self.by_name.get(name) or self.create(name)
            refusals += model.add(rows, now)
            if not len(model.counts.slots):
                del self.by_name[name]
        return refusals

    def views(self) -> dict[str, ModelView]:
        return {name: self.by_name[name].view() for name in sorted(self.by_name)}

    @property
    def _model_config(self) -> Config:
        return self._config if self._judged else without_rules(self._config)

    def _make_room(self, now: int) -> bool:
        """A silent model keeps its baselines, unless a new one needs its place."""
        limits = self._config.limits
        if len(self.by_name) >= limits.models or self.budget.series >= limits.series:
            for model in list(self.by_name.values()):
                if now - model.fed_at > limits.forget_after and not model.judge.current.firing:
                    slots = self.by_name.pop(model.name).counts.slots
                    slots.release(range(len(slots)))
        if len(self.by_name) >= limits.models:
            self.budget.exceeded["models"] += 1
            return False
        return True

    def _reference(self, name: str) -> Reference:
        drop = self._config.model(name).alerts.drop
        file = self._references.get(drop.reference, {}) if drop and drop.reference else {}
        return file.get(name) or file.get("default", {})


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

    def configure(self, config: Config, references: References) -> None:
        """Takes new alert settings."""
        self.config = config
        self.scored.configure(config, references)
        self.intake.configure(config, references)

    def add(self, batch: Batch, now: int = 0) -> tuple[int, list[Reject]]:
        """Returns how many events were taken in, and the rows that a limit refused."""
        events = int(batch.count.sum())
        if self.joiner and len(batch):
            batch, intake = self.joiner.add(batch, now)
            self.intake.add(intake, now)
        rejects = []
        for refused in self.scored.add(batch, now):
            events -= int(refused.count.clip(min=0).sum())
            for origin, code in zip(refused.origin.tolist(), refused.segment, strict=True):
                detail = (
                    f"limits.models, groups or series leaves no room for {batch.segments[code]}"
                )
                rejects.append(Reject(origin, "limit", detail))
        return max(events, 0), rejects

    def expire(self, now: int, watermark: int) -> bool:
        """Ends waits by that watermark, if the ledger is flushed. True if more are over."""
        if not self.joiner:
            return False
        defaulted, more = self.joiner.expire(watermark)
        self.scored.add(defaulted, now)
        return more

    def preview(self, now: int | None = None) -> bool:
        """Judges open steps: those that have stayed open until `now`, or else all."""
        due = [m for m in self.scored.by_name.values() if now is None or m.preview_due(now)]
        for model in due:
            model.preview()
        return bool(due)

    def firing(self) -> list[Alert]:
        judges = (model.judge for model in self.scored.by_name.values())
        return [alert for judge in judges for alert in judge.current.firing.values()]

    def take_ended(self) -> list[Alert]:
        """The alerts that have ended since the last call. One that a preview ended comes again."""
        ended = []
        for model in self.scored.by_name.values():
            for verdicts in filter(None, (model.judge.final, model.judge.provisional)):
                ended += verdicts.ended
                verdicts.ended = []
        return ended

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


def without_rules(config: Config) -> Config:
    quiet = Alerts(drop=None)
    models = {name: replace(model, alerts=quiet) for name, model in config.models.items()}
    return replace(config, alerts=quiet, models=models)


def _by_model(batch: Batch) -> Iterator[tuple[str, Batch]]:
    """Each model's rows in their order, and the models in order of arrival."""
    index: dict[str, int] = {}
    codes = [index.setdefault(segment.model, len(index)) for segment in batch.segments]
    names = list(index)
    if len(names) == 1 and len(batch):
        yield names[0], batch
    elif len(batch):
        model = np.array(codes, np.min_scalar_type(len(names)))[batch.segment]
        order = model.argsort(kind="stable")
        batch, model = batch.take(order), model[order]
        for rows in sorted(runs(model), key=lambda rows: order[rows.start]):
            yield names[model[rows.start]], batch.take(rows)
