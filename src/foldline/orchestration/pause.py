"""Pause and resume a workspace's deployments, including the runs that have started and are waiting."""

from datetime import UTC, datetime
from pathlib import Path

from prefect import get_client
from prefect.client.schemas.objects import FlowRun

from foldline.orchestration.deployments import read_own_deployments
from foldline.workspace.repository import get_state_path

RESUME_INSTRUCTIONS = "The schedules are paused. Check the cell, then run 'foldline serve --resume'."


def pause_workspace() -> None:
    """Pause the deployments, and record the time for waiting runs that were started manually."""
    _get_marker_path().touch()
    with get_client(sync_client=True) as client:
        for deployment in read_own_deployments():
            client.pause_deployment(deployment.id)


def resume_workspace() -> None:
    """Resume the workspace's deployments, and remove the pause marker."""
    _get_marker_path().unlink(missing_ok=True)
    with get_client(sync_client=True) as client:
        for deployment in read_own_deployments():
            client.resume_deployment(deployment.id)


def is_run_paused(run: FlowRun) -> bool:
    """Return whether the deployment of `run` is paused, or the workspace was paused after `run` became due."""
    marker = _get_marker_path()
    due_time = run.expected_start_time
    if due_time and marker.exists() and datetime.fromtimestamp(marker.stat().st_mtime, UTC) >= due_time:
        return True
    if run.deployment_id is None:
        return False
    with get_client(sync_client=True) as client:
        return client.read_deployment(run.deployment_id).paused


def _get_marker_path() -> Path:
    return get_state_path(Path(), "paused")
