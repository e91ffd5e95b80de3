"""Which rules watch a model, which are still learning, and which are off."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypedDict

from prmonitor._aggregate.reference import NO_REFERENCE
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.watchdog import INPUT, NO_DATA, summaries
from prmonitor._config.schema import Config
from prmonitor._events.time import rfc3339
from prmonitor._pipeline.snapshot import ModelSnapshot
from prmonitor._views.schema import Json


class RuleStatus(TypedDict):
    rule: str
    state: Literal["watching", "learning", "off"]
    until: str | None  # while it learns, if that can be known
    note: str | None


def rule_statuses(model: ModelSnapshot) -> list[RuleStatus]:
    statuses = []
    for rule in summaries():
        status = RuleStatus(rule=rule, state="off", until=None, note=None)
        if learning := model.learning.get(rule):
            until = None if learning.until is None else rfc3339(learning.until)
            status = RuleStatus(rule=rule, state="learning", until=until, note=learning.note)
        elif rule in model.learning:
            status["state"] = "watching"
        statuses.append(status)
    return statuses


def unwatched(models: Iterable[ModelSnapshot]) -> list[Json]:
    """Each thing that some rule has yet to learn, said once for all the models that wait for it."""
    waiting: dict[str, list[tuple[str, str, int | None]]] = {}
    for model in models:
        for rule, learning in model.learning.items():
            if learning:
                waiting.setdefault(learning.note, []).append((rule, model.name, learning.until))
    return [
        {
            "note": note,
            "rules": list(dict.fromkeys(rule for rule, _, _ in own)),
            "models": list(dict.fromkeys(name for _, name, _ in own)),
            "until": max((until for _, _, until in own if until), default=None),
        }
        for note, own in waiting.items()
    ]


def configured_rules(config: Config) -> Iterator[str]:
    """For `check`: a line for each model with rules of its own, and what the rules must learn."""
    notes: dict[str, str] = {}
    others = "other models" if config.models else "every model"
    own = {name: model.alerts for name, model in config.models.items()}
    for whose, settings in (*own.items(), (others, config.alerts)):
        on = {
            rule.name: rule.learns
            for rule in RULES
            if rule.configured(settings, config, NO_REFERENCE)
            and (config.counts_unlabelled or not rule.unlabelled)
        }
        if silence := NO_DATA.of(settings):
            on[NO_DATA.key] = "" if silence.after else "It learns each model's pauses for a week."
        if INPUT.of(config.alerts):
            on[INPUT.key] = ""
        off = [rule for rule in summaries() if rule not in on]
        yield f"Rules for {whose}: {', '.join(on) or 'none'}. Off: {', '.join(off) or 'none'}."
        notes |= on
    yield from (f"  {rule}: {note}" for rule, note in notes.items() if note)
