"""The runbook as a page. runbook.md here is a link to the one in docs/, and a copy in a wheel."""

import re
from functools import cache
from importlib.resources import files

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><title>prmonitor runbook</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body{font:16px/1.5 system-ui;max-width:50em;margin:auto;padding:1em}
td,th{text-align:left;padding:.2em .6em}:target{background:Mark;color:MarkText}</style>
"""


@cache
def runbook_page() -> str:
    from markdown_it import MarkdownIt  # slow to import, and seldom needed

    text = (files(__package__) / "runbook.md").read_text("utf-8")
    # The other pages of the manual are not served.
    text = re.sub(r"\[([^]]+)\]\((?!#|https?:)[^)]+\)", r"\1", text)
    html = MarkdownIt("js-default").render(text)
    return _HEAD + re.sub(r"<h3>(\w+)", lambda name: f'<h3 id="{name[1].lower()}">{name[1]}', html)
