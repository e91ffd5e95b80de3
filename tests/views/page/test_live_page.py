"""The page in Chromium, against the real daemon."""

import json
import re
import shlex
import signal
import time
from collections import Counter
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from tests.decode.embedded import embedded_cluster
from tests.support.daemon import Daemon
from tests.support.examples import FRUITS, five_fruits, pairs
from tests.views.page.reading import (
    FLOOR,
    assert_names_stay_text,
    assert_rare_confusions_are_named,
    first_row,
    forgive,
    hostile_events,
    poll,
    rare_among_many,
    rows,
    tickets,
)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    server = Daemon(tmp_path_factory.mktemp("shared"))
    try:
        yield server.start()
    finally:
        server.kill()


@pytest.fixture
def server(running):
    """With the default config, and no model."""
    for model in running.get("/api/v1/rules")["models"]:
        url = f"{running.url}/api/v1/models/{model}"
        urlopen(Request(url, method="DELETE"), timeout=60).close()
    return running


@pytest.mark.parametrize("config", [{}, {"join": {"wait": "1h"}, "http": {"token": "sesame"}}])
def test_the_empty_page_shows_a_command_that_fills_it_with_no_warning(page, daemon, config):
    server = daemon(config).start()
    page.goto(f"http://me:sesame@{server.address}/")
    expect(page.locator("#empty")).to_contain_text("Waiting for the first labelled event")
    assert "sesame" not in page.content()
    _, url, *login, _, body = shlex.split(page.inner_text("pre"))
    assert url == f"{server.url}/api/v1/events"
    assert login == (["-H", "Authorization: Bearer $PRMONITOR_TOKEN"] if config else [])
    server.headers = {"Authorization": "Bearer sesame"}
    assert server.post(json.loads(body))["rejected"] == 0
    poll(page)
    expect(first_row(page)).to_contain_text("lemonrecall0.00")
    expect(page.locator("#notices")).to_be_empty()


def test_credentials_in_the_address_leave_the_controls_working_until_they_are_refused(page, daemon):
    server = daemon({"http": {"basic_auth": {"username": "me", "password": "sesame"}}}).start()
    server.headers = {"Authorization": "Basic bWU6c2VzYW1l"}
    server.post([*five_fruits(), *pairs("a", "a", model="other")])
    page.goto(f"http://me:sesame@{server.address}/")
    page.get_by_role("button", name="F1").click()
    expect(page.locator("[aria-sort]")).to_have_text("F1")
    page.get_by_role("combobox", name="Model").select_option(label="other")
    expect(page.locator("#tiles h2")).to_have_text("other")
    page.route("**/page/*", lambda route: route.fulfill(status=401))
    poll(page)
    expect(page.get_by_role("status")).to_contain_text("refuses these credentials")
    page.goto("about:blank")
    forgive(page, "401")


def test_a_canary_is_judged_against_the_older_version_whatever_their_names(page, daemon):
    server = daemon({"unlabelled": "keep"}).start()
    server.post(pairs(FRUITS, FRUITS, model="fruit", version="stable", count=900))
    server.post([{"model": "fruit", "version": "canary", "prediction": "apple"}])
    page.goto(server.url)
    panel = page.locator("#versions")
    expect(panel).to_contain_text("Undecided: version canary has no labels")
    server.post(five_fruits(version="canary", count=5))
    page.reload()
    expect(panel).to_contain_text(re.compile(r"stable on apple \(.*recall.* by more than 0.05"))
    expect(panel).to_contain_text("baseline, stable, has 4,500 labels, and the candidate, canary,")
    assert rows(page, "versions")[0] == ["apple", "worse", "1.00", "0.90", "1.00", "0.50", "900"]
    page.get_by_label("candidate").select_option("stable")
    expect(panel.locator(".advice")).to_contain_text("Version canary is the worse of the two")
    expect(panel.locator(".advice.no_worse")).to_have_count(0)
    expect(page.get_by_label("baseline")).to_have_value("canary")


@pytest.mark.slow
def test_an_alert_appears_live_with_its_class_first(page, daemon):
    server = daemon(FLOOR).start()
    earlier = time.time() - 20  # so that the recovery falls in a later step
    server.post(pairs("apple", "apple", model="fruit", timestamp=earlier))
    page.goto(server.url)
    expect(page.locator("#alerts")).to_contain_text("No alert is firing")
    server.post(five_fruits(timestamp=earlier)[1:])
    expect(page.locator(".falls b")).to_have_text("apple recall 0.50 < 0.70")
    expect(page.locator(".next")).to_contain_text("A floor cannot be accepted")
    assert "fruit: apple is being" in page.title()
    scores = rows(page, "scores")
    assert scores[0][:4] == ["apple", "recall", "0.50", "95% interval 0.43 to 0.57; floor 0.70"]
    assert [row[2] for row in scores] == sorted(row[2] for row in scores)
    expect(page.locator("#scores").get_by_role("img", name="Alert:")).to_have_count(1)
    assert rows(page, "drift")[0][:2] == ["apple", "0.56"]
    assert rows(page, "confusions")[0] == ["apple", "50", "17", "17", "11", "6"]
    expect(page.locator("#history h2")).to_have_text("History of apple")

    server.post(pairs("apple", "apple", model="fruit", count=1000))
    server.wait_for(lambda: not server.alerts())
    poll(page)
    expect(page.locator("#log")).to_contain_text("recovered")
    expect(page.locator(".gravest")).to_have_count(0)


