"""What the page says to someone on call: the incident first, and then what bears on it."""

import csv
import re
import subprocess
import sys
import time
from itertools import chain, islice

import numpy as np
import pytest
from playwright.sync_api import expect

from prmonitor._sources.fruit import FRUITS, PAST, fruit_events
from tests.support.core import T0
from tests.support.daemon import Daemon
from tests.support.examples import five_fruits, pairs
from tests.support.receiver import receiver
from tests.views.page.reading import forgive, overflows, poll, rows, tickets

SORTER = {
    "events": {
        "argmax": ["prediction"],
        "class_names": list(FRUITS),
        "attributes": ["camera"],
        "examples": True,
    },
    "join": {"wait": "1m"},
    "windows": ["30s", "1m", "5m"],
    "alerts": {"step": "2s", "example_url": "https://sorter.example.com/{id}"},
}


def sorter(end, seconds=60):
    """The demo's events, up to a time at which it has run that long."""
    stream = fruit_events(end - seconds, np.random.default_rng(1))
    return list(chain.from_iterable(islice(stream, PAST - 150, PAST + seconds)))


@pytest.fixture(scope="module")
def sorting(tmp_path_factory):
    """One whose north camera is dirty, beside a healthy model."""
    server = Daemon(tmp_path_factory.mktemp("sorter"), SORTER)
    try:
        server.start().fed_at = time.time()
        server.post(sorter(server.fed_at))
        server.post([{"id": "s", "model": "spam", "prediction": [1, 0, 0, 0, 0], "label": "apple"}])
        server.wait_for(server.alerts)
        yield server
    finally:
        server.kill()


def assert_tells_what_where_and_which(page):
    expect(page.locator(".gravest h2")).to_have_text(
        "fruit: errors have grown where camera is north"
    )
    expect(page.locator(".falls li").first).to_contain_text(
        re.compile(r"apple (estimated )?recall 0.9\d → .*version 1")
    )
    example = page.locator(".examples li").first
    expect(example).to_contain_text(
        re.compile(r"apple taken for \w+20\d\d-\S+ \S+ UTC · version 1 · camera north · score")
    )
    link = example.get_by_role("link")
    assert link.get_attribute("href") == f"https://sorter.example.com/{link.inner_text()}"


