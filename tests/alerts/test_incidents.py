import numpy as np
import pytest

from benchmarks import faults
from benchmarks.labels import START
from prmonitor._alerts.alert import Alert, Annotations, Cause
from prmonitor._alerts.explain import moment
from prmonitor._alerts.incidents import incidents, merged
from prmonitor._config.units import Instant
from prmonitor._events.batch import Segment
from prmonitor._events.time import DAY, HOUR
from prmonitor._offline.replay import backtest
from prmonitor._views.incidents import incident_json
from tests.support.core import Core


def tickets(*causes):
    made = faults.Tickets(np.random.default_rng(1), days=4.2, classes=12, a_day=3000)
    for cause in causes:
        cause(made, 3)
    return made


def found(made, settings="", **form):
    batch, config = made.load(f"alerts: {{step: 1m, {settings}}}", **form)
    return [incident_json(each, config) for each in backtest(batch, config).snapshot.incidents]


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
    [incident] = found(tickets(fault), attributes=fault is faults.everything)
    assert incident["message"].startswith(f"m: {cause}: ")
    assert len(incident["alerts"]) > 1
    assert incident["where"] is None


def test_unrelated_faults_that_start_together_stay_apart():
    both = found(tickets(faults.taken_for, faults.swap))
    assert sorted(sorted({a["class"] for a in i["alerts"]}) for i in both) == [
        ["0", "7"],
        ["2", "5"],
    ]


def test_a_fault_in_both_versions_is_not_blamed_on_the_one_that_is_taking_over():
    made = tickets(faults.taken_for)
    made.version[(made.time >= 3 * DAY) & (made.random.random(len(made.time)) < 0.7)] = 1
    [incident] = found(made, attributes=False)
    assert {alert["version"] for alert in incident["alerts"]} == {"1", "2"}
    assert not any("worse than" in each["message"] for each in (incident, *incident["alerts"]))


def test_a_broken_group_is_one_incident():
    made = faults.Tickets(np.random.default_rng(1), days=6, classes=12, a_day=3000)
    made.spoil(3, made.of("pt"), 0.9)
    [incident] = found(made, grouped=True, attributes=False)
    assert len(incident["alerts"]) > 4
    assert incident["where"] == {"attribute": "language", "value": "pt"}


def test_it_names_the_value_and_offers_its_own_errors():
    made = tickets()
    made.attributes["language"].codes[made.of("fr")] = 1
    made.spoil(3, (made.label == 0) & made.of("de"), 1, 7)
    [incident] = found(made, "example_url: 'https://t.example/?q={id}'")
    assert incident["where"] == {"attribute": "language", "value": "de"}
    assert len(incident["examples"]) == 10
    for example in incident["examples"]:
        row = int(example["id"].removeprefix("t-"))
        assert made.label[row] == int(example["label"]) != made.prediction[row]
        assert made.of("de")[row]
        assert example["timestamp"] >= incident["since"]
        assert example["url"] == f"https://t.example/?q=t-{row}"


def named(made):
    return [incident["where"] and incident["where"]["value"] for incident in found(made)]


def few_classes(seed):
    return faults.Tickets(np.random.default_rng(seed), days=4.5, classes=6, a_day=3000)


@pytest.mark.parametrize(("spoiled", "expected"), [(0.6, ["xx"]), (0, [])])
def test_a_new_value_is_held_to_the_past_of_the_others(spoiled, expected):
    made = few_classes(1)
    values, codes = made.attributes["app_version"]
    values.append("xx")
    new = (made.time >= 3 * DAY) & (made.random.random(len(codes)) < 0.2)
    codes[new] = values.index("xx")
    made.spoil(3, new, spoiled)
    incidents = found(made)
    assert [incident["where"]["value"] for incident in incidents] == expected
    for incident in incidents:
        [message] = (a["message"] for a in incident["alerts"] if a["rule"] == "segment")
        assert "That value is new, and the others had 0.8" in message