@pytest.mark.slow
def test_model_window_and_class_are_chosen_by_keyboard_and_kept_in_the_address(page, daemon):
    server = daemon({"windows": ["5m", "1h", "500 events"]}).start()
    server.post(five_fruits(version="1"))
    server.post(pairs("kiwi", "fig", model="fruit", version="2", timestamp=time.time() - 1000))
    page.goto(f"{server.url}/#version=2")
    expect(page.locator("#scores")).to_contain_text("kiwi")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("nav [aria-current]")).to_have_text("5m")
    page.goto(f"{server.url}/#model=fruit&version=2&window=5m")
    expect(page.locator("#empty")).to_contain_text("No labelled events in the last 5m")
    page.get_by_role("combobox", name="Model").press("ArrowUp")
    expect(first_row(page)).to_contain_text("applerecall")

    page.locator("#drift tbody tr").last.get_by_role("link", name="melon").press("Enter")
    expect(page.locator("#history h2")).to_have_text("History of melon")
    assert page.url.endswith("#model=fruit&version=1&class=melon&window=5m")
    server.post(pairs("melon", "lemon", model="fruit", version="1", count=900))
    poll(page)
    expect(page.locator("#drift tbody tr").last).not_to_contain_text("melon")
    expect(page.locator("#drift :focus")).to_have_text("melon")

    page.get_by_role("link", name="500 events").press("Enter")
    expect(page.locator("#history")).to_contain_text("last 500 events")
    page.reload()
    expect(page.locator("#history h2")).to_have_text("History of melon")


@pytest.mark.slow
def test_the_history_reaches_back_to_the_onset_unless_a_window_is_chosen(page, daemon):
    server = daemon(FLOOR).start()
    server.post([*five_fruits(timestamp=time.time() - 7200), *five_fruits()])
    page.goto(server.url)
    expect(page.locator("#history .hint")).to_contain_text("last 24h")
    expect(page.locator(".plot .onset")).to_have_count(1)
    page.get_by_role("link", name="1h").click()
    expect(page.locator("#history .hint")).to_contain_text("last 1h")


def test_a_daemon_that_is_gone_says_so_anywhere_on_the_page_and_keeps_its_rejects(phone, daemon):
    server = daemon(state=True).start()
    server.post([*five_fruits(), {"label": "apple"}])
    for _ in range(2):
        server.post([{"prediction": "apple"}] * 150)
    phone.goto(server.url)
    phone.locator("#rejects").scroll_into_view_if_needed()
    server.stop()
    poll(phone)
    expect(phone.get_by_text("These numbers are from")).to_be_in_viewport()
    expect(phone.locator(".state")).to_have_text("Offline")
    expect(phone.get_by_text("No alert is firing")).to_have_count(0)
    server.start()
    poll(phone)
    expect(phone.locator(".state")).to_have_text("Live")
    expect(phone.locator("#rejects li").nth(1)).to_contain_text("no_prediction")
    forgive(phone, "net::ERR_")


@pytest.mark.slow
def test_a_daemon_that_cannot_read_its_topic_does_not_say_that_all_is_well(page, daemon):
    with embedded_cluster() as cluster:
        cluster.send("predictions", five_fruits(), partition=0)
        server = daemon({"kafka": {"brokers": [cluster.address], "start": "earliest"}}).start()
        page.goto(server.url)
        expect(page.locator("#alerts")).to_contain_text("No alert is firing")
    expect(page.locator("#alerts")).to_contain_text("Kafka cannot be read")
    expect(page.locator("#alerts")).not_to_contain_text("No alert is firing")


@pytest.mark.slow
def test_a_topic_that_does_not_exist_is_named(page, daemon, kafka):
    source = {"brokers": [kafka.address], "topics": ["prmonitor-test-misspelt"]}
    page.goto(daemon({"kafka": source}).start().url)
    expect(page.locator("#alerts")).to_contain_text("topic called prmonitor-test-misspelt")


