"""Push a workspace's data and Foldline's own commits to its remotes."""

import logging
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from foldline.core.errors import FoldlineError
from foldline.core.process.supervisor import run_supervised_process
from foldline.workspace.operation_settings import read_operation_settings
from foldline.workspace.repository import AUTOMATIC_COMMITTER, DVC_COMMAND, lock_repository, run_git

_logger = logging.getLogger(__name__)


def push_workspace(workspace: Path) -> None:
    """Push `workspace` to its remotes. Data is pushed first, so that no pushed pointer refers to missing data."""
    from dvc.config import Config

    settings = read_operation_settings(workspace)
    with lock_repository(workspace):
        if Config(str(workspace / ".dvc"))["core"].get("remote"):
            _run_push(workspace, "dvc", [*DVC_COMMAND, "push", "-q"], settings.dvc_push_timeout_s)
        if run_git(workspace, "rev-parse", "@{upstream}", check=False):
            _push_automatic_commits(workspace, settings.git_push_timeout_s)


def _push_automatic_commits(workspace: Path, timeout_s: float) -> None:
    """Push the unpushed commits of `workspace` that precede the first one by a user, with the timeout `timeout_s`."""
    branch = run_git(workspace, "symbolic-ref", "HEAD")
    upstream = run_git(workspace, "for-each-ref", "--format=%(upstream:remotename) %(upstream:remoteref)", branch)
    remote, remote_branch = upstream.split()
    if remote_branch != branch:
        _logger.warning("Nothing was pushed to git, because %s tracks %s. Run 'git push'.", branch, remote_branch)
        return
    # A merge is a user's commit, so the commits that it brought in are never reached.
    log = run_git(workspace, "log", "--first-parent", "--reverse", "--format=%H %cn", "@{upstream}..HEAD")
    last_hash = None
    for line in log.splitlines():
        commit_hash, _, committer = line.partition(" ")
        if committer != AUTOMATIC_COMMITTER:
            _logger.warning("Your commit %s and later ones were not pushed. Run 'git push'.", commit_hash[:10])
            break
        last_hash = commit_hash
    if last_hash is not None:
        options = ["-q", "--no-follow-tags", "--recurse-submodules=no"]
        _run_push(workspace, "git", ["git", "push", *options, remote, f"{last_hash}:{branch}"], timeout_s)


def _run_push(workspace: Path, tool: str, command: Sequence[str], timeout_s: float) -> None:
    """Run the push `command` in `workspace`, and terminate it and its subprocesses after `timeout_s`.

    On a failure or a timeout, raise a FoldlineError that names `tool`, which is "git" or "dvc".
    """
    remedy = f"Everything is stored locally. Check the remote, and run '{tool} push'."
    with (
        tempfile.TemporaryFile("w+", errors="replace") as output,
        run_supervised_process(command, cwd=workspace, stdout=output, stderr=output) as process,
    ):
        try:
            exit_status = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            raise FoldlineError(
                f"'{tool} push' exceeded operations.{tool}_push_timeout_s ({timeout_s:g} s). {remedy}"
            ) from None
        if exit_status:
            output.seek(0)
            raise FoldlineError(f"'{tool} push' failed: {' '.join(output.read().split())} {remedy}")
