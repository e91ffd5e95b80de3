"""What the tests read off a page, and the events that several of them show."""

import time

from playwright.sync_api import expect

from tests.support.examples import pairs

FLOOR = {"alerts": {"floor": {"value": 0.7}}}
HOSTILE = [
    "</script><script>document.title='broken'</script>",
    "<img src=x onerror=alert(1)>",
    '"><!-- $data ${x} {{ . }} &amp; #a=b&c \\',
    "__proto__",
    "\u202eelppa",
    "苹" * 1000,
]


def rows(page, panel):
    return page.locator(f"#{panel} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    )


def first_row(page):
    return page.locator("#scores tbody tr").first


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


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
