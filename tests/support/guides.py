"""Follows a guide as its reader would, and checks what it says the commands print."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress

from tests.support.programs import ROOT

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
_NEXT = "--- the next block ---"
_ELISION = "..."


def steps(page):
    """Each `sh` block, with the lines of the `text` blocks between it and the next."""
    found = []
    for language, text in _BLOCK.findall(page):
        if language == "sh":
            found.append((text, []))
        elif language == "text" and found:
            found[-1][1].extend(filter(str.strip, text.splitlines()))
    return found


def follow(guide, folder, replacing=None, timeout=120):
    """Runs the `sh` blocks of that Markdown file in one shell, and returns what each printed.

    `folder` is the working directory, and gets a link to `examples`. A command that fails stops
    the guide, so write `|| true` or `|| echo $?` after one that should. Each line of a `text` block
    must be printed, in that order; spaces may differ, and `...` stands for anything.
    `replacing` maps text of the guide, such as a port, to what the test needs in its place.
    """
    page = (ROOT / guide).read_text("utf-8")
    for old, new in (replacing or {}).items():
        page = page.replace(old, new)
    blocks = steps(page)
    assert blocks, f"{guide} has no commands"
    script = "".join(f"{commands}echo '{_NEXT}'\n" for commands, _ in blocks)
    outputs = _run(script, folder, timeout).split(f"{_NEXT}\n")[:-1]
    for (commands, shown), output in zip(blocks, outputs, strict=True):
        rest = " ".join(output.split())
        for line in shown:
            for part in line.split(_ELISION):
                part = " ".join(part.split())
                assert part in rest, f"{commands}did not print\n{line}\nin\n{output}"
                rest = rest.partition(part)[2] if part else rest
    return outputs


def _run(script, folder, timeout):
    """With this checkout as `prmonitor`. Whatever it leaves in the background is ended."""
    programs, log = folder / ".bin", folder / ".output"
    programs.mkdir()
    (folder / "examples").symlink_to(ROOT / "examples")
    for name, words in (("python", ""), ("prmonitor", "-m prmonitor")):
        (programs / name).write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {words} "$@"\n'
        )
        (programs / name).chmod(0o755)
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    with log.open("wb") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-o", "pipefail", "-c", script],
            cwd=folder,
            env=os.environ | {"PATH": path, "PYTHONPATH": str(ROOT), "COLUMNS": "100"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        status = shell.wait(timeout)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert status == 0, log.read_text("utf-8")
    return log.read_text("utf-8")
