"""No source ends a wait that another's unread rows could meet."""

import pytest

from tests.support.core import T0
from tests.support.engine import Driven

JOIN = {"join": {"wait": "2h", "default_label": "unmet"}}
PAGES = range(10), range(10, 20), range(20, 30)


def predictions(hours):
    return [{"id": n, "prediction": "a", "timestamp": T0 + 3600 * n} for n in hours]


def labels(hours):
    return [{"id": n, "label": "a", "timestamp": T0 + 3600 * (n + 1)} for n in hours]


class Rig(Driven):
    def __init__(self, sources, config=JOIN, folder=None):
        super().__init__(config, folder, sources)

    @property
    def totals(self):
        return self.snapshot().join

    @property
    def counted(self):
        """Pairs with a real label, and those with the default."""
        defaulted = sum(model.defaulted for model in self.totals.models.values())
        scored = self.snapshot().models.values()
        return sum(model.pairs.events for model in scored) - defaulted, defaulted


@pytest.mark.parametrize("turns", ["ppplll", "lllppp", "plplpl", "lplplp", "lpppll", "plllpp"])
def test_two_backlogs_pair_up_whichever_is_ahead(turns):
    rig, pages = Rig("pl"), {"p": [*map(predictions, PAGES)], "l": [*map(labels, PAGES)]}
    for source in turns:
        rig.deliver(source, pages[source].pop(0), backlog=len(pages[source]) > 0)
    assert (rig.counted, rig.totals.labels_unmatched) == ((30, 0), 0)


def test_labels_from_one_source_do_not_outrun_those_from_another():
    rig = Rig("ab")
    rig.deliver("a", predictions(range(30)) + labels(range(0, 30, 2)), backlog=False)
    rig.deliver("b", labels(range(1, 30, 2)))
    assert rig.counted == (30, 0)


def test_waits_end_as_far_as_the_slowest_source_has_come():
    rig = Rig("pl")
    rig.deliver("p", predictions(range(10)))
    rig.deliver("l", labels([9]))
    rig.deliver("p", predictions(range(10, 30)))
    assert rig.counted == (1, 8)
    rig.deliver("l", [], backlog=False)
    rig.deliver("p", predictions([30]))
    assert rig.counted == (1, 27)


def test_a_source_alone_gives_the_same_from_a_backlog_as_live():
    rigs = {backlog: Rig("k") for backlog in (False, True)}
    for backlog, rig in rigs.items():
        for page in PAGES:
            rig.deliver("k", predictions(page), backlog)
    assert rigs[True].counted == rigs[False].counted == (0, 27)


def test_posts_wait_for_a_source_through_a_restart_and_an_outage(tmp_path):
    rig = Rig("l", folder=tmp_path)
    rig.deliver("l", labels([0]), backlog=False)
    rig.save()
    rig.crash()
    for page in PAGES[:2]:  # the second start finds the first's post in the journal
        rig = Rig("l", folder=tmp_path)
        rig.deliver("l", [], backlog=False, unfinished=True)
        rig.post(predictions(page))
        if page is PAGES[0]:
            rig.crash()
    rig.deliver("l", labels(range(1, 20)))
    assert rig.counted == (20, 0)
    rig.crash()


def test_an_id_is_remembered_for_a_repeat_in_another_backlog():
    rig = Rig("ab", {"dedupe": {"within": "2h"}})
    for source in "ab":
        rig.deliver(source, [event | {"label": "a"} for event in predictions(range(30))])
    assert rig.totals.duplicates == 30
