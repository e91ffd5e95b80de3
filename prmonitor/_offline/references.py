"""The reference files that seed the drop rule's baselines."""

import dataclasses
import logging
from collections import Counter

from msgspec.structs import replace

from prmonitor._aggregate.reference import Reference, References
from prmonitor._alerts.rules.drop import reference_path
from prmonitor._config.events import Events
from prmonitor._config.schema import Alerts, Config
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._offline.replay import EVERYTHING, totals
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._sources.files.content import ReadOptions
from prmonitor._sources.files.inputs import Inputs
from prmonitor._views.input_warnings import CONFIG, FLAGS, guarded, signs
from prmonitor._views.terminal import count, progress

_log = logging.getLogger(__name__)
_KEPT_WHEN_PLAIN = (
    "group_by",
    "aliases",
    "class_names",
    "positive_class",
    "missing",
    "ignore_labels",
    "match_classes",
    "multilabel",
    "separator",
    "no_prediction",
)


def reference_paths(config: Config) -> list[str]:
    return list(dict.fromkeys(filter(None, map(reference_path, config.alert_sections))))


def load_references(
    config: Config,
    flags: ReadOptions | None = None,
    *,
    stopping: bool = True,
    notes: list[str] | None = None,
) -> References:
    """The daemon is not `stopping` for a guard, and only logs it. Each file adds a note."""
    references, style = {}, FLAGS if flags else CONFIG
    for path in reference_paths(config):
        with progress("Reading the reference"):
            snapshot = totals(*read_reference(path, config, flags, notes)).snapshot
        try:
            guarded(signs(snapshot, Counter(), style), style)
        except InputError as error:
            if stopping:
                raise InputError(f"the reference {path}: {error}") from None
            _log.warning("the reference %r: %s", path, str(error).replace("\n", ". "))
        references[path] = references_of(snapshot)
    return references


def references_of(snapshot: Snapshot) -> dict[str, Reference]:
    """From the totals of a file, by model."""
    return {
        name: Reference.of(model.figures(EVERYTHING).buckets, model.index, snapshot.config.limits)
        for name, model in snapshot.models.items()
    }


def read_reference(
    path: str, config: Config, flags: ReadOptions | None = None, notes: list[str] | None = None
) -> tuple[list[Batch], Config]:
    """Its events, with any scores and weights that it has, and the config to count them by.

    A reference is as often a test set with plain columns as a dump of the mapped stream.
    """
    flags = flags or ReadOptions()
    events = config.topics[0] if config.topics else config.events
    extra = [field.name for field in events.extra_fields()]
    extras = {*extra, *config.extras.attributes, *flags.columns} - {*CLASS_FIELDS}
    common = ReadOptions(group_by=flags.group_by, encoding=flags.encoding, missing=flags.missing)
    common = dataclasses.replace(common, optional=frozenset(extras))
    models = {name: replace(own, alerts=Alerts()) for name, own in config.models.items()}
    mapped = replace(
        config, alerts=Alerts(), models=models, join=None, dedupe=None, unlabelled="reject"
    )
    kept = {key: getattr(events, key) for key in _KEPT_WHEN_PLAIN}
    plain = replace(mapped, declared={}, events=Events(fields={n: n for n in extra}, **kept))
    flagged = dataclasses.replace(common, columns=flags.columns, class_columns=flags.class_columns)
    errors = []
    for how, settings, options in (
        ("the mapping", mapped, flagged),
        ("the usual column names", plain, common),
    ):
        try:
            with Inputs([path], settings, options) as inputs:
                batches = list(inputs.batches())
        except InputError as error:
            errors.append(error)
            continue
        _log.info("read the reference %r by %s", path, how)
        if inputs.rejects:
            line, detail = inputs.rejects[0]["line"], inputs.rejects[0]["detail"]
            message = "rows of the reference %r: %d rejected, the first at line %d: %s"
            _log.warning(message, path, inputs.rejected, line, detail)
        if notes is not None:
            events_read = count(sum(int(batch.count.sum()) for batch in batches), "event")
            rejected = count(inputs.rejected, "row")
            notes.append(f"The reference is {path}: {events_read} read, {rejected} rejected.")
        return batches, settings
    raise InputError(f"alerts.drop.reference: {errors[0]}")
