"""A set of models, and which of them each row belongs to."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.reference import Reference
from prmonitor._config.schema import Alerts, Config
from prmonitor._core.model import Model, ModelView
from prmonitor._count.slots import Budget
from prmonitor._events.batch import Batch, Segment
from prmonitor._events.columns import runs

# By the path in the config, and then by the model named in that file.
References = Mapping[str, Mapping[str, Reference]]


class Models:
    def __init__(
        self,
        config: Config,
        references: References,
        exceeded: Counter[str],
        *,
        judged: bool,
        unlabelled: bool = False,
    ) -> None:
        self.by_name: dict[str, Model] = {}
        self.budget = Budget(config.limits, exceeded)
        self.ended: list[Alert] = []  # of models that have been dropped
        self._judged, self._unlabelled = judged, unlabelled
        self.configure(config, references)

    def configure(self, config: Config, references: References) -> None:
        self._config, self._references = config, references
        self._model_config = config if self._judged else without_rules(config)
        for model in self.by_name.values():
            model.configure(self._model_config, self.reference(model.name))

    def create(self, name: str) -> Model:
        config, reference = self._model_config, self.reference(name)
        self.by_name[name] = Model(name, config, self.budget, reference, self._unlabelled)
        return self.by_name[name]

    def evict(self, time: int, active: Collection[str] = ()) -> bool:
        """Drops models that have long been silent, which is done only when room is needed."""
        silent = [
            m
            for m in self.by_name.values()
            if time - m.counts.clock > self._config.limits.forget_after and m.name not in active
        ]
        for model in silent:
            model.watch.enter(time, lambda model=model: model.counts)  # type: ignore[misc]
        idle = [model for model in silent if not model.watch.firing]
        for model in idle:
            del self.by_name[model.name]
            self.ended += model.take_ended()
            model.counts.slots.release(range(len(model.counts.slots)))
        return bool(idle)

    def take_ended(self) -> list[Alert]:
        ended, self.ended = self.ended, []
        return ended + [alert for model in self.by_name.values() for alert in model.take_ended()]

    def add(self, batch: Batch, now: int) -> None:
        for name, rows in by_model(batch):
            (self.by_name.get(name) or self.create(name)).add(rows, now)

    def views(self) -> dict[str, ModelView]:
        return {name: self.by_name[name].view() for name in sorted(self.by_name)}

    def holds(self, segment: Segment) -> bool:
        model = self.by_name.get(segment.model)
        return model is not None and segment in model.counts.slots

    def reference(self, name: str) -> Reference:
        drop = self._config.model(name).alerts.drop
        file = self._references.get(drop.reference, {}) if drop and drop.reference else {}
        if name == "default" and len(file) == 1:  # events that name no model
            [name] = file
        return file.get(name) or file.get("default") or Reference()


def without_rules(config: Config) -> Config:
    quiet = Alerts(segment=None, estimate=None, drop=None)
    models = {name: replace(model, alerts=quiet) for name, model in config.models.items()}
    return replace(config, alerts=quiet, models=models)


def by_model(batch: Batch) -> Iterator[tuple[str, Batch]]:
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
