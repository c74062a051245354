"""Test subprocess workers."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from foldline.core.errors import FoldlineError
from foldline.core.process.worker import IsolatedLibrary, SubprocessWorker
from foldline.teaching.hand_landmarks import MEDIAPIPE, open_hand_detector
from foldline.teaching.hand_tracker import HandTracker


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Return a library with no requirements, and set the cache directory to an empty one."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("PATH", os.pathsep.join([sys.exec_prefix + "/bin", os.environ["PATH"]]))
    lock_path = tmp_path / "some.lock"
    lock_path.write_text("")
    return IsolatedLibrary("Some", "{}.{}".format(*sys.version_info), lock_path)


def start_worker_and_exit():
    worker = SubprocessWorker(MEDIAPIPE, HandTracker)
    worker.restart()
    print(worker.directory, flush=True)
    os._exit(1)


def test_install_reuses_environment_unless_interpreter_is_missing(library):
    python = library.install_environment()
    sentinel = python.with_name("sentinel")
    sentinel.touch()
    assert library.install_environment() == python and sentinel.exists()
    python.unlink()
    assert library.install_environment().exists() and not sentinel.exists()


def test_failed_install_reports_cause_and_is_retried(library):
    library.lock_path.write_text("numpy==2.0.0\n")
    for _ in range(2):
        with pytest.raises(FoldlineError, match=r"(?s)Some could not be installed.*needs the network.*numpy"):
            library.install_environment()


def test_call_method_includes_worker_log_in_error():
    tracker = SubprocessWorker(MEDIAPIPE, HandTracker)
    tracker.restart()
    with pytest.raises(FoldlineError, match=r"(?s)MediaPipe stopped.*video is not a file"):
        tracker.call_method("create_landmarker")


def test_worker_ignores_parent_python_path(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with open_hand_detector(is_video=False) as find_hands:
        assert find_hands(np.zeros((48, 64, 3), np.uint8), 0).shape == (0, 21, 3)


def test_worker_removes_its_directory_when_parent_dies():
    script = "import runpy, sys; runpy.run_path(sys.argv[1])['start_worker_and_exit']()"
    parent = subprocess.run([sys.executable, "-c", script, __file__], capture_output=True, text=True)
    directory = Path(parent.stdout.strip())
    assert directory.name.startswith("foldline-")
    deadline_s = time.monotonic() + 60
    while directory.exists():
        assert time.monotonic() < deadline_s
        time.sleep(0.1)
