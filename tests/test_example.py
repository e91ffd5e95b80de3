import subprocess
import sys

from tests.support.programs import ROOT, free_port


def test_the_example_gets_its_incident_and_names_the_broken_lab():
    words = [sys.executable, ROOT / "examples/wine/run.py", "--port", str(free_port())]
    output = subprocess.check_output(words, stdin=subprocess.DEVNULL, text=True, timeout=120)
    assert "took 7,200 predictions" in output
    assert "where lab is asti" in output and "grignolino" in output
    assert output.count("  bottle-") == 3
