"""`queue` on files: which of their unlabelled predictions to label next."""

from collections.abc import Iterator

from prmonitor._aggregate.aliases import renamed_rows
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._join.join import Join, JoinState
from prmonitor._join.labels import LabelJoin
from prmonitor._join.store import JoinStore
from prmonitor._offline.commands import opened, rejections
from prmonitor._offline.replay import totals
from prmonitor._offline.request import FOR_EVER, QueueRequest
from prmonitor._pipeline.queue import Item, LabelQueue, Waits
from prmonitor._sources.files.columns import listed
from prmonitor._views.input_warnings import FLAGS, guarded, signs
from prmonitor._views.terminal import progress

_ROOM = 200_000  # ids, with plenty to spare for those that a later file turns out to label


def queue_of(request: QueueRequest, n: int, model: str | None) -> tuple[list[Item], list[str]]:
    """The predictions, and remarks on how the files were read."""
    if n < 1:
        raise InputError("n must be at least 1")
    queue, waits = LabelQueue(), Waits(FOR_EVER)
    with opened(request, timed=False, examples=True) as inputs:
        if inputs.config.multilabel:
            raise InputError("there is no queue for sets of classes; label an even sample")
        join = LabelJoin(inputs.config, JoinState(), JoinStore.temporary(), in_order=False)

        def joined() -> Iterator[Batch]:
            with progress("Reading", inputs.size) as advance:
                for rows in (
                    rows for each in inputs.batches(advance) for rows in join.process(each)
                ):
                    named = renamed_rows(rows, lambda name: inputs.config.model(name).aliases)
                    queue.add(named, waits, max(_ROOM, 10 * n))
                    yield rows

        snapshot = totals(joined(), inputs.config, join=Join).snapshot
    if not snapshot.models:
        raise InputError("there is no prediction; name their column with --prediction")
    if "id" not in inputs.taken.columns and not queue.waiting:
        raise InputError("the predictions need ids; name their column with --id")
    if model is not None and model not in snapshot.models:
        known = listed(list(snapshot.models))
        raise InputError(f"no model {model!r}, only {known}; --model-column names their column")
    warnings = guarded(signs(snapshot, inputs.taken.seen, FLAGS), FLAGS)
    queue.hand_out(inputs.queued)
    return queue.choose(n, model, waits), rejections(inputs.rejects, inputs.rejected) + warnings
