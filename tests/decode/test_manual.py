"""The examples of docs/events.md work as printed."""

import re

import pytest

from prmonitor._cli.main import main
from prmonitor._config.events import Events
from prmonitor._decode.expressions import FUNCTIONS
from prmonitor._events.batch import REASONS
from tests.support.core import make_config
from tests.support.programs import ROOT

PAGE = (ROOT / "docs" / "events.md").read_text("utf-8")


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("text", blocks("yaml"), ids=lambda text: text.split()[1])
def test_each_config_is_valid(text, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "secret")
    assert make_config(text).events != Events()


def test_check_prints_what_the_page_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prmonitor.yaml").write_text(blocks("yaml")[0])
    (tmp_path / "sample.jsonl").write_text(blocks("json")[1])
    command, output = blocks("console")[0].split("\n", 1)
    assert main(command.split()[2:]) == 0
    assert capsys.readouterr().out == output


def test_every_key_function_preset_and_reason_is_described():
    presets = [path.stem for path in (ROOT / "prmonitor/_config/presets").glob("*.yaml")]
    names = [*Events.__struct_fields__, *FUNCTIONS, *presets, *REASONS]
    assert [name for name in names if not re.search(f"`{name}[`(]", PAGE)] == []
