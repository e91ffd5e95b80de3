"""What the tests read off a page, and the events that several of them show."""

import subprocess
import time
from itertools import product

from playwright.sync_api import expect

from tests.support.core import T0
from tests.support.examples import pairs
from tests.support.programs import program

FLOOR = {"alerts": {"floor": {"value": 0.7}, "step": "1s"}}
# Each name, and how it is shown.
HOSTILE = {
    name: name
    for name in (
        "</script><script>document.title='broken'</script>",
        "<img src=x onerror=alert(1)>",
        '"><!-- $data ${x} {{ . }} &amp; #a=b&c \\',
        "__proto__",
        "苹" * 999 + "a",
        "苹" * 999 + "b",
    )
} | {"\u202eelppa": "\\u{202e}elppa", "\u200d": "\\u{200d}"}


def poll(page):
    """Now, as when its tab is shown again, and not in two seconds."""
    page.evaluate("dispatchEvent(new Event('visibilitychange'))")


def forgive(page, *words):
    """The browser logs each request that fails."""
    page.complaints[:] = [text for text in page.complaints if not any(w in text for w in words)]


def paper(page, folder):
    """The text of each sheet."""
    page.pdf(path=folder / "out.pdf", format="A4")
    command = [program("pdftotext"), "-layout", folder / "out.pdf", "-"]
    return subprocess.check_output(command, text=True).split("\f")


def rows(page, panel):
    return page.locator(f"#{panel} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def first_row(page):
    return page.locator("#scores tbody tr").first


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def hostile_events():
    names = list(HOSTILE)
    fields = {"model": names[0], "version": names[1], "timestamp": time.time(), "count": 100}
    return pairs(names, names[1:] + names[:1], **fields)


def assert_names_stay_text(page):
    expect(page.locator(".gravest")).to_be_visible()
    shown = [row[0] for row in rows(page, "drift")]
    assert sorted(shown) == sorted(HOSTILE.values())
    for link, name in zip(page.locator("#drift tbody a").all(), shown, strict=True):
        link.click()
        expect(page.locator("#history h2")).to_have_text(f"History of {name}")
    assert "\u202e" not in page.text_content("#page") + page.title()
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)
    page.set_viewport_size({"width": 360, "height": 700})
    assert not overflows(page)


def rare_among_many(**fields):
    """Larger cells than the rare class's own fill its column, and the rest of the matrix."""
    names = [f"c{number}" for number in range(300)]
    events = pairs(names, names, count=500, **fields)
    for shift in range(1, 9):
        events += pairs(names, names[shift:] + names[:shift], count=20, **fields)
    events += pairs(names[:9], ["rare"] * 9, count=30, **fields)
    return events + pairs("rare rare rare rare", "rare c217 c217 c140", **fields)


def assert_rare_confusions_are_named(page):
    expect(page.locator(".partners")).to_contain_text("rare is taken for c217 (2), c140 (1).")
    assert rows(page, "confusions")[0][:4] == ["rare", "25", "50", "25"]


def tickets(seconds, languages, broken="", size=20, start=T0):
    """Half of each broken class goes to its neighbour, in Portuguese alone."""
    events = []
    for second, language, (at, name) in product(seconds, languages, enumerate("abcdefgh")):
        wrong = size // 2 if name in broken and language == "pt" else size // 20
        own = {"model": "router", "language": language, "timestamp": start + second, "label": name}
        cells = {name: size - wrong, "abcdefgh"[at ^ 1]: wrong}
        events += [own | {"prediction": guess, "count": n} for guess, n in cells.items() if n]
    return events
