"""Suspend background work while a session on a real station runs, because the session's deadlines are hard.

A lower priority is not enough: it does not apply to the GPU, to memory bandwidth or across scheduler groups.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from foldline.core.process.session_locks import is_real_session_running

_POLL_INTERVAL_S = 0.25


@contextmanager
def preempt_for_sessions(pid: int) -> Iterator[None]:
    """Return a context that suspends the process `pid` and its descendants while a real session runs on this host.

    `pid` may be the caller's own. The processes are resumed when the context or the caller exits.
    """
    # A process cannot resume itself, so a separate one monitors the locks.
    with subprocess.Popen([sys.executable, "-m", __name__, str(pid)], stdin=subprocess.PIPE):
        yield


def _monitor_sessions(root: psutil.Process) -> None:
    """Suspend the process tree of `root` during each real session, until stdin closes or SIGINT or SIGTERM arrives."""
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_requested.set())

    def wait_for_end_of_input() -> None:
        os.read(0, 1)
        stop_requested.set()

    threading.Thread(target=wait_for_end_of_input, daemon=True).start()
    suspended: set[psutil.Process] = set()
    try:
        while not stop_requested.is_set():
            if is_real_session_running():
                _suspend_tree(root, suspended)
            else:
                _resume_processes(suspended)
            stop_requested.wait(_POLL_INTERVAL_S)
    finally:
        _resume_processes(suspended)


def _suspend_tree(root: psutil.Process, suspended: set[psutil.Process]) -> None:
    """Suspend `root` and its descendants, and add them to `suspended`."""
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            # Monitors keep running, or two in one tree could suspend each other.
            if process not in suspended and process.cmdline()[1:3] != ["-m", __spec__.name]:
                process.suspend()
                suspended.add(process)


def _resume_processes(suspended: set[psutil.Process]) -> None:
    while suspended:
        with suppress(psutil.NoSuchProcess):
            suspended.pop().resume()


if __name__ == "__main__":
    with suppress(psutil.NoSuchProcess):
        _monitor_sessions(psutil.Process(int(sys.argv[1])))
