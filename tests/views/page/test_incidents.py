"""What the page says to someone on call: the incident first, and then what bears on it."""

import re
import shlex
import subprocess
import sys
import time
from itertools import chain, islice

import numpy as np
from playwright.sync_api import expect

from prmonitor._sources.fruit import FRUITS, PAST, fruit_events
from tests.support.core import T0
from tests.support.examples import five_fruits, pairs
from tests.views.page.reading import FLOOR, rows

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


def assert_tells_what_where_and_which(page):
    expect(page.locator(".gravest h2")).to_contain_text(
        re.compile(r"apple (estimated )?recall 0.9")
    )
    expect(page.locator(".gravest dl")).to_contain_text("WherenorthcameraSince")
    example = page.locator(".examples li").first
    expect(example).to_contain_text("apple taken for")
    link = example.get_by_role("link")
    assert link.get_attribute("href") == f"https://sorter.example.com/{link.inner_text()}"


def test_an_incident_is_opened_by_its_link_and_accepted_by_its_command(page, daemon):
    server = daemon(SORTER).start()
    server.post(sorter(time.time()))
    [incident] = server.wait_for(lambda: server.get("/api/v1/alerts")["incidents"])
    page.goto(f"{server.url}/#incident={incident['id']}")
    assert_tells_what_where_and_which(page)
    expect(page.locator("#history h2")).to_have_text("History of apple")
    subprocess.run([sys.executable, "-m", *shlex.split(page.inner_text(".accept pre"))], check=True)
    expect(page.locator(".gravest dl")).to_contain_text("accepted")
    expect(page.locator(".accept")).to_have_count(0)
    page.goto(f"{server.url}/#incident=nosuchid")
    expect(page.locator("#notices")).to_contain_text("There is no incident nosuchid")
    expect(page.locator("#alerts")).to_contain_text("No alert is firing")


def test_a_backtest_leads_with_its_incident(page, written):
    written("backtest", sorter(T0), SORTER)
    assert_tells_what_where_and_which(page)
    expect(page.locator(".accept")).to_have_count(0)


def test_two_versions_stand_side_by_side_with_the_verdict(page, daemon):
    server = daemon().start()
    server.post(pairs(FRUITS, FRUITS, model="fruit", version="9", count=900))
    server.post(five_fruits(version="10", count=5))
    page.goto(server.url)
    expect(page.locator("#versions")).to_contain_text("version 10 is worse than version 9 on apple")
    assert rows(page, "versions")[0] == ["apple", "1.00", "0.90", "1.00", "0.50", "900", "worse"]
    page.get_by_label("candidate").select_option("9")
    expect(page.locator("#versions")).to_contain_text("No worse: on every class, version 9")
    expect(page.get_by_label("baseline")).to_have_value("10")


def test_estimates_are_marked_and_scores_are_drawn(page, daemon):
    server = daemon(SORTER).start()
    server.post(sorter(time.time()))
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


def test_a_report_draws_a_positive_class_and_says_which_threshold_meets_the_floor(page, written):
    cells = [("fraud", 0.9, 50), ("fraud", 0.3, 50), ("fine", 0.1, 900)]
    events = [{"label": label, "prediction": score, "count": n} for label, score, n in cells]
    flags = "--threshold", "0.5", "--positive-class", "fraud", "--class-names", "fine,fraud"
    written("report", events, FLOOR, *flags)
    expect(page.locator("#curves h2")).to_have_text("Scores of fraud")
    expect(page.locator(".advice")).to_contain_text("would bring recall of fraud to 0.70")
    expect(page.locator("#estimates")).to_have_count(0)


def test_blindness_leads_the_page_and_the_rules_say_what_they_lack(page, daemon):
    server = daemon({"alerts": {"no_data": {"after": "1s"}}}).start()
    server.post(five_fruits())
    page.goto(server.url)
    expect(page.locator(".gravest h2")).to_contain_text("No events")
    expect(page.locator(".gravest")).to_contain_text("fruit has had no events since")
    expect(page.locator("#rules")).to_contain_text(re.compile("drop is learning.*Off: floor"))
    states = {
        each["rule"]: each["state"] for each in server.get("/api/v1/rules")["models"]["fruit"]
    }
    assert (states["no_data"], states["floor"]) == ("watching", "off")
