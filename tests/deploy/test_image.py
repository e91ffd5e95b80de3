"""What can be checked without building it. deploy/check-image.sh does the rest."""

import re

from tests.support.programs import ROOT
from tests.support.prometheus import run


def test_the_dockerfile_passes_hadolint():
    assert run("hadolint", ROOT / "Dockerfile") == ""


def test_the_build_context_holds_what_the_dockerfile_copies():
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", (ROOT / "Dockerfile").read_text(), re.M)
    allowed = re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.M)
    assert sorted(" ".join(copies).split()) == sorted(allowed)
    assert all((ROOT / path).exists() for path in allowed)
