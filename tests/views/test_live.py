from random import Random

import pytest

from prmonitor._events.time import DAY
from prmonitor._views.live import detail, overview
from tests.support.core import NOW, Core
from tests.support.examples import five_fruits, pairs


def lines(core, now=NOW):
    return overview(core.snapshot(), core.config.middle_window, now)["models"]


def opened(core, key, prefix, now=NOW):
    return detail(core.snapshot(), core.config.middle_window, now, key, prefix)


def with_history(entry):
    return [each["class"] for each in entry["classes"] if "history" in each]


def test_every_segment_agrees_with_the_report():
    core = Core({"events": {"group_by": ["country"]}})
    core.send(five_fruits(version="2", country="de"))
    core.send(pairs("x y y", "y y y", model="fruit", version="1", country="fr"))
    core.send(pairs("a b", "a b", model="other", country="de"))
    assert len(lines(core)) == 3
    for line, expected in zip(lines(core), core.report(), strict=True):
        entry = opened(core, line["key"], "")
        for name in ("model", "version", "groups", "events", "overall", "headline"):
            assert line[name] == entry[name] == expected[name]
        assert entry["summary"] == expected["summary"]
        assert sorted(entry["confusions"], key=str) == sorted(expected["confusions"], key=str)
        for name in ("class", "precision", "recall", "figures"):
            assert [c[name] for c in entry["classes"]] == [c[name] for c in expected["classes"]]


def test_a_whole_name_wins_over_a_longer_one_and_an_unknown_one_gives_the_worst():
    core = Core().send(pairs("abc ab z z", "abc ab z ab"))
    [line] = lines(core)
    chosen = [with_history(opened(core, line["key"], name)) for name in ("ab", "abc", "gone")]
    assert chosen == [["ab"], ["abc"], [line["headline"]["class"]]]
    assert opened(core, "no such key", "ab") is None


def test_a_rare_class_keeps_its_confusions_among_many_larger_ones():
    names = [f"c{number}" for number in range(1000)]
    core = Core().send(pairs(names, names[1:] + names[:1], count=50)).send(pairs("rare", "c7"))
    cells = opened(core, lines(core)[0]["key"], "rare")["confusions"]
    assert {"actual": "rare", "predicted": "c7", "count": 1} in cells
    assert len(cells) < 500


def test_a_silent_model_drains():
    core = Core().send(five_fruits())
    [line] = lines(core, NOW + DAY)
    entry = opened(core, line["key"], "apple", NOW + DAY)
    assert (line["headline"], entry["events"], entry["confusions"]) == (None, 0, [])


@pytest.mark.parametrize("events", [{}, {"fields": {"weight": "w"}}, {"multilabel": True}])
def test_each_line_has_the_reports_figures(events):
    core, random = Core({"events": events}), Random(0)
    for model in range(30):
        names, size = "abcdef"[: random.randint(1, 6)], random.randint(1, 12)
        drawn = (random.choices(names, k=size) for _ in range(2))
        core.send(pairs(*drawn, model=f"m{model}", w=random.randint(1, 2)))
    names = "model", "events", "overall", "headline"
    found, expected = (
        [[e[n] for n in names] for e in side] for side in (lines(core), core.report())
    )
    assert found == expected and len(found) == 30


def test_names_that_share_a_prefix_are_told_apart_by_their_checksums():
    core = Core().send(pairs("ab ac", "ab ac"))
    asked = core.snapshot(), core.config.middle_window, NOW, lines(core)[0]["key"], "a"
    sums = [str(ord("a") * 1_000_003 + ord(last)) for last in "cb"]
    assert [detail(*asked, checksum=each)["chosen"] for each in sums] == ["ac", "ab"]


def test_a_values_history_is_withheld_unless_the_reader_is_trusted():
    core = Core({"events": {"attributes": ["user"]}})
    core.send(pairs("a a b b", "a b b b", user="ann") + pairs("a", "b", user="bob"))
    asked = core.snapshot(), core.config.middle_window, NOW, lines(core)[0]["key"], ""
    assert detail(*asked, subject="user=ann")["subjects"] == {"model": None}
    subjects = detail(*asked, subject="user=ann", trusted=True)["subjects"]
    [point] = subjects.pop("user=ann")["points"]
    assert (point["recall"][0], point["support"]) == (0.75, [4, 4])
    assert subjects == {"model": None, "user=bob": None}
