"""Remove the stale locks and truncated files of a killed git or DVC command, unless a live process may use them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from foldline.core.io.files import find_files

POINTER_PATTERNS = ("data/batches/*/*.dvc", "data/photos/*.dvc", "data/videos/*.dvc", "models/store/*.dvc")


def remove_stale_git_locks(workspace: Path, git_directory: Path) -> bool:
    """Remove the lock files in `git_directory`, and return whether none remains.

    Nothing is removed while git or DVC is running in `workspace`, or while any process has a lock file open.
    """
    lock_paths = {*git_directory.glob("*.lock"), *git_directory.glob("refs/**/*.lock")}
    # Git does not record a lock's owner, and closes the file while it waits for an editor or a hook.
    if lock_paths and (_is_tool_running(workspace, "git", "dvc") or _is_any_file_open(lock_paths)):
        return False
    for path in lock_paths:
        path.unlink(missing_ok=True)
    return True


def remove_stale_dvc_files(workspace: Path) -> bool:
    """Remove DVC's lock table and truncated metadata files from `workspace`, and return True. DVC recreates them.

    If DVC is still running, remove nothing and return False.
    """
    lock_table = workspace / ".dvc/tmp/rwlock"
    # The table may be truncated, so it is not parsed as JSON.
    owner_pids = re.findall(r'"pid": (\d+)', lock_table.read_text()) if lock_table.exists() else []
    live_pids = {process.pid for process in _iterate_processes()}
    if _is_tool_running(workspace, "dvc") or live_pids.intersection(map(int, owner_pids)):
        return False
    lock_table.unlink(missing_ok=True)
    pointers = [path for pattern in POINTER_PATTERNS for path in find_files(workspace, pattern)]
    recreatable_pointers = [path for path in pointers if path.with_suffix("").exists()]
    for path in (*workspace.glob("dvc.lock"), *recreatable_pointers):
        if _is_truncated(path):
            path.unlink()
    return True


def _iterate_processes() -> Iterator[psutil.Process]:
    """Yield the live processes. An entry of `info` that this user may not read is None."""
    for process in psutil.process_iter(["status", "cmdline", "cwd"]):
        if process.info["status"] != psutil.STATUS_ZOMBIE:
            yield process


def _is_tool_running(workspace: Path, *tool_names: str) -> bool:
    """Return whether a process of one of `tool_names` may be using `workspace`.

    That is the case if its working directory or a path argument is in `workspace`, or its working directory is
    unreadable.
    """
    workspace = workspace.resolve()
    for process in _iterate_processes():
        arguments = process.info["cmdline"] or []
        # This matches commands such as `git commit`, `python /bin/dvc repro` or `python -m dvc repro`.
        if not {Path(argument).stem for argument in arguments[:3]} & set(tool_names):
            continue
        directory = process.info["cwd"]
        if directory is None or Path(directory).is_relative_to(workspace):
            return True
        paths = (Path(directory, argument.rpartition("=")[2]) for argument in arguments)
        if any(Path(os.path.normpath(path)).is_relative_to(workspace) for path in paths):
            return True
    return False


def _is_any_file_open(paths: set[Path]) -> bool:
    resolved_paths = {str(path.resolve()) for path in paths}
    for process in _iterate_processes():
        with suppress(psutil.Error):
            if any(file.path in resolved_paths for file in process.open_files()):
                return True
    return False


def _is_truncated(path: Path) -> bool:
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA, COMPILED_SINGLE_STAGE_SCHEMA
    from dvc.utils.serialize import load_yaml
    from voluptuous import Invalid

    content = path.read_bytes()
    # A merge conflict is for the user to resolve.
    if b"<<<<<<<" in content:
        return False
    schema = COMPILED_LOCKFILE_SCHEMA if path.name == "dvc.lock" else COMPILED_SINGLE_STAGE_SCHEMA
    try:
        document = schema(load_yaml(path))
    except DvcException, Invalid:
        return True
    return not (content.endswith(b"\n") and (document.get("stages") or document.get("outs")))
