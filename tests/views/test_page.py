"""The page in Chromium: live against the real daemon, and as the files that commands write."""

import json
import shlex
import subprocess
import sys
import time
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.decode.embedded import embedded_cluster
from tests.support.core import T0
from tests.support.examples import FIVE_FRUITS, FRUITS, five_fruits, from_matrix, pairs
from tests.support.programs import program

FLOOR = {"alerts": {"floor": {"value": 0.7}}}
HOSTILE = [
    "</script><script>document.title='broken'</script>",
    "<img src=x onerror=alert(1)>",
    '"><!-- $data ${x} {{ . }} &amp; #a=b&c \\',
    "__proto__",
    "\u202eelppa",
    "苹" * 1000,
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Not for the whole session: while it lasts, this thread can run no other event loop.
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """Fails the test on anything left in `complaints`, which takes in breaches of the policy."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.complaints = []
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("pageerror", lambda error: page.complaints.append(error.stack))
    yield page
    complaints = list(page.complaints)
    page.close()
    assert complaints == []


@pytest.fixture
def written(page, tmp_path):
    """Opens what a command writes for these events, and checks that it asks for nothing else."""
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    def write(command, events, config=None):
        source, settings, output = (tmp_path / name for name in ("e.jsonl", "c.yaml", "out.html"))
        source.write_text("".join(json.dumps(event) + "\n" for event in events))
        settings.write_text(json.dumps(config or {}))
        call = [sys.executable, "-m", "prmonitor", command, source, "-c", settings]
        output.write_bytes(subprocess.check_output([*call, "--format", "html"]))
        page.goto(output.as_uri())
        expect(page.locator("#scores")).to_be_visible()

    yield write
    assert len(requests) == 1


def rows(page, panel):
    return page.locator(f"#{panel} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def first_row(page):
    return page.locator("#scores tbody tr").first


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_the_empty_page_shows_a_command_that_fills_it(page, daemon):
    server = daemon().start()
    page.goto(server.url)
    expect(page.locator("#empty")).to_contain_text("Waiting for the first labelled event")
    server.post([{"prediction": "apple"}])
    expect(page.locator("#rejects")).to_contain_text("no_label 1")
    _, url, *_, body = shlex.split(page.inner_text("pre"))
    assert url == f"{server.url}/api/v1/events"
    assert server.post(json.loads(body))["accepted"] == 1
    expect(first_row(page)).to_contain_text("0.00")
    assert ["lemon", "recall", "0.00"] in [row[:3] for row in rows(page, "scores")]


def test_an_alert_appears_live_with_its_class_first(page, daemon):
    server = daemon(FLOOR).start()
    earlier = time.time() - 20  # so that the recovery falls in a later step
    server.post(pairs("apple", "apple", model="fruit", timestamp=earlier))
    page.goto(server.url)
    expect(page.locator("#alerts")).to_contain_text("No alert is firing")
    server.post(five_fruits(timestamp=earlier)[1:])
    expect(page.locator(".gravest h2")).to_have_text("apple recall 0.50 < 0.70")
    expect(page.locator(".gravest")).to_contain_text(server.alerts()[0]["message"])
    assert "apple recall" in page.title()
    scores = rows(page, "scores")
    assert scores[0] == ["apple", "recall", "0.50", "95% interval 0.43 to 0.57; floor 0.70", "180"]
    assert [row[2] for row in scores] == sorted(row[2] for row in scores)
    expect(page.locator("#scores").get_by_role("img", name="Alert:")).to_have_count(1)
    assert rows(page, "drift")[0][:2] == ["apple", "0.56"]
    assert rows(page, "confusions")[0] == ["apple", "50", "17", "17", "11", "6"]
    expect(page.locator("#history h2")).to_have_text("History of apple")

    server.post(pairs("apple", "apple", model="fruit", count=1000))
    expect(page.locator("#log")).to_contain_text("recovered")
    expect(page.locator(".gravest")).to_have_count(0)


def test_model_window_and_class_are_chosen_by_keyboard_and_kept_in_the_address(page, daemon):
    server = daemon({"windows": ["5m", "1h", "500 events"]}).start()
    server.post(five_fruits(version="1"))
    server.post(pairs("kiwi", "fig", model="fruit", version="2", timestamp=time.time() - 1000))
    page.goto(server.url)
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
    expect(page.locator("#drift tbody tr").last).not_to_contain_text("melon")
    expect(page.locator("#drift :focus")).to_have_text("melon")

    page.get_by_role("link", name="500 events").press("Enter")
    expect(page.locator("#history")).to_contain_text("last 500 events")
    page.reload()
    expect(page.locator("#history h2")).to_have_text("History of melon")


def test_the_history_reaches_back_to_the_onset_unless_a_window_is_chosen(page, daemon):
    server = daemon(FLOOR).start()
    server.post([*five_fruits(timestamp=time.time() - 7200), *five_fruits()])
    page.goto(server.url)
    expect(page.locator("#history .hint")).to_contain_text("last 24h")
    expect(page.locator(".plot .onset")).to_have_count(1)
    page.get_by_role("link", name="1h").click()
    expect(page.locator("#history .hint")).to_contain_text("last 1h")


def test_a_daemon_that_is_gone_is_not_shown_as_live(page, daemon):
    server = daemon().start()
    server.post(five_fruits())
    page.goto(server.url)
    expect(first_row(page)).to_contain_text("apple")
    server.kill()
    expect(page.get_by_role("status")).to_contain_text("These numbers are from")
    expect(page.locator(".state")).to_have_text("Offline")
    server.start()
    expect(page.locator(".state")).to_have_text("Live")
    page.complaints[:] = [text for text in page.complaints if "net::ERR_" not in text]


def test_a_daemon_that_cannot_read_its_topic_does_not_say_that_all_is_well(page, daemon):
    with embedded_cluster() as cluster:
        cluster.send("predictions", five_fruits(), partition=0)
        server = daemon({"kafka": {"brokers": [cluster.address], "start": "earliest"}}).start()
        page.goto(server.url)
        expect(page.locator("#alerts")).to_contain_text("No alert is firing")
    expect(page.locator("#alerts")).to_contain_text("Kafka cannot be read")
    expect(page.locator("#alerts")).not_to_contain_text("No alert is firing")


def test_a_topic_that_does_not_exist_is_named(page, daemon, kafka):
    source = {"brokers": [kafka.address], "topics": ["prmonitor-test-misspelt"]}
    page.goto(daemon({"kafka": source}).start().url)
    expect(page.locator("#alerts")).to_contain_text("topic called prmonitor-test-misspelt")


def test_it_works_behind_a_path_prefix_under_a_strict_policy(page, daemon):
    server = daemon().start()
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


def test_a_token_can_be_given_as_the_password(page, daemon):
    server = daemon({"http": {"token": "sesame"}}).start()
    page.goto(f"http://me:sesame@{server.address}/")
    expect(page.locator("#empty")).to_contain_text("Waiting")
    assert "sesame" not in page.content()


def hostile_events():
    names = {"model": HOSTILE[0], "version": HOSTILE[1], "timestamp": time.time(), "count": 100}
    return pairs(HOSTILE, HOSTILE[1:] + HOSTILE[:1], **names)


def assert_names_stay_text(page):
    expect(page.locator(".gravest")).to_be_visible()
    assert {row[0] for row in rows(page, "drift")} == set(HOSTILE)
    for name in HOSTILE:
        page.locator("#drift").get_by_title(name, exact=True).click()
        expect(page.locator("#history h2")).to_have_text(f"History of {name}")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    page.set_viewport_size({"width": 360, "height": 700})
    assert not overflows(page)


def test_hostile_names_stay_text_live(page, daemon):
    server = daemon(FLOOR).start()
    server.post(hostile_events())
    page.goto(server.url)
    assert_names_stay_text(page)


def test_hostile_names_stay_text_in_a_file(page, written):
    written("backtest", hostile_events(), FLOOR)
    assert_names_stay_text(page)


def test_a_report_file_shows_the_five_fruits_in_both_themes(page, written):
    written("report", five_fruits())
    assert rows(page, "scores")[0][:3] == ["apple", "recall", "0.50"]
    expect(page.locator("#alerts")).to_contain_text("most misses go to grape and orange")
    expect(page.locator("#tiles")).to_contain_text("Accuracy0.86")
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_an_undefined_score_is_not_drawn_as_zero_nor_a_flawed_one_as_one(page, written):
    written("report", [*pairs("a", "a", count=9999), *pairs("b", "a")])
    assert [row[:3] for row in rows(page, "scores")] == [
        ["b", "recall", "0.00"],
        ["a", "precision", "0.999"],
        ["a", "recall", "1.00"],
        ["b", "precision", "–"],
    ]


def test_a_thousand_classes_start_short_and_can_be_searched(page, written):
    names = [f"class {number}" for number in range(1000)]
    written("report", pairs(names, names, count=20) + pairs(["class 617"], ["class 3"], count=30))
    assert len(rows(page, "scores")) == len(rows(page, "confusions")) == 10
    assert [row[:3] for row in rows(page, "confusions")[:2]] == [
        ["class 3", "100", ""],
        ["class 617", "60", "40"],
    ]
    page.locator("#scores").get_by_role("button", name="Show more").click()
    assert len(rows(page, "scores")) == 50
    page.get_by_label("Find a class").press_sequentially("Class 999")
    assert [row[0] for row in rows(page, "scores")] == ["class 999"] * 2


def test_a_backtest_file_marks_its_alerts_on_the_history(page, written):
    events = []
    for minute in range(120):
        apples = FIVE_FRUITS[0] if 60 <= minute < 80 else [170, 3, 2, 2, 3]
        events += [
            {**cell, "count": count, "timestamp": T0 + 60 * minute}
            for cell, count in zip(
                from_matrix(FRUITS, [[1] * 5] * 5),
                (count for row in [apples, *FIVE_FRUITS[1:]] for count in row),
                strict=True,
            )
        ]
    written("backtest", events, FLOOR)
    expect(page.locator("#log")).to_contain_text("recall of apple fell from 0.94 to")
    expect(page.locator("#history h2")).to_have_text("History of apple")
    recall = {row[0][11:16]: row[3] for row in rows(page, "history")}
    assert (recall["00:55"], recall["01:00"], recall["01:20"]) == ("0.94", "0.50", "0.94")
    onset = page.locator(".plot .onset").get_attribute("x1")
    assert float(onset.rstrip("%")) == pytest.approx(50, abs=1)
    expect(page.locator(".plot .floor")).to_have_count(1)
    page.goto(f"{page.url}#{urlencode({'class': 'melon'})}")
    expect(page.locator("#history h2")).to_have_text("History of melon")
