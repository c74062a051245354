"""Give stage scripts their parameters, seeded random generators, and a cache from which killed runs resume."""

import os
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock

from foldline.core.config import Settings, read_yaml
from foldline.core.errors import FoldlineError
from foldline.core.io.files import compute_content_hash
from foldline.core.process.gpu_memory import GPU_MEMORY_MESSAGE, is_gpu_memory_error
from foldline.core.process.parallel import run_in_parallel, use_cluster
from foldline.core.process.preemption import preempt_for_sessions
from foldline.core.seeds import make_rng
from foldline.workspace.context import parse_shared_params, read_section

# Unused results are kept for a week, so that reverting an experiment recomputes nothing.
_CACHE_RETENTION_S = 7 * 86400


class Stage:
    """This context manager gives the stage `name` of `workspace` its parameters and a result cache in scratch/.

    Results are cached under a hash of their code and inputs. The stage's processes are suspended while a real session
    runs on the same host.
    """

    def __init__(self, name: str, workspace: Path = Path()) -> None:
        self.name = name
        self.shared = parse_shared_params(read_yaml(workspace / "params.yaml"))
        self.cache_directory = workspace / "scratch" / name
        self._workspace = workspace
        self._code_hash = (workspace / "build/code" / name).read_text()
        self._exit_stack = ExitStack()
        self.cache_directory.mkdir(parents=True, exist_ok=True)
        # A stage keeps running if only DVC is killed. The next run waits for it on this lock.
        self._lock = FileLock(self.cache_directory / "lock")
        self._used_paths = {self.cache_directory / "lock"}

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(preempt_for_sessions(os.getpid()))
        self._exit_stack.enter_context(self._lock)
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            self._prune_cache()
        self._exit_stack.close()
        if isinstance(error, FoldlineError):
            raise SystemExit(f"{self.name}: {error}")
        if is_gpu_memory_error(error):
            raise SystemExit(f"{self.name}: {GPU_MEMORY_MESSAGE}")

    def read_params[S: Settings](self, section: str, settings_class: type[S]) -> S:
        """Return `section` of params.yaml, validated as `settings_class`."""
        return read_section(self._workspace, section, settings_class)

    def make_rng(self, *key: int | str) -> np.random.Generator:
        """Return a generator that is seeded by the workspace's seed, the stage's name and `key`."""
        return make_rng(self.shared.seed, self.name, *key)

    def reserve_cache_path(self, *inputs: Any) -> Path:
        """Return the cache path for a result computed from `inputs`, and exclude that path from pruning."""
        path = self.cache_directory / compute_content_hash(self._code_hash, *map(_compute_fingerprint, inputs))
        self._used_paths.add(path)
        return path

    def run_jobs(
        self, jobs: Sequence[partial[None]], title: str, worker_count: int | None = None, use_gpu: bool = False
    ) -> list[Path]:
        """Run the uncached `jobs` in parallel under the progress bar `title`, and return every job's cache path.

        Each job receives the path that it must write as its last argument. `worker_count` and `use_gpu` are as in
        `run_in_parallel`.
        """
        paths = [self.reserve_cache_path(job.func.__name__, *job.args) for job in jobs]
        pending_jobs: list[Callable[[], None]] = [
            partial(job, path) for job, path in zip(jobs, paths, strict=True) if not path.exists()
        ]
        with use_cluster(self.shared.cluster):
            run_in_parallel(pending_jobs, title, worker_count, len(jobs) - len(pending_jobs), use_gpu)
        return paths

    def build_outputs(self, jobs: Mapping[Path, partial[None]], title: str, use_gpu: bool = False) -> None:
        """Run the uncached `jobs` in parallel, and copy each job's cached file or directory to its key, a path.

        `title` labels the progress bar, and `use_gpu` is as in `run_in_parallel`.
        """
        cache_paths = self.run_jobs(list(jobs.values()), title, use_gpu=use_gpu)
        for output_path, cache_path in zip(jobs, cache_paths, strict=True):
            output_path.parent.mkdir(parents=True, exist_ok=True)
            if cache_path.is_dir():
                shutil.copytree(cache_path, output_path, dirs_exist_ok=True)
            else:
                shutil.copyfile(cache_path, output_path)

    def _prune_cache(self) -> None:
        for path in set(self.cache_directory.iterdir()) - self._used_paths:
            if time.time() - path.stat().st_mtime <= _CACHE_RETENTION_S:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()


def _compute_fingerprint(value: Any) -> str:
    """Return a string that identifies the contents of `value` in a cache key."""
    match value:
        case Path():
            return compute_content_hash(value)
        case Settings():
            # A dump would omit hidden fields, such as a station's `shift_seed`.
            return repr(value)
        case np.random.Generator():
            return repr(value.bit_generator.state)
        case dict():
            return repr({key: _compute_fingerprint(item) for key, item in value.items()})
        case list():
            return repr([_compute_fingerprint(item) for item in value])
        case _ if is_dataclass(value):
            return _compute_fingerprint(vars(value))
    return repr(value)
