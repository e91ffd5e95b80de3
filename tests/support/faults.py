"""The daemon with a fault in one stage, set off by the class `poison`, after the stage's work."""

import sys
from unittest.mock import patch

from prmonitor._cli.main import main


def in_batch(batch):
    used = {*batch.predicted.tolist(), *batch.actual.tolist()}
    return "poison" in batch.classes and batch.classes.index("poison") in used


def in_series(keys):
    return any(key and key[1] == "poison" for key in keys)


STAGES = {
    "decode": ("_decode.decoder.Decoder.decode", lambda _, m, *__: b"poison" in b"".join(m.values)),
    "journal": ("_daemon.posts.encode_entry", lambda posted: in_batch(posted.batch)),
    "join": ("_join.labels.LabelJoin.process", lambda _, batch, *__: in_batch(batch)),
    "count": ("_pipeline.model.Model.process", lambda _, batch, *__: in_batch(batch)),
    "rules": ("_alerts.horizon.Evaluation.commit", lambda e, *_: in_series(e._context.index.keys)),
    "snapshot": ("_pipeline.model.Model.snapshot", lambda model: in_series(model.state().series)),
    "checkpoint": ("_state.store.encode", lambda each, *_: in_series(getattr(each, "series", ()))),
}


def faulty(stage):
    return "-m", __name__, stage


def injection(stage):
    """The arguments of the `setattr` that puts the fault in."""
    target, poisoned = STAGES[stage]
    patcher = patch(f"prmonitor.{target}")
    real = patcher.get_original()[0]

    def broken(*arguments, **keywords):
        result = real(*arguments, **keywords)
        if poisoned(*arguments):
            raise ZeroDivisionError("injected")
        return result

    return patcher.getter(), patcher.attribute, broken


if __name__ == "__main__":
    setattr(*injection(sys.argv.pop(1)))
    sys.exit(main())
