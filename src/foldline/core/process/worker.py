"""Run libraries that have no build for Foldline's Python version in a subprocess with its own virtual environment."""

import inspect
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from foldline.core.errors import FoldlineError
from foldline.core.io.files import compute_content_hash
from foldline.core.process import worker_main

_MAX_LOG_EXCERPT_LENGTH = 1500


@dataclass(frozen=True)
class IsolatedLibrary:
    """An isolated library `name` has its own virtual environment with `python_version`.

    The environment is installed from the pinned requirements in `lock_path`.
    """

    name: str
    python_version: str
    lock_path: Path

    def install_environment(self) -> Path:
        """Create the virtual environment in the user's cache unless it exists, and return its interpreter's path."""
        directory = user_cache_path("foldline") / f"{self.name.lower()}-{compute_content_hash(self.lock_path)[:12]}"
        interpreter_path = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        completion_marker = directory / "installed"
        with FileLock(directory.with_suffix(".lock")):
            if not (completion_marker.exists() and interpreter_path.exists()):
                self._run_uv("venv", "--clear", "--no-project", "--python", self.python_version, directory)
                self._run_uv("pip", "sync", "--compile-bytecode", "--python", interpreter_path, self.lock_path)
                completion_marker.touch()
        return interpreter_path

    def _run_uv(self, *arguments: str | Path) -> None:
        from uv import find_uv_bin

        # uv downloads any Python version that is not on PATH, and pyenv exposes only the selected versions.
        pyenv_root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
        pyenv_directories = pyenv_root.glob(f"versions/{self.python_version}*/bin")
        search_path = os.pathsep.join([*os.get_exec_path(), *map(str, pyenv_directories)])
        command = [find_uv_bin(), "--quiet", *arguments]
        result = subprocess.run(command, env=os.environ | {"PATH": search_path}, capture_output=True, text=True)
        if result.returncode:
            raise FoldlineError(
                f"{self.name} could not be installed. The first use needs the network, to download it and Python "
                f"{self.python_version}. Output of uv:\n{result.stderr[-_MAX_LOG_EXCERPT_LENGTH:].strip()}"
            )


class SubprocessWorker:
    """This proxy calls an instance of `worker_class` that runs in a subprocess, in the environment of `library`.

    Each method of the worker takes a mapping of arrays, and returns an array or None. `variables` are added to the
    subprocess's environment.
    """

    def __init__(
        self, library: IsolatedLibrary, worker_class: type, variables: Mapping[str, str] | None = None
    ) -> None:
        self._library_name = library.name
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="foldline-")
        self.directory = Path(self._temporary_directory.name)
        self._variables = {"TMPDIR": str(self.directory), "TEMP": str(self.directory), **(variables or {})}
        script_arguments = [worker_main.__file__, inspect.getfile(worker_class), worker_class.__name__]
        self._command: list[str | Path] = [library.install_environment(), "-I", *script_arguments, self.directory]
        self._process: subprocess.Popen[str] | None = None

    @property
    def is_running(self) -> bool:
        """Return whether the subprocess has been started and has not exited."""
        return self._process is not None and self._process.poll() is None

    def restart(self) -> None:
        """Stop the subprocess if there is one, and start a new one."""
        self.stop()
        # The subprocess exits when its stdin closes, so it cannot outlive this process.
        with (self.directory / "log").open("w") as log_file:
            self._process = subprocess.Popen(
                self._command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log_file,
                text=True,
                env=os.environ | self._variables,
            )

    def stop(self) -> None:
        """Request a normal exit of the subprocess, if there is one, and block until it has exited."""
        if self._process is not None:
            self._process.communicate("\n")
        self._process = None

    def call_method(self, method_name: str, **arrays: Any) -> None:
        """Call the worker's method `method_name` with `arrays`, and block until it completes.

        Raise FoldlineError if the subprocess has not been started, or exits during the call.
        """
        process = self._process
        if process is None or process.stdin is None or process.stdout is None:
            raise FoldlineError(f"{self._library_name} has not been started.")
        np.savez(self.directory / "request.npz", **arrays)
        print(method_name, file=process.stdin, flush=True)
        if not process.stdout.readline():
            log_excerpt = (self.directory / "log").read_text(errors="replace")[-_MAX_LOG_EXCERPT_LENGTH:]
            raise FoldlineError(
                f"{self._library_name} stopped. If it lacks a system library, see the README. Its log:\n{log_excerpt}"
            )

    def read_response(self) -> np.ndarray:
        """Return the last array that a method of the worker returned."""
        return np.load(self.directory / "response.npy")
