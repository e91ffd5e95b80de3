"""Outside programs and data that tests need, and waiting on conditions."""

import os
import random
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "prmonitor-tests"

# Below those that the system gives to outgoing connections. Each worker has its own, used once.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_WORKERS = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
_OWN_PORTS = range(20_000 + _WORKER, 32_768, _WORKERS)
_PORTS = iter(random.sample(_OWN_PORTS, len(_OWN_PORTS)))


def lacking(reason):
    """Skips on a user's machine, and fails in CI."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def program(*names):
    """The path of the first of these that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return lacking(f"{names[0]} is not installed")


def shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the data set {name} is not beside this checkout")
    return path


def free_port():
    """A port that stays free until its server starts, and while it restarts."""
    for port in _PORTS:
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError("no port is free")


def wait_for(condition, timeout=60, explain=lambda: ""):
    """The condition's first true value. A refused connection counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
        except OSError as error:
            value = error
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s\n{explain()}"
        time.sleep(0.05)
