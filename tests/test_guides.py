"""The guides work as printed."""

import pytest

from tests.support.guides import follow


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