def test_a_hard_value_whose_time_of_day_had_yet_to_come_is_not_new():
    made = few_classes(1)
    batch, config = made.load("alerts: {step: 1m, drop: false}")
    assert not backtest(batch.take(~made.of("ja") | (made.time % DAY > 0.6 * DAY)), config).alerts


@pytest.mark.parametrize("seed", [0, 3, 5])
def test_two_values_that_break_in_turn_are_two_incidents(seed):
    made = few_classes(seed)
    made.spoil(2.5, made.of("pt"), 0.6)
    made.spoil(3.5, made.of("de"), 0.6)
    assert named(made) == ["pt", "de"]


def test_a_fall_that_is_milder_than_its_first_labels_has_not_recovered():
    made = few_classes(1)
    made.spoil(3, made.of("pt"), 0.4)
    made.spoil(3, made.of("pt") & (made.time < 3 * DAY + 4 * HOUR), 0.9)
    [alert] = backtest(*made.load("alerts: {step: 1m, drop: false}")).alerts
    assert alert.outcome is None


def test_incidents_that_come_to_name_one_value_are_merged_into_the_older():
    def alert(name, started_at, value):
        cause = Cause(where=value and ("language", value))
        finding = Annotations(0, 0, 0.9, 0.5, (0.4, 0.6), 50, None, "", "", cause=cause)
        return Alert(
            Segment("m"), "drop", name, "recall", started_at, finding, "warning", incident=name
        )

    own = [alert("b", 2, "de"), alert("c", 3, "pt"), alert("d", 4, None), alert("e", 5, None)]
    assert [each.incident for each in merged(own, [alert("a", 1, "de")])] == list("acde")


def test_it_ends_with_its_last_alert():
    made = tickets()
    made.spoil(3, (made.label == 0) & (made.time < 3.5 * DAY), 0.6, 7)
    [incident] = found(made)
    assert incident["resolved_at"] == max(a["resolved_at"] for a in incident["alerts"])


def test_incidents_do_not_depend_on_batching():
    batch, config = tickets(faults.language, faults.swap).load("alerts: {step: 1m}")
    seen = []
    for size in (len(batch), 373):
        monitor = Core(config)
        for start in range(0, len(batch), size):
            monitor.add(batch.take(slice(start, start + size)))
        seen.append(incidents(monitor.alerts()))
    assert seen[0] == seen[1] != []


def test_a_language_that_breaks_is_named_within_hours_until_it_is_mended():
    made = tickets()
    made.spoil(3, made.of("pt") & (made.time < 3.5 * DAY), 0.7)
    batch, config = made.load("alerts: {step: 1m, drop: false}")
    [alert] = backtest(batch, config).alerts
    assert (alert.rule, alert.class_name, alert.outcome) == ("segment", "language=pt", "recovered")
    assert 0 < alert.started_at - START - 3 * DAY < 10 * HOUR
    assert Instant.parse(moment(alert.annotations.since)) == alert.annotations.since


@pytest.mark.parametrize("fault", [faults.everything, faults.language])
def test_accepting_covers_the_classes_that_have_yet_to_alert_but_not_a_further_fall(fault):
    made = faults.Tickets(np.random.default_rng(1), days=6, classes=12, a_day=3000)
    fault(made, 2)
    made.spoil(5, made.label == 0, 0.8, 7)
    batch, config = made.load("alerts: {step: 5m}")
    monitor, early = Core(config), made.time < 3 * DAY
    monitor.add(batch.take(early))
    [incident] = incidents(monitor.firing().values())
    monitor.pipeline.accept(incident.id, 0)
    assert not monitor.firing()
    assert {alert.outcome for alert in monitor.ended()} == {"accepted"}
    monitor.add(batch.take(~early))
    [_, later] = incidents(monitor.alerts())
    assert later.started_at > START + 5 * DAY
    assert later.message.startswith("m: 0 is being taken for 7")
