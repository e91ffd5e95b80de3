"""The guides work as printed."""

import re

import pytest

from tests.support.guides import follow
from tests.support.programs import ROOT, free_port


@pytest.mark.parametrize(
    ("commands", "shown", "complaint"),
    [
        ("echo $word   and b; echo c", "a ... b\nc", None),
        ("echo $word; echo b", "b\na", "did not print"),
        ("echo b", "first", "did not print"),
        ("echo broken; false", "", "broken"),
    ],
)
def test_a_guide_that_shows_other_output_fails(tmp_path, commands, shown, complaint):
    guide = tmp_path / "guide.md"
    guide.write_text(
        f"```sh\nword=a; echo first\n```\n```sh\n{commands}\n```\n```text\n{shown}\n```\n"
    )
    if not complaint:
        assert follow(guide, tmp_path) == ["first\n", "a and b\nc\n"]
        return
    with pytest.raises(AssertionError, match=complaint):
        follow(guide, tmp_path)


@pytest.mark.parametrize("name", ["router", pytest.param("fraud", marks=pytest.mark.slow), "judge"])
def test_a_guide(tmp_path, name):
    assert follow(f"docs/guides/{name}.md", tmp_path)


def test_the_tutorial(tmp_path):
    own, chat = free_port(), free_port()
    script = (ROOT / "examples/tutorial/chat.py").read_text().replace("10868", str(chat))
    (tmp_path / "chat.py").write_text(script)
    run = "--notify $WEBHOOK &"
    wait = "until grep -q '#incident=' .output; do sleep 0.1; done"
    replacing = {"10867": str(own), "10868": str(chat), "examples/tutorial/chat.py": "chat.py"}
    replacing[run] = f"--listen 127.0.0.1:{own} {run}\n{wait}"
    replacing["0.32 against 0.97"] = "..."  # by where the clock cuts the steps
    assert follow("docs/tutorial.md", tmp_path, replacing)


def test_every_link_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken = []
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert broken == []
