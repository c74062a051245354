"""Run a command whose whole process tree terminates with the caller, even if the caller receives SIGKILL."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psutil

_TERMINATION_TIMEOUT_S = 5


@contextmanager
def run_supervised_process(command: Sequence[str], **popen_options: Any) -> Iterator[subprocess.Popen[str]]:
    """Run `command` under a supervisor, which terminates it and its descendants when the block exits.

    Yield the supervisor's process, which is started by `subprocess.Popen` with `popen_options`.
    """
    supervisor_command = [sys.executable, "-m", __name__, *command]
    with subprocess.Popen(supervisor_command, stdin=subprocess.PIPE, text=True, **popen_options) as process:
        yield process


def _supervise_command(command: Sequence[str]) -> int:
    """Run `command` until it exits, stdin closes or a signal arrives. Return its exit code, or 1 if interrupted."""
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    stop_requested = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_requested.set())

    def request_stop_after(wait: Callable[[], object]) -> None:
        wait()
        stop_requested.set()

    for wait in (process.wait, lambda: os.read(0, 1)):
        threading.Thread(target=request_stop_after, args=[wait], daemon=True).start()
    stop_requested.wait()
    exit_code = process.returncode
    _terminate_descendants()
    return 1 if exit_code is None else exit_code


def _terminate_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for send_signal in (psutil.Process.terminate, psutil.Process.kill):
        for descendant in descendants:
            with suppress(psutil.NoSuchProcess):
                send_signal(descendant)
        _, descendants = psutil.wait_procs(descendants, _TERMINATION_TIMEOUT_S)


if __name__ == "__main__":
    sys.exit(_supervise_command(sys.argv[1:]))
