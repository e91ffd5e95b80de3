import gzip
import json
import random
from bisect import bisect_left

import pytest

from prmonitor._events.time import rfc3339
from tests.support.core import T0
from tests.support.files import as_csv, as_jsonl, backtest, command, configured, save
from tests.support.programs import shared_data

CHANGE = "2020-11-01T22:04:59Z"  # in nannyml_cards


def outage(start=1500, end=1800, length=2600):
    """Two events a second. Between those events, every apple is called a lemon."""
    chance = random.Random(0)
    events = []
    for at in range(length):
        truth, other = chance.sample(["apple", "lemon"], 2)
        wrong = (truth == "apple" and start <= at < end) or chance.random() < 0.03
        stamp = rfc3339(T0 * 1000 + at * 500)
        events.append({"timestamp": stamp, "label": truth, "prediction": other if wrong else truth})
    return events


def recall_alert(result, name="apple"):
    [alert] = [a for a in result.json["alerts"] if (a["class"], a["metric"]) == (name, "recall")]
    return alert


def test_an_outage_has_a_start_an_end_and_a_sentence(tmp_path):
    events = outage()
    path = save(tmp_path, as_csv(events))
    alert = recall_alert(backtest(path))
    assert events[1500]["timestamp"] < alert["started_at"] <= events[1600]["timestamp"]
    assert events[1800]["timestamp"] < alert["resolved_at"]
    start, end = (alert[key][:19].replace("T", " ") for key in ("started_at", "resolved_at"))
    assert (
        f"{start} to {end} (recovered)  drop\n{alert['message']}\n" in command("backtest", path).out
    )
    assert alert["message"] in command("backtest", path, "--format", "html").out


def test_the_order_of_rows_and_files_does_not_matter(tmp_path):
    events = outage()
    ordered = backtest(save(tmp_path, as_csv(events))).json
    random.Random(0).shuffle(events)
    paths = save(tmp_path, as_csv(events[:900])), save(tmp_path, as_jsonl(events[900:]), "b.jsonl")
    assert backtest(*paths).json == ordered


def test_halves_pair_by_id(tmp_path):
    events = [event | {"id": at} for at, event in enumerate(outage())]
    whole = backtest(save(tmp_path, as_csv(events))).json
    labels = [{"id": e["id"], "time": e["timestamp"], "label": e.pop("label")} for e in events]
    paths = save(tmp_path, as_csv(labels)), save(tmp_path, as_jsonl(events), "p.jsonl")
    assert backtest(*paths).json["alerts"] == whole["alerts"] != []


def test_a_reference_catches_a_model_that_starts_broken(tmp_path):
    path = save(tmp_path, as_csv(outage(0, 300, 300)))
    reference = save(tmp_path, as_csv(outage(0, 0)), "reference.csv")
    config = configured(tmp_path, {"alerts": {"drop": {"reference": str(reference)}}})
    assert backtest(path).json["alerts"] == []
    assert recall_alert(backtest(path, *config))["resolved_at"] is None
    assert "to the end (still firing)" in command("backtest", path, *config).out


@pytest.mark.parametrize("form", [as_csv, as_jsonl])
def test_events_with_no_time_get_a_message(tmp_path, form):
    path = save(tmp_path, form([{"when": T0, "label": "a", "prediction": "a"}]), "events")
    assert "no time, which a backtest needs" in backtest(path).error
    assert "--timestamp COLUMN" in backtest(path).error
    assert backtest(path, "--timestamp", "when").json["first_event_at"] == "2026-01-01T00:00:00Z"


def test_missing_and_outlying_times_are_reported_by_line(tmp_path):
    events = outage(0, 0, 50)
    events[3]["timestamp"], events[7]["timestamp"] = "", "2062-01-01T00:00:00Z"
    path = save(tmp_path, as_csv(events))
    result = backtest(path)
    assert result.rejects == [(5, "bad_timestamp")]
    assert f"1 time far from the rest: 2062-01-01T00:00:00Z at {path}:9" in result.err


def test_times_that_are_small_numbers_get_a_warning(tmp_path):
    assert "as dates" in backtest(save(tmp_path, "date,label,prediction\n460.5,a,a\n")).err


@pytest.mark.parametrize("name", ["news20", "census_employment"])
def test_healthy_public_data_raises_nothing(name):
    assert backtest(shared_data(f"{name}.jsonl.gz")).json["alerts"] == []


@pytest.fixture(scope="module")
def cards():
    with gzip.open(shared_data("nannyml_cards.jsonl.gz")) as file:
        return list(map(json.loads, file))


def first_prepaid_alert(alerts):
    return min(
        alert["started_at"]
        for alert in alerts
        if (alert["class"], alert["metric"]) == ("prepaid_card", "recall")
        and alert["started_at"] > CHANGE
    )


def test_the_fall_in_the_cards_data_is_found_within_150_events(cards):
    alerts = backtest(shared_data("nannyml_cards.jsonl.gz")).json["alerts"]
    times = sorted(event["timestamp"] for event in cards)
    assert sum(alert["started_at"] <= CHANGE for alert in alerts) <= 6
    assert bisect_left(times, first_prepaid_alert(alerts)) - bisect_left(times, CHANGE) <= 150


def test_with_nightly_labels_it_is_found_within_two_batches(tmp_path, cards):
    nightly = [event | {"timestamp": event["timestamp"][:10] + "T23:59:00Z"} for event in cards]
    alerts = backtest(save(tmp_path, as_csv(nightly))).json["alerts"]
    assert first_prepaid_alert(alerts) <= "2020-11-03T00:00:00Z"