def test_the_first_screen_says_what_is_wrong_where_what_to_do_and_what_is_unwatched(page, sorting):
    page.goto(sorting.url)
    assert_tells_what_where_and_which(page)
    expect(page.locator(".next")).to_contain_text("the events where camera is north")
    expect(page.locator("#unwatched")).to_contain_text(re.compile("spam: drop.* no baseline yet"))
    for part in (".next button", "#unwatched", "#tiles"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    assert page.inner_text("#alerts").count("apple recall") == 1
    anchor = page.get_by_role("link", name="Runbook").get_attribute("href").split("#")[1]
    assert f'id="{anchor}"' in sorting.request("/runbook")[1]
    page.get_by_role("button", name="Show the evidence").click()
    expect(page.locator(".falls")).to_contain_text("most misses go to orange")


def test_another_models_incident_is_listed_and_never_offered_for_acceptance(page, sorting):
    page.goto(sorting.url)
    page.get_by_role("button", name="Accept as").click()
    page.get_by_role("link", name="5m").click()
    expect(page.locator("nav [aria-current]")).to_have_text("5m")
    expect(page.locator(".confirm")).to_be_visible()
    assert "incident=" in page.url
    page.get_by_role("combobox", name="Model").select_option(label="spam")
    expect(page.locator(".lesser")).to_contain_text("fruit: errors have grown")
    expect(page.locator(".gravest, .accept")).to_have_count(0)
    page.goto(f"{sorting.url}/#incident=nosuchid")
    expect(page.locator("#notices")).to_contain_text("There is no incident nosuchid")


def test_a_notification_leads_to_its_incident_and_acceptance_after_a_merge_and_a_restart(
    phone, daemon
):
    start = time.time() // 10 * 10 - 1100
    config = {"events": {"attributes": ["language"]}, "http": {"token": "sesame"}}
    with receiver() as chat:
        server = daemon(config, state=True)
        server.flags, server.headers = ["--notify", chat.url], {"Authorization": "Bearer sesame"}
        server.start().post(tickets(range(0, 600, 10), ["pt", "en"], start=start))
        # With no English to compare with, two faults cannot yet be traced to one language.
        server.post(tickets(range(600, 680, 10), ["pt"], "a", start=start))
        server.post(tickets(range(680, 760, 10), ["pt"], "ac", start=start))
        server.wait_for(lambda: len(chat.taken) == 2)
    links = {each.body["message"].split()[-1] for each in chat.taken}
    server.post(tickets(range(760, 1060, 10), ["pt", "en"], "ac", start=start))
    [incident] = server.get("/api/v1/alerts")["incidents"]
    [link] = (each for each in links if each.endswith(incident["merged_ids"][0]))
    server.kill()
    server.start()

    phone.goto(link.replace("//", "//me:sesame@"))
    expect(phone.locator(".gravest h2")).to_have_text(
        "router: errors have grown where language is pt"
    )
    phone.get_by_role("button", name="Accept as the new normal").tap()
    expect(phone.locator(".confirm")).to_contain_text(re.compile("ends 4 alerts.*c recall at 0.70"))
    assert phone.inner_text(".confirm pre") == (
        f"PRMONITOR_TOKEN=TOKEN prmonitor accept {incident['id']} --url {server.url}"
    )
    accept = phone.get_by_role("button", name="Accept", exact=True)
    expect(accept).to_be_in_viewport(ratio=1)
    assert not overflows(phone) and "sesame" not in phone.content()
    phone.get_by_role("button", name="Cancel").tap()
    assert len(server.alerts()) == 4
    phone.get_by_role("button", name="Accept as the new normal").tap()
    accept.tap()
    expect(phone.locator(".gravest.mild")).to_contain_text("ended: accepted as the new normal")
    expect(phone.locator(".accept, .gravest .sign")).to_have_count(0)
    assert [each["outcome"] for each in server.get("/api/v1/alerts")["resolved"]] == [
        "accepted"
    ] * 4


@pytest.mark.slow
def test_a_refused_acceptance_says_why_and_its_command_works(page, daemon):
    server = daemon({"alerts": {"no_data": {"after": "1s"}}}).start()
    server.post(five_fruits())
    server.wait_for(server.alerts)
    page.route(
        "**/accept",
        lambda route: route.fulfill(status=503, content_type="text/plain", body="later"),
    )
    page.goto(server.url)
    expect(page.locator(".gravest h2")).to_have_text("fruit: no events are arriving")
    expect(page.locator("#rules")).to_contain_text(re.compile("Watching:.*no_data.*Off: floor"))
    page.get_by_role("button", name="Accept as").press("Enter")
    expect(page.locator(".confirm")).to_contain_text("This silence raises no alert")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("alert")).to_have_text("The daemon did not confirm it: later")
    subprocess.run([sys.executable, "-m", *page.inner_text(".confirm pre").split()], check=True)
    poll(page)
    expect(page.locator(".gravest")).to_contain_text("accepted")
    forgive(page, "503")


def test_the_queue_is_downloaded_and_handed_out_once(page, sorting):
    page.goto(f"{sorting.url}/#model=fruit")
    page.get_by_label("How many").fill("7")
    ids = []
    for _ in range(2):
        with page.expect_download() as download:
            page.get_by_role("button", name="Download the queue").click()
        ids += [row["id"] for row in csv.DictReader(download.value.path().read_text().splitlines())]
    assert len(set(ids)) == 14 and download.value.suggested_filename == "queue.csv"
    expect(page.locator("#queue")).to_contain_text(f"prmonitor label queue.csv --url {sorting.url}")
    page.get_by_role("combobox", name="Model").select_option(label="spam")
    expect(page.locator("#tiles h2")).to_have_text("spam")
    page.get_by_role("button", name="Download the queue").click()
    expect(page.locator("#queue")).to_contain_text("no prediction is waiting")


