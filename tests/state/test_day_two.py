"""Renaming a class, deleting a model, erasing ids, and a model's own aliases and join."""

import random

import pytest

from prmonitor._errors import InputError
from tests.state.test_history import DAY, HOUR, QUIET, events, matrices, oracle, report
from tests.support.core import T0, Core, make_config
from tests.support.engine import Driven

WEEK = {"windows": ["7d"]}


def traffic(start, end, predicted="billing", actual="billing", recall=0.95):
    draw = random.Random(start)
    for time in range(start, end, 30):
        label = draw.choice(["x", "y", "billing"])
        guess = label if draw.random() < (recall if label == "billing" else 0.95) else "x"
        yield {
            "label": actual if label == "billing" else label,
            "prediction": predicted if guess == "billing" else guess,
            "score": 0.9,
            "timestamp": T0 + time,
        }


def stored(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


ALIASES = pytest.mark.parametrize(
    "aliases",
    [
        {"events": {"aliases": {"billing": "payments"}}},
        {"models": {"default": {"aliases": {"billing": "payments"}}}},
    ],
    ids=["shared", "own"],
)


@ALIASES
def test_a_rename_keeps_its_past_and_its_baseline_and_raises_nothing(tmp_path, aliases):
    with Driven(WEEK, tmp_path) as daemon:
        before = daemon.send(list(traffic(0, DAY))).classes()["billing"]
    with Driven(WEEK | aliases, tmp_path) as daemon:
        assert daemon.classes()["payments"] == before | {"class": "payments"}
        assert {key[1] for key in matrices(report(daemon))} == {"x", "y", "payments"}
        assert not daemon.send(list(traffic(DAY, DAY + HOUR, actual="payments"))).alerts()
        daemon.send(list(traffic(DAY + HOUR, DAY + 4 * HOUR, recall=0.2)))
        assert ("drop", "payments", "recall") in daemon.firing()


@ALIASES
def test_a_rename_that_came_before_its_alias_is_mended(tmp_path, aliases):
    sent = [*traffic(0, DAY), *traffic(DAY, DAY + 6 * HOUR, predicted="payments")]
    sent += traffic(DAY + 6 * HOUR, DAY + 8 * HOUR, "payments", "payments")
    with Driven(WEEK, tmp_path) as daemon:
        assert daemon.send(sent).firing()
    truth = matrices(Core(WEEK | aliases).send(sent).report())
    with Driven(WEEK | aliases, tmp_path) as daemon:
        assert matrices(daemon.report()) == matrices(report(daemon)) == truth
        assert not daemon.firing()
        seen = len(daemon.alerts())
        assert len(daemon.send(list(traffic(DAY + 8 * HOUR, 3 * DAY))).alerts()) == seen


def test_a_fall_that_is_open_fires_on_under_the_new_name(tmp_path):
    with Driven(WEEK, tmp_path) as daemon:
        daemon.send([*traffic(0, DAY), *traffic(DAY, DAY + 4 * HOUR, recall=0.2)]).firing()
    with Driven(WEEK | {"events": {"aliases": {"billing": "payments"}}}, tmp_path) as daemon:
        firing = daemon.send(list(traffic(DAY + 4 * HOUR, DAY + 5 * HOUR, recall=0.2))).firing()
    assert {name for _, name, metric in firing if metric == "recall"} == {"payments"}


def test_a_swap_of_two_names_is_not_applied_again_at_each_start(tmp_path):
    config = QUIET | WEEK | {"events": {"aliases": {"a": "b", "b": "a"}}}
    with Driven(config, tmp_path) as daemon:
        before = matrices(daemon.send(events(200, 2)).report())
    with Driven(config, tmp_path) as daemon:
        assert matrices(daemon.report()) == matrices(report(daemon)) == before


def test_a_prediction_that_waits_is_renamed_too(tmp_path):
    with Driven({"join": {}}, tmp_path) as daemon:
        daemon.send([{"id": "1", "prediction": "old", "timestamp": T0}])
    with Driven({"join": {}, "events": {"aliases": {"old": "new"}}}, tmp_path) as daemon:
        daemon.send([{"id": "1", "label": "new", "timestamp": T0 + 5}])
        assert matrices(daemon.report()) == {("default", "new", "new"): 1}


def test_a_models_own_aliases_reach_its_labels_and_no_other_model():
    core = Core({"join": {}, "models": {"m": {"aliases": {"a": "b"}}}})
    core.send([{"id": "1", "model": name, "prediction": "b"} for name in "mn"])
    cells = matrices(core.send([{"id": "1", "label": "a"}]).report())
    assert cells == {("m", "b", "b"): 1, ("n", "a", "b"): 1}


def test_a_models_own_aliases_merge_the_members_of_a_set():
    core = Core({"events": {"multilabel": True}, "models": {"default": {"aliases": {"a": "b"}}}})
    [entry] = core.send([{"prediction": ["a", "b", "c"], "label": ["c", "b"]}]).report()
    assert entry["exact_match"] == 1 and len(entry["classes"]) == 2


@pytest.mark.parametrize("size", [1, 1000])
def test_each_model_waits_by_its_own_join(size):
    own = {
        "quick": {"join": {"wait": "1h", "assume_correct": True}},
        "slow": {"join": {"wait": "9d"}},
    }
    config = make_config(QUIET | {"join": {"wait": "1d", "default_label": "z"}, "models": own})
    assert [spec.name for spec in config.windows][-1] == "9d"
    sent = [{"id": m, "model": m, "prediction": "a", "timestamp": T0} for m in (*own, "usual")]
    core, seen = Core(config), []
    for hours in (2, 48, 190):
        at = T0 + hours * HOUR
        sent += [
            {"id": f"t{hours}", "model": "t", "prediction": "a", "label": "a", "timestamp": at}
        ]
        sent += [{"id": "slow", "label": "b", "timestamp": at}] * (hours == 190)
        for start in range(0, len(sent), size):
            core.send(sent[start : start + size])
        sent = []
        seen.append({key for key in matrices(core.report("9d")) if key[0] != "t"})
    assert seen[0] == {("quick", "a", "a")}
    assert seen[1] - seen[0] == {("usual", "z", "a")}
    assert seen[2] - seen[1] == {("slow", "b", "a")}


def test_one_models_join_turns_the_join_on_unless_it_is_refused():
    models = {"models": {"m": {"join": {"wait": "2d"}}}}
    assert make_config(models).join_of("other").wait == 7 * DAY * 1000
    with pytest.raises(InputError, match="all models, or for none"):
        make_config(models | {"join": False})


def test_a_deleted_model_leaves_no_count_history_alert_or_waiting_prediction(tmp_path):
    config = WEEK | {"join": {}, "alerts": {"floor": 0.9}}
    sent = events(1500, 2)
    waiting = [{"id": "w", "model": "m", "prediction": "a", "timestamp": T0 + 2 * DAY}]
    with Driven(config, tmp_path, sources=()) as daemon:
        assert {a.segment.model for a in daemon.send(sent + waiting).alerts()} == {"m", "n"}
        assert daemon.engine.delete_model("m") and not daemon.engine.delete_model("m")
    with Driven(config, tmp_path, sources=()) as daemon:
        daemon.send([{"id": "w", "label": "a", "timestamp": T0 + 2 * DAY}])
        assert {a.segment.model for a in daemon.alerts()} == set(daemon.snapshot().models) == {"n"}
        kept = [each for each in sent if each["model"] == "n"]
        assert matrices(report(daemon)) == oracle(kept, 0, 2 * DAY)


@pytest.mark.parametrize("how", [{}, {"join": {}}, {"dedupe": {}}], ids=str)
def test_erased_ids_leave_no_byte_and_the_counts_stay(tmp_path, how):
    mapping = {"examples": True, "attributes": ["customer", "language"]}
    config = WEEK | how | {"events": mapping, "alerts": {"floor": 0.9}}
    sent = [each | {"customer": "usual", "language": "klingon"} for each in events(900, 1)]
    secret = {"id": "order-4711", "customer": "ada@example.com", "prediction": "b", "label": "a"}
    sent += [sent[-1] | secret, sent[-1] | {"id": "order-0815", "prediction": "b", "label": "a"}]
    with Driven(config, tmp_path, sources=()) as daemon:
        daemon.send(sent).firing()
        before = matrices(daemon.save().report())
        assert b"order-4711" in stored(tmp_path) and b"ada@" in stored(tmp_path)
        daemon.engine.erase(["order-4711"])
        left = stored(tmp_path)
        assert b"order-4711" not in left and b"ada@" not in left
        assert b"order-0815" in left and b"klingon" in left
    with Driven(config, tmp_path) as daemon:
        assert matrices(daemon.report()) == matrices(report(daemon)) == before


def test_an_erased_id_is_taken_out_of_the_dead_letters(tmp_path):
    letters = tmp_path / "set-aside.jsonl"
    with Driven({}, tmp_path) as daemon:
        letters.write_text('{"detail": "id \\u00e9-1"}\n{"detail": "id other"}\n')
        daemon.engine.erase(["é-1"])
    assert letters.read_text() == '{"detail": "id other"}\n'
