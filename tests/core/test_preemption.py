"""Test that background work is suspended while a session holds the lock of a real station."""

import sys
from contextlib import contextmanager

import psutil
import pytest

from foldline.core.process.session_locks import get_arm_lock_path, make_lock
from foldline.workspace.template import create_workspace
from tests.process_helpers import kill_process_tree, wait_until

# A station's lock suspends the stages of every other test on the machine.
pytestmark = pytest.mark.realtime

STAGE_SCRIPT = """
import pathlib, subprocess
from foldline.pipeline.stage import Stage

with Stage("train"):
    worker = subprocess.Popen(["sleep", "600"])
    pathlib.Path("worker.pid").write_text(str(worker.pid))
    worker.wait()
"""


@contextmanager
def hold_station():
    with make_lock(get_arm_lock_path("preemption-test"), 5):
        yield


def count_suspended_processes(*processes):
    return sum(process.status() == psutil.STATUS_STOPPED for process in processes)


def test_running_stage_and_worker_are_suspended_during_session(tmp_path):
    create_workspace(tmp_path, "smoke")
    (tmp_path / "build/code").mkdir(parents=True)
    (tmp_path / "build/code/train").touch()
    stage = psutil.Popen([sys.executable, "-c", STAGE_SCRIPT], cwd=tmp_path)
    try:
        pid_path = tmp_path / "worker.pid"
        worker = psutil.Process(int(wait_until(lambda: pid_path.exists() and pid_path.read_text())))
        with hold_station():
            wait_until(lambda: count_suspended_processes(stage, worker) == 2, 30)
        wait_until(lambda: count_suspended_processes(stage, worker) == 0)
        with hold_station():
            wait_until(lambda: count_suspended_processes(stage, worker) == 2, 30)
            stage.kill()
            wait_until(lambda: count_suspended_processes(worker) == 0, 30)
        worker.kill()
    finally:
        if stage.poll() is None:
            kill_process_tree(stage)