def test_a_values_history_is_that_of_the_windows_and_a_past_period_keeps_its_estimates(
    page, sorting
):
    page.goto(f"{sorting.url}/#model=fruit&version=1")
    page.locator("#history select").select_option("camera=north")
    expect(page.locator("#history")).to_contain_text("what the windows hold")
    expect(page.locator(".plot .onset")).to_have_count(1)
    start, end = (time.strftime("%FT%TZ", time.gmtime(sorting.fed_at - age)) for age in (170, 110))
    page.goto(f"{sorting.url}/#model=fruit&version=1&view.from={start}&view.to={end}")
    expect(page.locator(".state")).to_have_text("A past period")
    expect(page.locator("#tiles")).to_contain_text("Worst metric≈0.9")


@pytest.mark.slow
def test_a_backtest_leads_with_its_incident(page, written):
    written(page, "backtest", sorter(T0), SORTER)
    assert_tells_what_where_and_which(page)
    expect(page.locator(".accept")).to_have_count(0)


def test_estimates_are_marked_and_scores_are_drawn(page, sorting):
    server = sorting
    page.goto(f"{server.url}/#model=fruit&version=1&class=apple&window=5m")
    [entry] = [e for e in server.get("/api/v1/report?window=5m")["models"] if e["version"] == "1"]
    [apple] = [each for each in entry["classes"] if each["class"] == "apple"]
    expect(page.locator("#tiles")).to_contain_text(entry["estimated"]["note"])
    [row] = [row for row in rows(page, "classes") if row[0] == "apple"]
    assert row[2].startswith(f"≈{apple['figures']['recall']['value']:.2f}")
    expect(page.locator("#tiles")).to_contain_text("Worst metric≈")
    expect(page.locator("#curves")).to_contain_text(f"ROC AUC {apple['roc_auc']:.3f}")
    marks = [
        each.locator(".plot").locator("rect, circle").count()
        for each in page.locator("figure").all()
    ]
    assert marks == [40, len(apple["reliability"]), 2 * len(apple["thresholds"])]


def test_a_class_that_is_no_longer_predicted_is_told_in_shares(page, written):
    events = [
        {"model": "m", "prediction": name, "timestamp": T0 + 3600 * hour, "count": 200}
        for hour in range(24 * 6)
        for name in ("ab" if hour < 24 * 5 else "b")
    ]
    events[:0] = pairs("a b", "a b", model="m", timestamp=T0)
    written(page, "backtest", events, {"unlabelled": "keep"})
    expect(page.locator(".gravest h2")).to_have_text("m: a is predicted far less often")
    expect(page.locator(".falls li")).to_have_text("a share of predictions 50% → 0%")
    expect(page.locator("#history h2")).to_have_text("History of a")


def test_a_fall_that_worsened_and_one_that_settled_say_so(page, written):
    def recall(name, minute):
        if minute < 300:
            return 95
        return 85 if name == "small" else 70 if minute < 450 else 20

    events = [
        {
            "model": name,
            "label": label,
            "prediction": guess,
            "count": n,
            "timestamp": T0 + 60 * minute,
        }
        for minute in range(0, 900, 3)
        for name in ("small", "twice")
        for label, guess, n in [
            ("a", "a", recall(name, minute)),
            ("a", "b", 100 - recall(name, minute)),
            ("b", "b", 900),
        ]
    ]
    written(page, "backtest", events, {"alerts": {"drop": {"settle_after": "6h"}}})
    expect(page.locator("#log")).to_contain_text("it fell further, which is a new incident")
    page.locator("#log li", has_text="small").get_by_role("link", name="Its incident").first.click()
    expect(page.locator(".gravest .what")).to_contain_text(
        "did not recover, and is now the baseline"
    )
