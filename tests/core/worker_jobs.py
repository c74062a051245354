"""These jobs run in worker processes, which import this module."""

import os
import time


def read_device_variables(directory, worker_count):
    """Wait until `worker_count` processes run this job, and return this one's device variables."""
    (directory / str(os.getpid())).touch()
    deadline_s = time.monotonic() + 120
    while len(list(directory.iterdir())) < worker_count:
        assert time.monotonic() < deadline_s
        time.sleep(0.05)
    return os.environ["FOLDLINE_DEVICE"], os.environ["CUDA_VISIBLE_DEVICES"]
