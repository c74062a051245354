"""Define the lock files that a session on a real station holds, which every process on the machine can probe."""

import os
import tempfile
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout

# The directory that all users share, where there is one.
_LOCK_DIRECTORY = Path("/tmp" if os.name == "posix" else tempfile.gettempdir())


def get_arm_lock_path(host: str) -> Path:
    """Return the path of the lock on the arm at `host`."""
    return _LOCK_DIRECTORY / f"foldline-{quote(host, safe='')}.lock"


def make_lock(path: Path, timeout_s: float) -> FileLock:
    """Return a lock at `path` that any user can acquire, waiting at most `timeout_s`."""
    return FileLock(path, timeout=timeout_s, mode=0o666)


def is_locked(path: Path) -> bool:
    """Return whether a process holds the lock at `path`."""
    try:
        with make_lock(path, 0):
            return False
    except Timeout:
        return True


def is_real_session_running() -> bool:
    """Return whether any process on the local host is using a real station, physical or emulated."""
    return any(is_locked(path) for path in _LOCK_DIRECTORY.glob("foldline-*.lock") if os.access(path, os.W_OK))
