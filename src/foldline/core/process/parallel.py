"""Run independent jobs in parallel, on the local CPU cores or on a Ray cluster."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Semaphore
from pathlib import Path
from typing import Any

from foldline.core.errors import FoldlineError
from foldline.core.process.context import get_process_context
from foldline.core.process.device_setting import hide_gpus
from foldline.core.progress import show_progress

# Each process on a GPU has a CUDA context, so one for each core would exhaust a small GPU's memory.
MAX_GPU_WORKER_COUNT = 2
_cluster_address = ContextVar[str | None]("cluster_address", default=None)


def get_core_count() -> int:
    """Return the number of CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Return a context in which `run_in_parallel` uses the Ray cluster at `address`, or local cores if it is None."""
    token = _cluster_address.set(address)
    try:
        yield
    finally:
        _cluster_address.reset(token)


def run_in_parallel[T](
    jobs: Sequence[Callable[[], T]],
    title: str,
    worker_count: int | None = None,
    completed_count: int = 0,
    use_gpu: bool = False,
) -> list[T]:
    """Run the picklable `jobs` in `worker_count` processes, by default one per core, and return their results in order.

    The progress bar is labelled `title`, and starts at `completed_count` to include earlier work. If `use_gpu`, up to
    MAX_GPU_WORKER_COUNT local workers keep the `device` setting. All other workers use the CPU.
    """
    address = _cluster_address.get()
    if address and jobs:
        return _run_on_ray(address, jobs, title, completed_count)
    worker_count = min(worker_count or get_core_count(), len(jobs))
    if worker_count <= 1:
        return [job() for job in show_progress(jobs, title, completed_count + len(jobs), completed_count)]
    context = get_process_context()
    # The workers exit when this pipe closes, which also happens if this process is killed.
    worker_connection, parent_connection = context.Pipe(duplex=False)
    gpu_permits = context.Semaphore(MAX_GPU_WORKER_COUNT if use_gpu else 0)
    pool = ProcessPoolExecutor(worker_count, context, _initialise_worker, (worker_connection, gpu_permits))
    try:
        futures = [pool.submit(job) for job in jobs]
        results = [
            future.result() for future in show_progress(futures, title, completed_count + len(jobs), completed_count)
        ]
        pool.shutdown()
        return results
    finally:
        parent_connection.close()
        pool.shutdown(cancel_futures=True)


def _run_on_ray[T](address: str, jobs: Sequence[Callable[[], T]], title: str, completed_count: int) -> list[T]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    import ray

    try:
        ray.init(address, ignore_reinit_error=True, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise FoldlineError(f"Cannot join a Ray cluster at {address}. Start it, and check its token.") from error
    # Ray retries a job only if its worker process died.
    remote_function: Any = ray.remote(max_retries=5, scheduling_strategy="SPREAD")(_run_in_directory)
    tasks = [remote_function.remote(Path.cwd(), job) for job in jobs]
    try:
        return [ray.get(task) for task in show_progress(tasks, title, completed_count + len(jobs), completed_count)]
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    finally:
        for task in tasks:
            ray.cancel(task)


def _run_in_directory[T](directory: Path, job: Callable[[], T]) -> T:
    os.chdir(directory)
    hide_gpus()
    _limit_to_one_core()
    return job()


def _initialise_worker(connection: Connection, gpu_permits: Semaphore) -> None:
    def exit_when_pipe_closes() -> None:
        with suppress(EOFError):
            connection.recv()
        os._exit(1)

    threading.Thread(target=exit_when_pipe_closes, daemon=True).start()
    if not gpu_permits.acquire(block=False):
        hide_gpus()
    _limit_to_one_core()


def _limit_to_one_core() -> None:
    import cv2
    from threadpoolctl import threadpool_limits

    # The environment variable applies to libraries that are imported later.
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    cv2.setNumThreads(1)
