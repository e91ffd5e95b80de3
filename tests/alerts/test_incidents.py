import numpy as np
import pytest

from benchmarks import faults
from prmonitor._alerts.incidents import incidents
from prmonitor._core.monitor import Monitor
from prmonitor._events.time import DAY
from prmonitor._offline.replay import backtest
from prmonitor._views.incidents import incidents_json


def tickets(*causes):
    made = faults.Tickets(np.random.default_rng(1), days=5, classes=12, a_day=3000)
    for cause in causes:
        cause(made, 3)
    return made


def found(made, settings="", **form):
    batch, config = made.load(settings, **form)
    return incidents_json(backtest(batch, config).alerts, config)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (faults.taken_for, "0 is being taken for 7"),
        (faults.swap, "2 and 5 are being swapped"),
        (faults.fallback, "other classes are being taken for 9"),
        (faults.everything, "many classes are worse"),
        (faults.canary, "version 2 is worse than the others"),
    ],
)
def test_one_cause_is_one_incident_whose_sentence_leads_with_it(fault, cause):
    [incident] = found(tickets(fault))
    assert incident["message"].startswith(f"m: {cause}: ")
    assert len(incident["alerts"]) > 1
    assert incident["where"] is None


def test_unrelated_faults_that_start_together_stay_apart():
    both = found(tickets(faults.taken_for, faults.swap))
    assert sorted(sorted({a["class"] for a in i["alerts"]}) for i in both) == [
        ["0", "7"],
        ["2", "5"],
    ]


def test_a_broken_group_is_one_incident():
    [incident] = found(tickets(faults.language), grouped=True)
    assert incident["where"] == {"attribute": "language", "value": "pt"}


def test_it_names_the_value_and_offers_its_own_errors():
    made = tickets()
    made.attributes["language"].codes[made.of("fr")] = 1
    made.spoil(3, (made.label == 0) & made.of("de"), 1, 7)
    [incident] = found(made, "alerts: {example_url: 'https://t.example/?q={id}'}")
    assert incident["where"] == {"attribute": "language", "value": "de"}
    assert len(incident["examples"]) == 10
    for example in incident["examples"]:
        row = int(example["id"].removeprefix("t-"))
        assert made.label[row] == int(example["label"]) != made.prediction[row]
        assert made.of("de")[row]
        assert example["timestamp"] >= incident["since"]
        assert example["url"] == f"https://t.example/?q=t-{row}"


def test_it_ends_with_its_last_alert():
    made = tickets()
    made.spoil(3, (made.label == 0) & (made.time < 3.5 * DAY), 0.6, 7)
    [incident] = found(made)
    assert incident["resolved_at"] == max(a["resolved_at"] for a in incident["alerts"])


def test_incidents_do_not_depend_on_batching():
    batch, config = tickets(faults.language, faults.swap).load()
    seen = []
    for size in (len(batch), 173):
        monitor = Monitor(config)
        for start in range(0, len(batch), size):
            monitor.add(batch.take(slice(start, start + size)))
        seen.append(incidents(monitor.take_ended() + monitor.firing()))
    assert seen[0] == seen[1] != []
