"""The files that commands write, in Chromium and on paper."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.core import T0
from tests.support.examples import FIVE_FRUITS, FRUITS, five_fruits, from_matrix, pairs
from tests.views.page.reading import (
    FLOOR,
    assert_names_stay_text,
    assert_rare_confusions_are_named,
    hostile_events,
    overflows,
    paper,
    rare_among_many,
    rows,
    tickets,
)


def test_hostile_names_stay_text_in_a_file(page, written):
    written(page, "backtest", hostile_events(), FLOOR)
    assert_names_stay_text(page)


def test_a_report_file_shows_the_five_fruits_in_both_themes(page, written):
    written(page, "report", five_fruits())
    assert rows(page, "scores")[0][:3] == ["apple", "recall", "0.50"]
    expect(page.locator("#alerts")).to_contain_text("most misses go to grape and orange")
    expect(page.locator("#tiles")).to_contain_text("Accuracy0.86")
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 247)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")


def test_an_undefined_score_is_not_drawn_as_zero_nor_a_flawed_one_as_one(page, written):
    written(page, "report", [*pairs("a", "a", count=9999), *pairs("b", "a")])
    assert [row[:3] for row in rows(page, "scores")] == [
        ["b", "recall", "0.00"],
        ["a", "precision", "0.999"],
        ["a", "recall", "1.00"],
        ["b", "precision", "–"],
    ]


@pytest.mark.slow
def test_a_thousand_classes_start_short_and_can_be_searched(page, written):
    names = [f"class {number}" for number in range(1000)]
    written(
        page, "report", pairs(names, names, count=20) + pairs(["class 617"], ["class 3"], count=30)
    )
    assert len(rows(page, "scores")) == len(rows(page, "confusions")) == 10
    assert [[row[0][1:], *row[1:3]] for row in rows(page, "confusions")[:2]] == [
        ["class 3", "100", ""],
        ["class 617", "60", "40"],
    ]
    page.locator("#scores").get_by_role("button", name="Show more").click()
    assert len(rows(page, "scores")) == 50
    page.get_by_label("Find a class").press_sequentially("Class 999")
    assert [row[0] for row in rows(page, "scores")] == ["class 999"] * 2


def a_fall_and_recovery():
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
    return events


def test_a_backtest_file_marks_its_alerts_on_the_history(page, written):
    written(page, "backtest", a_fall_and_recovery(), {"alerts": {"floor": 0.7}})
    expect(page.locator("#log")).to_contain_text("recall of apple fell from 0.94 to")
    expect(page.locator("#history h2")).to_have_text("History of apple")
    recall = {row[0][11:16]: row[3] for row in rows(page, "history")}
    assert (recall["00:55"], recall["01:00"], recall["01:20"]) == ("0.94", "0.50", "0.94")
    onset = page.locator(".plot .onset").get_attribute("x1")
    assert float(onset.rstrip("%")) == pytest.approx(50, abs=1)
    expect(page.locator(".plot .floor")).to_have_count(1)
    assert 66 < float(page.locator(".plot .ending").get_attribute("x1").rstrip("%")) < 100
    assert re.search(r"drop alert from \S+ 01:0\S+ to 01:\S+ UTC", page.inner_text("#log"))
    assert float(page.locator("#log .span rect").nth(1).get_attribute("x")[:-1]) > 49
    assert re.search(r"All of the input, \S+ 00:00:00 to 01:59:00 UTC", page.inner_text("#tiles"))
    expect(page.locator(".gravest .what")).to_contain_text("ended: recovered")
    page.goto(f"{page.url}#{urlencode({'class': 'melon'})}")
    expect(page.locator("#history h2")).to_have_text("History of melon")


def test_find_works_as_any_search_box(page, written):
    names = ["pineapple", "apple pie", "apple", "b", "c", "d"]
    written(page, "report", pairs(names, names, count=9) + pairs(names[:2], "b c", count=5))
    box = page.get_by_label("Find a class")
    box.press_sequentially("Apple ")
    assert [row[0] for row in rows(page, "classes")] == ["apple", "apple pie", "pineapple"]
    expect(box).to_have_value("Apple ")
    box.press("Enter")
    expect(page.locator("#classes .chosen th")).to_have_text("apple")


def test_names_are_whole_upright_and_distinct(page, written):
    stem = "electronics/computers/accessories/cables/usb-"
    names = ["返金の依頼", "配送の遅れ", f"{stem}a", f"{stem}c", "other", *"vwxyz", "rest"]
    written(page, "report", pairs(names, names, count=9) + pairs(names, names[1:] + names[:1]))
    page.set_viewport_size({"width": 360, "height": 700})
    assert not overflows(page)
    assert page.locator("main .name").evaluate_all(
        """names => names.every((name) => {
          const cell = name.closest("th, td, p, dd, h2"), style = getComputedStyle(name);
          return name.getBoundingClientRect().right <= cell.getBoundingClientRect().right + 1 &&
            name.scrollWidth <= name.clientWidth + 1 && style.writingMode === "horizontal-tb";
        })"""
    )
    assert page.locator("#confusions thead th").all_inner_texts() == [*"ABCDEFGHIJ", "…"]
    assert [row[0][0] for row in rows(page, "confusions")] == [*"ABCDEFGHIJ"]


def test_a_rare_class_has_its_largest_confusions_by_name(page, written):
    written(page, "report", rare_among_many())
    assert_rare_confusions_are_named(page)


def test_each_class_has_a_row_that_sorts(page, written):
    written(page, "report", five_fruits())
    apple = ["apple", "0.900.83 to 0.94", "0.500.43 to 0.57", "0.64", "0.56", "100", "180"]
    assert rows(page, "classes")[0] == apple
    out_of = {row[1]: row[4] for row in rows(page, "scores") if row[0] == "apple"}
    assert out_of == {"recall": "180 labels", "precision": "100 predictions"}
    for descending in (False, True):
        page.get_by_role("button", name="F1").click()
        column = [row[3] for row in rows(page, "classes")]
        assert column == sorted(column, reverse=descending)


def test_a_report_says_what_it_read_and_left_out_and_that_it_failed(page, written):
    events = [
        {"id": n, **event}
        for n, event in enumerate(five_fruits() + pairs("Apple", "Apple", model="fruit"))
    ]
    events += [{"id": "a", "prediction": "apple"}, {"id": "b", "prediction": "x", "count": -1}]
    written(page, "report", events, {"join": {"wait": "1h"}}, "--floor", "0.7", status=1)
    text = page.inner_text("main")
    for said in (
        "e.jsonl",
        "1 row rejected",
        "e.jsonl, line 903",
        "1 prediction and 0 labels",
        "look alike",
        "Failed the floor of 0.7",
        "recall of apple is 0.5, below the floor of 0.7",
    ):
        assert said in text


def test_the_evidence_takes_the_headline_and_a_value_prints_one_way(page, written):
    events = pairs("a a", "b b", site="tiny") + pairs("b", "b", site="large", count=9000)
    events += pairs("a", "a", site="large", count=500) + pairs("a", "b", site="large", count=300)
    written(page, "report", events, {}, "--group-by", "site")
    assert [row[0] for row in rows(page, "models")] == [
        "site large",
        "site tiny",
    ]
    expect(page.locator("#alerts")).to_contain_text("site large: The worst is recall of a, at 0.62")
    expect(page.locator("#tiles")).to_contain_text("site largeIts part of the input")
    expect(page.locator("#tiles")).to_contain_text("Worst metric0.62")
    assert "0.63" not in page.inner_text("main")


def test_paper_has_every_row_and_whole_charts(page, written, tmp_path):
    names = [f"kind{number:03}" for number in range(70)]
    events = a_fall_and_recovery() + pairs(names, names, model="many", timestamp=T0)
    written(page, "backtest", events + pairs(names[:30], names[:30], timestamp=T0), FLOOR)
    page.get_by_label("Find a class").fill("apple")
    sheets = paper(page, tmp_path)
    assert "melon" in "".join(sheets).split("Drift ratio, clearest")[1].split("Confusions")[0]
    page.get_by_label("Find a class").fill("")
    listed = "".join(sheets).split("Every class")[1:]
    assert [len(set(re.findall(r"kind\d+", part))) for part in listed] == [30, 70]
    for first, last in (("History of apple", "01:30"), ("Drift ratio, clearest", "1/2")):
        [sheet] = [sheet for sheet in sheets if first in sheet]
        assert last in sheet.split(first)[1]
    expect(page.locator("#classes tbody tr")).to_have_count(20)


def test_sets_of_classes_have_an_exact_match_and_no_confusions(page, written):
    written(page, "report", pairs([["a", "b"], ["a"]], [["a"], ["a"]]), {}, "--multilabel")
    expect(page.locator("#tiles")).to_contain_text("Exact match0.50")
    assert "Accuracy" not in page.inner_text("main") and "Confusions" not in page.inner_text("main")


def test_selective_labels_lead_with_the_estimate_and_strike_out_the_plain_figure(
    page, written, tmp_path
):
    events = pairs("a b", "a a", count=100, site="x") + pairs("a", "b", count=30, site="x")
    events += [
        *pairs("b", "b", count=970, site="x"),
        {"prediction": "b", "count": 9000, "site": "x"},
    ]
    events += pairs("a a b", "a b b", count=900, site="y")
    written(page, "report", events, {"unlabelled": "keep"}, "--group-by", "site")
    assert rows(page, "models")[0][:3] == ["site x", "arecall", "≈0.25"]
    assert rows(page, "scores")[0][:3] == ["a", "recall", "≈0.25"]
    expect(page.locator("#estimates .overruled").first).to_have_text("0.77")
    page.get_by_role("combobox", name="Model").select_option(label="site y")
    expect(page.locator("#estimates")).to_have_count(0)
    other = "".join(paper(page, tmp_path)).split("Every class of site x")[1]
    assert re.search(r"labelled events mislead.*≈0\.25 +0\.77", other, re.DOTALL)


def test_a_comparison_shows_its_verdict(page, written):
    events = pairs(FRUITS, FRUITS, model="fruit", version="a", count=900)
    written(
        page,
        "report",
        events + five_fruits(version="b", count=5),
        {},
        "--compare",
        "a",
        "b",
        status=1,
    )
    expect(page.get_by_text("version b is worse than version a on apple")).to_be_in_viewport()
    assert rows(page, "versions")[0] == ["apple", "worse", "1.00", "0.90", "1.00", "0.50", "900"]


def test_any_group_can_be_chosen_even_one_of_incidents_or_with_no_value(page, written):
    events = pairs("a b", "b b", incident="fire", count=50) + pairs("a", "a", incident="flood")
    flags = "--group-by", "incident", "--floor", "0.7"
    written(page, "report", events + pairs("c", "d", count=7), {}, *flags, status=1)
    expect(page.locator("#gate")).to_contain_text("default (no incident): recall of c")
    for name, total in {"incident flood": 1, "no incident": 7, "incident fire": 100}.items():
        page.locator("#models").get_by_role("link", name=name).click()
        expect(page.locator("#tiles")).to_contain_text(re.compile(f"^{name}Its.*events{total}$"))
        expect(page.locator(".notice")).to_have_count(0)


def test_a_report_names_its_reference_and_counts_what_it_skipped(page, written, tmp_path):
    reference = tmp_path / "healthy.csv"
    reference.write_text("label,prediction\na,a\nb,b\n,a\n")
    events = pairs("a b x x", "a b a a") + pairs("a", "a", test=True)
    events += [{"prediction": "a", "label": "a", "count": -1}] * 300 + [{"label": "a"}]
    config = {"events": {"where": "!test", "ignore_labels": ["x"]}}
    written(page, "report", events, config, "--reference", reference)
    expect(page.locator("#input")).to_contain_text("healthy.csv: 2 events read, 1 row rejected")
    expect(page.locator("#input")).to_contain_text("skipped 3 of the rows")
    expect(page.locator("#rejects li").nth(1)).to_contain_text("line 306 · no_prediction")


def test_a_threshold_is_chosen_by_keyboard_and_touch_and_read_on_paper(phone, written, tmp_path):
    cells = [("fraud", 0.9, 50), ("fraud", 0.3, 50), ("fine", 0.3, 50), ("fine", 0.1, 850)]
    events = [{"label": label, "prediction": score, "count": n} for label, score, n in cells]
    flags = "--threshold", "0.5", "--positive-class", "fraud", "--class-names", "fine,fraud"
    written(phone, "report", events, {"alerts": {"floor": 0.7}}, *flags)
    expect(phone.locator("#curves h2")).to_have_text("Scores of fraud")
    expect(phone.locator(".advice")).to_contain_text("would bring recall of fraud to 0.70")
    slider, reading = phone.get_by_role("slider", name="Threshold"), phone.locator("#reading")
    expect(reading).to_contain_text("precision 0.67 · recall 1.00 · flagged 150")
    slider.press("ArrowRight")
    expect(reading).to_contain_text("precision 1.00 · recall 0.50 · flagged 50")
    slider.tap(position={"x": 4, "y": 20})
    expect(reading).to_contain_text("precision 0.10 · recall 1.00 · flagged 1,000")
    text = " ".join("".join(paper(phone, tmp_path)).split())
    assert reading.inner_text() in text
    assert all(" ".join(row) in text for row in rows(phone, "curves"))


def test_a_phone_breaks_no_ordinary_name_or_figure_and_hides_no_count(phone, written):
    names = ["subscription_cancellation", "payment_failed", "other"]
    events = pairs(names, names, count=90) + pairs(names, names[1:] + names[:1], count=9)
    written(phone, "report", events + pairs(names, names, model="second_opinion"))
    broken = phone.locator("main :is(tbody .name, .value, .metric)").evaluate_all(
        """cells => cells.filter((cell) => {
          const range = document.createRange();
          range.selectNodeContents(cell);
          return new Set([...range.getClientRects()].map((line) => line.top)).size > 1;
        }).map((cell) => cell.textContent)"""
    )
    assert broken == [] and not overflows(phone)
    assert phone.locator("td.support:visible").count() == phone.locator("td.support").count() > 10


def test_the_keyboard_keeps_its_control_in_sight(phone, written):
    names = [f"class {number}" for number in range(60)]
    written(phone, "report", pairs(names, names, count=9) + pairs(names, names[1:] + names[:1]))
    phone.keyboard.press("Tab")
    phone.locator("#scores").get_by_role("button", name="Show more").press("Enter")
    assert len(rows(phone, "scores")) == 50
    expect(phone.locator("#scores button:focus")).to_be_in_viewport()
    phone.locator("#classes tbody a").last.press("Enter")
    expect(phone.locator("#classes a[aria-current]:focus")).to_be_in_viewport()


def test_a_judges_view_is_marked_and_unmatched_answers_are_told(page, written):
    events = [
        {"prediction": answer, "verdict": verdict, "count": n}
        for answer, verdict, n in [("a", "a", 60), ("a", "b", 20), ("It is b.", "b", 19)]
    ]
    flags = "--judge", "verdict", "--match-classes", "--classes", "a,b"
    written(page, "report", [*events, {"prediction": "No idea", "verdict": "a"}], {}, *flags)
    assert rows(page, "scores")[0][:3] == ["b", "recall", "0.49*"]
    expect(page.locator("#tiles")).to_contain_text("* These figures are the judge's view")
    expect(page.locator("#judge")).to_contain_text("Agrees with the model79%of 100 verdicts")
    expect(page.locator("#notices")).to_contain_text("1 of 100 answers named no class")


def test_a_fall_in_one_language_is_headed_by_it_and_opens_its_history(page, written):
    events = tickets(range(0, 7200, 10), ["pt", "en"], size=4)
    events += tickets(range(7200, 12000, 10), ["pt", "en"], broken="abcdefgh", size=4)
    written(page, "backtest", events, {"events": {"attributes": ["language"]}})
    expect(page.locator(".gravest h2")).to_have_text(
        "router: errors have grown where language is pt"
    )
    expect(page.locator(".falls li").first).to_contain_text("accuracy where language=pt")
    expect(page.locator("#history h2")).to_have_text("History of language=pt")
    expect(page.locator(".plot .onset")).to_have_count(1)
    accuracy = [row[1] for row in rows(page, "history")]
    assert (accuracy[-1], accuracy[0]) == ("1.00", "0.50")
    page.get_by_label("Show", exact=False).select_option("model")
    expect(page.locator("#history h2")).to_have_text("History of the whole model")
    assert rows(page, "history")[0][1] == "0.75"
