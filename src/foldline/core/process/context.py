"""Start child processes that never execute the calling script again."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.context import SpawnContext, SpawnProcess
from types import ModuleType

_start_lock = threading.Lock()


@contextmanager
def hide_main_module() -> Iterator[None]:
    """Return a context within which processes that are spawned do not execute the calling script."""
    # "spawn" executes the file behind sys.modules["__main__"] in the child, and an empty module has no file.
    with _start_lock:
        main_module = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = main_module


class _ScriptlessProcess(SpawnProcess):
    def start(self) -> None:
        with hide_main_module():
            super().start()


class _ScriptlessContext(SpawnContext):
    Process = _ScriptlessProcess


def get_process_context() -> SpawnContext:
    """Return a `multiprocessing` context whose children are new interpreters that do not import `__main__`.

    The standard "spawn" context imports it, which repeats every robot call of a script without a `__main__` guard.
    "fork" is unsafe once torch or OpenCV have started threads. Targets and their arguments must come from modules.
    """
    return _ScriptlessContext()