def test_it_works_behind_a_path_prefix_under_a_strict_policy(page, server):
    server.post(five_fruits())
    urls = []

    def proxy(route):
        urls.append(route.request.url)
        route.fulfill(response=route.fetch(url=route.request.url.replace("/team/ml/", "/")))

    page.route("**/*", proxy)
    policy = page.goto(f"{server.url}/team/ml/").headers["content-security-policy"]
    expect(first_row(page)).to_contain_text("apple")
    page.unroute_all(behavior="wait")
    assert all(url.startswith(f"{server.url}/team/ml/") for url in urls)
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


@pytest.mark.slow
def test_hostile_names_stay_text_live(page, daemon):
    server = daemon(FLOOR).start()
    server.post(hostile_events())
    server.wait_for(server.alerts)
    page.goto(server.url)
    assert_names_stay_text(page)


def test_predictions_are_listed_before_their_labels_come(page, daemon):
    server = daemon({"join": {"wait": "1h"}}).start()
    asked = time.time() - 600
    guesses = enumerate(["apple"] * 8 + ["kiwi"] * 2)
    server.post(
        [{"id": n, "model": "fruit", "prediction": p, "timestamp": asked} for n, p in guesses]
    )
    server.post([{"id": "x", "model": "spam", "prediction": "ham"}])
    page.goto(f"{server.url}/#model=fruit")
    expect(page.locator("#empty")).to_contain_text("No labels yet")
    expect(page.locator("#labels")).to_contain_text("Waiting10")
    server.post([{"id": n, "label": "apple", "timestamp": asked + 300} for n in (0, 1)])
    poll(page)
    expect(page.locator("#labels")).to_contain_text("Coverage20%2 of 10 predictionsWaiting8")
    expect(page.locator("#labels")).to_contain_text("Delay5 min")
    assert rows(page, "labels") == [["kiwi", "2", "0", "0%"], ["apple", "8", "2", "25%"]]
    assert rows(page, "models")[1][:2] == ["spam", "no labels yet"]


def test_old_events_are_dated_and_not_called_live(page, server):
    then = time.time() - 30 * 86400
    server.post(five_fruits(timestamp=then))
    page.goto(server.url)
    expect(page.locator(".state")).to_have_text("Events from 30 days ago")
    day = time.strftime("%Y-%m-%d %H:%M", time.gmtime(then))
    expect(page.locator("#notices")).to_contain_text(f"These events are old: they are from {day}")
    expect(page.locator("#tiles")).to_contain_text(day)
    assert "last 1h" not in page.inner_text("main")


def test_a_link_to_what_is_gone_says_so(page, server):
    server.post(five_fruits())
    for link, said in {
        "model=spam": "There is no model spam here. This is fruit instead.",
        "model=fruit&class=app": "fruit has no class app. This is apple instead.",
        "window=9h": "There is no window 9h. This is 1h instead.",
        "model=fruit&class=melon": "",
    }.items():
        page.goto(f"{server.url}/#{link}")
        expect(page.locator("#notices")).to_have_text(said)


@pytest.mark.slow
def test_an_ended_alert_opens_on_its_own_period(page, daemon):
    server = daemon({"alerts": {"floor": {"value": 0.7, "window": "5m"}}}).start()
    server.post(five_fruits(timestamp=time.time() - 7200))
    for age in (5000, 4000, 0):
        server.post(pairs(FRUITS, FRUITS, model="fruit", count=100, timestamp=time.time() - age))
    page.goto(server.url)
    expect(page.locator("#tiles")).to_contain_text("Worst metric1.00")
    page.locator("#log").get_by_role("link", name="apple recall").click()
    expect(page.locator(".state")).to_have_text("A past period")
    expect(page.locator(".gravest.mild")).to_contain_text("ended: recovered")
    expect(page.locator("#history .episode").last).to_be_visible()
    page.reload()
    expect(page.locator("#tiles")).to_contain_text("apple recall")
    assert float(rows(page, "scores")[0][2]) < 0.9
    page.get_by_role("link", name="Back to the present").click()
    expect(page.locator("#tiles")).to_contain_text("Worst metric1.00")


@pytest.mark.slow
def test_the_address_holds_the_whole_view(page, server):
    names = [f"class {number}" for number in range(60)]
    server.post([*five_fruits(), *pairs(names, names, model="many", count=40)])
    page.goto(server.url)
    page.get_by_role("combobox", name="Model").select_option(label="many")
    expect(page).to_have_url(re.compile("#model=many&class=class"))
    page.get_by_label("Find a class").fill("class 1")
    page.locator("#scores").get_by_role("button", name="Show more").click()
    page.locator("#classes").get_by_role("button", name="Class").dblclick()
    page.get_by_text("As a table").click()
    page.get_by_role("link", name="24h").click()
    expect(page.locator("nav [aria-current]")).to_have_text("24h")
    before = [rows(page, panel) for panel in ("scores", "classes")]
    assert (len(before[0]), before[1][0][0]) == (30, "class 1")
    link = page.url
    page.goto("about:blank")
    page.goto(link)
    expect(page.locator("#history table")).to_be_visible()
    expect(page.get_by_label("Find a class")).to_have_value("class 1")
    assert [rows(page, panel) for panel in ("scores", "classes")] == before


