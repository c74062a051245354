"""Test that worker processes do not import the calling script, and that only some of them see a GPU."""

import subprocess
import sys
from functools import partial

import pytest

from foldline.core.process.parallel import MAX_GPU_WORKER_COUNT, run_in_parallel
from tests.core.worker_jobs import read_device_variables

UNGUARDED_SCRIPT = """
import os
from foldline.core.process.parallel import run_in_parallel

with open("executions.txt", "a") as file:
    file.write("executed\\n")
worker_ids = run_in_parallel([os.getpid] * 4, "jobs", worker_count=2)
assert os.getpid() not in worker_ids
"""


def test_run_in_parallel_does_not_execute_an_unguarded_script_again(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    for arguments in (["script.py"], ["-m", "script"]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True, timeout=120)
    assert (tmp_path / "executions.txt").read_text() == "executed\n" * 2


@pytest.mark.parametrize(("use_gpu", "gpu_worker_count"), [(False, 0), (True, MAX_GPU_WORKER_COUNT)])
def test_run_in_parallel_limits_workers_with_a_gpu(tmp_path, monkeypatch, use_gpu, gpu_worker_count):
    monkeypatch.setenv("FOLDLINE_DEVICE", "cuda:1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    worker_count = MAX_GPU_WORKER_COUNT + 1
    jobs = [partial(read_device_variables, tmp_path, worker_count)] * worker_count
    variables = run_in_parallel(jobs, "jobs", worker_count, use_gpu=use_gpu)
    assert variables.count(("cuda:1", "2,3")) == gpu_worker_count
    assert variables.count(("cpu", "")) == worker_count - gpu_worker_count
