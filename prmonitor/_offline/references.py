"""The reference files that seed the drop rule's baselines."""

import dataclasses
import logging
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._core.models import References, without_rules
from prmonitor._core.references import references_of
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._offline.replay import totals
from prmonitor._views.input_warnings import CONFIG, FLAGS, guarded, signs

if TYPE_CHECKING:
    from prmonitor._sources.files.content import ReadOptions

_log = logging.getLogger(__name__)
_KEPT_WHEN_PLAIN = (
    "group_by",
    "aliases",
    "class_names",
    "positive_class",
    "missing",
    "ignore_labels",
    "multilabel",
    "no_prediction",
)


def load_references(
    config: Config, flags: "ReadOptions | None" = None, *, stopping: bool = True
) -> References:
    """The daemon is not `stopping` for a guard, and only logs it."""
    references, style = {}, FLAGS if flags else CONFIG
    for path in config.references:
        snapshot = totals(*read_reference(path, config, flags)).snapshot
        try:
            guarded(signs(snapshot, Counter(), style), style)
        except InputError as error:
            if stopping:
                raise InputError(f"the reference {path}: {error}") from None
            _log.warning("the reference %r: %s", path, str(error).replace("\n", ". "))
        references[path] = references_of(snapshot)
    return references


def read_reference(
    path: str, config: Config, flags: "ReadOptions | None" = None
) -> tuple[list[Batch], Config]:
    """Its events, with any scores and weights that it has, and the config to count them by.

    A reference is as often a test set with plain columns as a dump of the mapped stream.
    """
    from prmonitor._sources.files.content import ReadOptions
    from prmonitor._sources.files.inputs import Inputs

    flags = flags or ReadOptions()
    events = config.topics[0] if config.topics else config.events
    extra = [field.name for field in events.extra_fields()]
    extras = {*extra, *config.extras.attributes, *flags.columns} - {*CLASS_FIELDS}
    common = ReadOptions(group_by=flags.group_by, encoding=flags.encoding, missing=flags.missing)
    common = dataclasses.replace(common, optional=frozenset(extras))
    mapped = replace(without_rules(config), join=None, dedupe=None, unlabelled="reject")
    kept = {key: getattr(events, key) for key in _KEPT_WHEN_PLAIN}
    plain = replace(mapped, declared={}, events=Events(fields={n: n for n in extra}, **kept))
    errors = []
    for how, settings, options in (
        ("the mapping", mapped, dataclasses.replace(common, columns=flags.columns)),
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
        return batches, settings
    raise InputError(f"alerts.drop.reference: {errors[0]}")
