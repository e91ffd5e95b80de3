"""Sends what is buffered before the process ends: at exit, in `os._exit`, or on SIGTERM."""

import atexit
import multiprocessing.util
import os
import signal
import threading
import time
from collections import defaultdict
from typing import NoReturn, Protocol

CLOSE_WITHIN = 5.0  # seconds


class Closable(Protocol):
    def close_soon(self) -> None: ...

    def close(self, timeout: float) -> object: ...


# The senders that have events and are not closed: by process, as a child inherits its parent's.
running: defaultdict[int, set[Closable]] = defaultdict(set)
_watched_pid: int | None = None
_real_exit = os._exit


def guard(client: object) -> None:
    """Prepares this process, and the workers that it forks while the client lives."""
    os._exit = _close_and_exit
    # Now, since the first event may come from another thread than the main one.
    close_on_sigterm()
    multiprocessing.util.register_after_fork(client, close_on_sigterm)


def _close_all() -> None:
    senders, deadline = list(running[os.getpid()]), time.monotonic() + CLOSE_WITHIN
    for sender in senders:
        sender.close_soon()
    for sender in senders:
        sender.close(deadline - time.monotonic())


def _close_and_exit(status: int) -> NoReturn:
    """Stands in for `os._exit`, by which forked workers end, and which runs no exit handler."""
    try:
        _close_all()
    finally:
        _real_exit(status)


def close_on_sigterm(*_: object) -> None:
    """Where SIGTERM would kill the process outright, as it does a Pool's workers, closes first."""
    global _watched_pid
    # Process 1 ignores a signal that has no handler, and only the main thread can set one.
    if os.getpid() == 1 or threading.current_thread() is not threading.main_thread():
        return
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _on_sigterm)
    worker = multiprocessing.current_process().name != "MainProcess"
    if worker and os.name == "posix" and _handles_sigterm() and _watched_pid != os.getpid():
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        if (theirs := signal.set_wakeup_fd(writing)) != -1:
            signal.set_wakeup_fd(theirs)
        else:
            _watched_pid = os.getpid()
            threading.Thread(target=_watch, args=[reading], name="prmonitor", daemon=True).start()


def _handles_sigterm() -> bool:
    return signal.getsignal(signal.SIGTERM) is _on_sigterm


def _on_sigterm(*_: object) -> None:
    if _handles_sigterm():  # or else a later handler has called this one, and decides what follows
        try:
            _close_all()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)


def _watch(signals: int) -> None:
    """Ends a worker whose main thread is blocked and runs no handler, or its pool would hang."""
    while numbers := os.read(signals, 64):
        if signal.SIGTERM in numbers and _handles_sigterm():
            _close_all()
            time.sleep(0.2)
            _real_exit(128 + signal.SIGTERM)


def _leave_parents_watcher() -> None:
    global _watched_pid
    if _watched_pid:
        _watched_pid = None
        signal.set_wakeup_fd(-1)


atexit.register(_close_all)
if os.name == "posix":
    os.register_at_fork(after_in_child=_leave_parents_watcher)