@pytest.mark.slow
def test_a_suspended_daemon_is_stale_within_ten_seconds(page, daemon):
    server = daemon().start()
    page.goto(server.url)
    expect(page.locator("#empty")).to_be_visible()
    server.process.send_signal(signal.SIGSTOP)
    expect(page.locator(".state")).to_have_text("Stale", timeout=10_000)
    server.process.send_signal(signal.SIGCONT)
    expect(page.locator(".state")).to_have_text("Live", timeout=10_000)


def test_what_was_not_counted_as_sent_is_said_at_the_top(page, daemon):
    server = daemon({"limits": {"classes": 3}}).start()
    server.post([*pairs("apple Apple b c d", "apple Apple b c d"), {"label": "b"}])
    page.goto(server.url)
    for cause in ("no_prediction 1", "'Apple' look alike", "limits.classes was reached"):
        expect(page.locator("#notices").get_by_text(cause).first).to_be_in_viewport()


def test_a_sql_source_that_cannot_be_read_is_named(page, daemon, tmp_path):
    source = {
        "name": "reviews",
        "url": f"sqlite:///{tmp_path}/none.db",
        "table": "t",
        "cursor": "n",
    }
    page.goto(daemon({"sql": [source]}).start(ready=False).url)
    expect(page.locator("#alerts")).to_contain_text("The SQL source reviews cannot be read")
    expect(page.locator("#empty")).not_to_contain_text("curl")


def test_a_rare_class_has_its_largest_confusions_by_name(page, server):
    server.post(rare_among_many())
    page.goto(f"{server.url}/#class=rare")
    assert_rare_confusions_are_named(page)


def test_any_period_of_the_history_has_its_incidents_and_versions_marked(page, daemon):
    server = daemon({"events": {"attributes": ["language"]}}).start()
    day = 86400
    start = time.time() // day * day - 20 * day
    for first, last, version, broken in [
        (0, 6, "1", ""),
        (6, 8, "1", "a"),
        (8, 12, "1", ""),
        (12, 20, "2", ""),
    ]:
        events = tickets(range(first * day, last * day, day // 6), ["pt"], broken, start=start)
        server.post([event | {"version": version} for event in events])
    page.goto(server.url)
    page.get_by_role("link", name="History").click()
    expect(page.locator("#history h2")).to_have_text("History of the whole model")
    expect(page.locator(".plot text.release")).to_have_text("version 2")
    assert Counter(row[1] for row in rows(page, "history")) == {"0.95": 18, "0.89": 2}
    page.locator(".marked").get_by_role("link", name="router: a is being taken for b").click()
    expect(page.locator("#history h2")).to_have_text("History of a")
    expect(page.locator("#tiles h2")).to_have_text("router (version 1)")
    expect(page.locator(".plot .onset")).to_have_count(1)

    def show(first, last):
        for field, days in ("From", first), ("To", last):
            moment = time.strftime("%FT%H:%M", time.gmtime(start + days * day))
            page.locator("#period").get_by_label(field).fill(moment)
        page.get_by_role("button", name="Show, in UTC").click()

    show(6, 7)
    expect(page.locator("#tiles")).to_contain_text(re.compile("0.50a recall.*events960"))
    page.goto(f"{page.url}&view.of=language%3Dpt")
    expect(page.locator("#history")).to_contain_text("The history keeps no attributes")
    show(-9, -8)
    expect(page.locator("#empty")).to_be_visible()
    show(-9, -7)
    expect(page).to_have_url(re.compile("#model=router&version=1&class=a&"))
    expect(page.locator("#empty")).to_contain_text("Nothing is kept of that period")
    expect(page.locator("#tiles")).to_have_count(0)


@pytest.mark.slow
def test_a_flood_of_rejects_and_a_lasting_outage_are_incidents_and_said_once(
    page, daemon, tmp_path
):
    source = {
        "name": "reviews",
        "url": f"sqlite:///{tmp_path}/none.db",
        "table": "t",
        "cursor": "n",
    }
    server = daemon({"sql": [source], "alerts": {"no_data": {"after": "2s"}}}).start(ready=False)
    server.post([{"prediction": "apple"}] * 50)
    page.goto(server.url)
    titles = page.locator("#alerts h2")
    expect(titles.filter(has_text="sql/reviews cannot be read")).to_have_count(1)
    titles.filter(has_text="many messages from HTTP are rejected").wait_for()
    expect(page.locator(".notice")).to_have_count(0)
