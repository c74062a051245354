"""Run git and DVC in a workspace, under a lock that serialises the changes of commands and flows."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from foldline.core.errors import FoldlineError
from foldline.core.process.preemption import preempt_for_sessions
from foldline.core.process.supervisor import run_supervised_process
from foldline.workspace.recovery import remove_stale_dvc_files, remove_stale_git_locks

DVC_FAILURE_MESSAGE = "DVC failed; its output above names the cause. Run this again to resume."
DVC_COMMAND = (sys.executable, "-m", "dvc", "--wait-for-lock")
# Identifies the commits that may be pushed automatically. Amending or rebasing a commit replaces its committer.
AUTOMATIC_COMMITTER = "Foldline automation"
FALLBACK_IDENTITY_OPTIONS = ("-c", "user.name=foldline", "-c", "user.email=")
# These globs match the files that define a pipeline run.
PIPELINE_PATTERNS = (
    "dvc.lock", "dvc.yaml", "params.yaml", "stages/*.py", "robot_jobs/**/*.yaml", "robot_jobs/calibrations/**",
)  # fmt: skip
_INDEX_LOCK_TIMEOUT_S = 5


def get_state_path(workspace: Path, name: str) -> Path:
    """Return the path of the lock or state file `name` in `workspace`. Neither git nor DVC tracks it."""
    directory = workspace / ".dvc/tmp/foldline"
    directory.mkdir(parents=True, exist_ok=True)
    return directory / name


@contextmanager
def lock_repository(workspace: Path) -> Iterator[None]:
    """Yield while holding the reentrant repository lock of `workspace`.

    If the previous holder was killed, its stale git and DVC files are removed first.
    """
    with FileLock(get_state_path(workspace.resolve(), "turn.lock"), is_singleton=True) as lock:
        if lock.lock_counter > 1:
            yield
            return
        marker = get_state_path(workspace, "busy")
        is_clean = not marker.exists() or _remove_stale_files(workspace)
        marker.touch()
        try:
            yield
        except Exception:
            # An error leaves no git lock, but a full disk truncates DVC's files.
            remove_stale_dvc_files(workspace)
            if is_clean:
                marker.unlink()
            raise
        if is_clean:
            marker.unlink()


@contextmanager
def start_dvc(workspace: Path, *arguments: str, stdout: Any) -> Iterator[subprocess.Popen[str]]:
    """Start DVC with `arguments` in `workspace`, and yield its process, whose output is redirected to `stdout`.

    The process is suspended while a real session runs, and terminated when the block ends.
    """
    # Stages call `python`, which must be this one even if its environment was never activated.
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = os.environ | {"PATH": search_path, "PYTHONUNBUFFERED": "1"}
    with (
        run_supervised_process([*DVC_COMMAND, *arguments], cwd=workspace, env=environment, stdout=stdout) as process,
        preempt_for_sessions(process.pid),
    ):
        yield process


def run_dvc(workspace: Path, *arguments: str) -> None:
    """Run DVC with `arguments` in `workspace`, and raise FoldlineError if it fails.

    Its output is redirected to stderr, because stdout may be reserved for JSON.
    """
    with lock_repository(workspace), start_dvc(workspace, *arguments, stdout=2) as process:
        if process.wait():
            raise FoldlineError(DVC_FAILURE_MESSAGE)


def run_git(workspace: Path, *arguments: str, check: bool = True, committer: str | None = None) -> str:
    """Run git with `arguments` in `workspace`, and return its stdout. `committer` overrides the committer's name.

    If git fails, raise FoldlineError, or return an empty string if `check` is false.
    """
    environment = os.environ | {"GIT_OPTIONAL_LOCKS": "0"}
    if committer is not None:
        environment["GIT_COMMITTER_NAME"] = committer
    result = subprocess.run(
        ["git", *arguments], cwd=workspace, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    if result.returncode < 0:
        # A signal killed it, so it could not remove its locks.
        remove_stale_git_locks(workspace, _get_git_directory(workspace))
    if check and result.returncode:
        raise FoldlineError(f"git failed in {workspace}: {' '.join(result.stderr.split())}")
    return "" if result.returncode else result.stdout.rstrip()


def get_head_commit(workspace: Path) -> str:
    """Return the hash of HEAD in `workspace`, with the suffix `-dirty` if tracked files differ from it.

    Return an empty string if git fails.
    """
    return run_git(workspace, "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*", check=False)


def wait_for_git_index(workspace: Path) -> None:
    """Wait until the git index of `workspace` is unlocked. Raise FoldlineError after `_INDEX_LOCK_TIMEOUT_S`."""
    lock_path = _get_git_directory(workspace) / "index.lock"
    deadline_s = time.monotonic() + _INDEX_LOCK_TIMEOUT_S
    while lock_path.exists():
        if time.monotonic() > deadline_s:
            raise FoldlineError(
                f"Another git command holds {lock_path}. Finish it, or delete the file if none is running, "
                "and run this again."
            )
        time.sleep(0.1)


def commit_files(workspace: Path, message: str, patterns: Sequence[str], automatic: bool = True) -> bool:
    """Commit the changed files of `workspace` that match the globs `patterns`, and return whether there were any.

    `message` is the commit message. Other staged changes remain staged. `automatic` marks the commit as one that
    `push_workspace` may push.
    """
    pathspecs = [f":(glob){pattern}" for pattern in patterns]
    status_options = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
    status = run_git(workspace, "status", *status_options, "--", *pathspecs)
    # Each entry is two status letters, a space and a path. "AD" was staged and then deleted, so it changes nothing.
    paths = [entry[3:] for entry in status.split("\0") if entry and not entry.startswith("AD")]
    if not paths:
        return False
    wait_for_git_index(workspace)
    # A new machine may have no git identity yet.
    has_identity = run_git(workspace, "config", "user.email", check=False)
    options = ["--literal-pathspecs", "-c", "commit.gpgsign=false"]
    if not has_identity:
        options += FALLBACK_IDENTITY_OPTIONS
    root = Path(run_git(workspace, "rev-parse", "--show-toplevel"))
    run_git(root, "update-index", "--add", "--remove", "--", *paths)
    committer = AUTOMATIC_COMMITTER if automatic else None
    run_git(root, *options, "commit", "-qm", message, "--", *paths, committer=committer)
    return True


def track_with_dvc(workspace: Path, paths: Sequence[Path]) -> None:
    """Run `dvc add` in `workspace` on `paths`, if there are any."""
    if paths:
        # Relinking would temporarily delete each file.
        run_dvc(workspace, "add", "-q", "--no-relink", *map(str, paths))


def _get_git_directory(workspace: Path) -> Path:
    return workspace / run_git(workspace, "rev-parse", "--git-dir")


def _remove_stale_files(workspace: Path) -> bool:
    """Remove the stale git and DVC files of `workspace`, and return whether the clean-up is complete.

    Files that a live process may own are left for a later call.
    """
    is_git_clean = remove_stale_git_locks(workspace, _get_git_directory(workspace))
    return remove_stale_dvc_files(workspace) and is_git_clean
