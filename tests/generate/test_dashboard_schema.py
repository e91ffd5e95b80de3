"""The dashboard's JSON against the types in npm's @grafana/schema, at Compose's version."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from prmonitor._generate.dashboard import dashboard_file
from tests.support.core import make_config
from tests.support.programs import CACHE, ROOT, lacking, program

GRAFANA = re.search("grafana/grafana:(.+)", (ROOT / "deploy/compose/compose.yaml").read_text())[1]
PACKAGES = (f"@grafana/schema@{GRAFANA}", "typescript@7.1.2")
DASHBOARD = dashboard_file(make_config({"events": {"group_by": ["country"]}}))


@pytest.fixture(scope="module")
def modules():
    folder = CACHE / "-".join(PACKAGES).replace("/", "-")
    if not (folder / "complete").exists():
        command = [program("npm"), "install", "--ignore-scripts", "--prefix", folder, *PACKAGES]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            lacking(f"npm could not fetch {PACKAGES}: {done.stderr[-500:]}")
        (folder / "complete").touch()
    return folder / "node_modules"


@pytest.fixture
def type_errors(modules, tmp_path):
    def check(text):
        (tmp_path / "node_modules").symlink_to(modules)
        shutil.copy(Path(__file__).with_name("grafana.ts"), tmp_path)
        source = f'import type {{ Checked }} from "./grafana";\nconst dashboard: Checked = {text};'
        (tmp_path / "dashboard.ts").write_text(source)
        flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "preserve", "dashboard.ts"]
        command = [program("node"), modules / ".bin/tsc", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return done.stdout + done.stderr if done.returncode else ""

    return check


def test_the_dashboard_type_checks(type_errors):
    assert type_errors(DASHBOARD) == ""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ('"timeseries"', '"time-series"'),
        ('"showHeader"', '"showHeaders"'),
        ('"log"', '"logarithmic"'),
        ('"custom.width"', '"custom.wide"'),
    ],
)
def test_the_check_catches_a_wrong_panel_type_option_or_override(type_errors, right, wrong):
    assert "dashboard.ts(" in type_errors(DASHBOARD.replace(right, wrong, 1))


def test_panels_tile_the_grid():
    cells = [
        (x, y)
        for at in (panel["gridPos"] for panel in json.loads(DASHBOARD)["panels"])
        for x in range(at["x"], at["x"] + at["w"])
        for y in range(at["y"], at["y"] + at["h"])
    ]
    assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]
