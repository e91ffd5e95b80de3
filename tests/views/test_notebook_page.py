"""Results in Chromium, as a notebook shows them: several frames in one document."""

from playwright.sync_api import expect, sync_playwright

import prmonitor
from tests.support.programs import program
from tests.test_notebook import COLUMNS, fruit

ODD = "\"></iframe><h1>&amp;'</script>"


def test_several_results_draw_apart_and_fit_their_frames(tmp_path):
    results = [
        prmonitor.evaluate({"label": [ODD, ODD, "b"], "prediction": [ODD, "b", "b"]}),
        prmonitor.backtest(fruit(), **COLUMNS),
    ]
    notebook = tmp_path / "notebook.html"
    notebook.write_text("<meta charset=utf-8>" + "".join(r._repr_html_() for r in results), "utf-8")
    with sync_playwright() as playwright:
        path = program("chromium", "chromium-browser", "google-chrome")
        page = playwright.chromium.launch(executable_path=path).new_page()
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.goto(notebook.as_uri())
        first, second = (page.frame_locator(f"iframe >> nth={at}") for at in range(2))
        second.locator("#scores a", has_text="grape").first.click()
        expect(second.locator("#history")).to_contain_text("grape")
        expect(first.locator("#scores")).to_contain_text(ODD)
        expect(page.locator("h1")).to_have_count(0)
        assert page.url == notebook.as_uri()
        page.wait_for_function(
            """[...document.querySelectorAll("iframe")].every(
                (frame) => Math.abs(frame.height - frame.contentDocument.body.offsetHeight) < 3)"""
        )
        assert complaints == []
