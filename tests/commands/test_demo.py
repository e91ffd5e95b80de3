"""The demo, installed as users install it and run away from the checkout."""

import re
import subprocess
import sys
import sysconfig
import urllib.request
import venv
from pathlib import Path

import pytest

from tests.support.programs import ROOT, program, wait_for

pytestmark = pytest.mark.slow


def wheel(folder):
    command = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT]
    subprocess.run(command, check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    if subprocess.run(
        [program("git"), "rev-parse", "HEAD"], cwd=ROOT, capture_output=True
    ).returncode:
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize(
    ("source", "sign"),
    [(wheel, "errors have grown where camera is north"), (git_url, "no alert")],
)
def test_the_installed_demo_runs(tmp_path, source, sign):
    environment = tmp_path / "environment"
    venv.create(environment)
    install = ["-m", "pip", "--python", environment / "bin/python", "install", "-q", "--no-deps"]
    subprocess.run([sys.executable, *install, source(tmp_path)], check=True)
    # The dependencies are borrowed. That runs no .pth file there, so the checkout stays unseen.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    log = tmp_path / "log"
    with log.open("w") as output:
        command = [environment / "bin/prmonitor", "demo", "--listen", "127.0.0.1:0"]
        demo = subprocess.Popen(command, cwd=Path("/"), stdout=output, stderr=output)
    try:
        wait_for(lambda: sign in log.read_text(), 120, log.read_text)
        assert "no alert" in log.read_text().split("alert firing")[0]
        with urllib.request.urlopen(re.search(r"Watch it at (\S+)", log.read_text())[1]) as page:
            assert b"<title>" in page.read()
    finally:
        demo.terminate()
    assert demo.wait(30) == 0
