"""Define Prefect flows and tasks that are not cached, skip overlapping runs, and report their failures."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from prefect import Flow, State, flow, tags, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Completed

from foldline.core.errors import FoldlineError
from foldline.orchestration.authentication import get_client_settings, get_server_settings
from foldline.orchestration.deployments import belongs_to_other_workspace, get_workspace_tag
from foldline.orchestration.notifications import send_notification
from foldline.orchestration.pause import RESUME_INSTRUCTIONS, is_run_paused
from foldline.orchestration.retention import delete_expired_runs
from foldline.workspace.operation_settings import read_operation_settings
from foldline.workspace.repository import get_state_path

# DVC decides what is up to date, and a robot motion must never be retried automatically.
uncached_task = task(cache_policy=NO_CACHE, retries=0)
# Network failures are often transient.
retrying_task = task(cache_policy=NO_CACHE, retries=2, retry_delay_seconds=[2, 20])


class SkippedRunError(FoldlineError):
    """This error ends a flow run in the state Skipped, with the message as the reason."""


def define_flow(function: Callable[..., Any]) -> Flow:
    """Return `function` as a Prefect flow that reports its failures and deletes expired runs.

    A run is skipped during a pause. A scheduled run is also skipped if it is late, or the previous one is active.
    """

    @wraps(function)
    def run_unless_skipped(*arguments: Any, **options: Any) -> Any:
        try:
            with _admit_run(function.__name__):
                delete_expired_runs(timedelta(days=read_operation_settings().retention_days))
                return function(*arguments, **options)
        except SkippedRunError as reason:
            return skip_run(str(reason))

    hooks: Any = [_report_fault]
    return flow(log_prints=True, on_failure=hooks, on_crashed=hooks)(run_unless_skipped)


def _admit_run(flow_name: str) -> AbstractContextManager[object]:
    """Return the context manager in which the current run of the flow `flow_name` executes.

    For a scheduled run, it holds the flow's lock. Raise SkippedRunError if the run is paused, or if it is scheduled and
    is late or overlaps the previous one.
    """
    run = getattr(FlowRunContext.get(), "flow_run", None)
    if run is None:
        return nullcontext()
    if belongs_to_other_workspace(run.tags):
        raise FoldlineError("This run belongs to another workspace of the same name. Restart 'foldline serve'.")
    skip_if_paused()
    if not run.auto_scheduled:
        return nullcontext()
    max_late_s = read_operation_settings().max_late_s
    if datetime.now(UTC) - run.expected_start_time > timedelta(seconds=max_late_s):
        raise SkippedRunError(f"The run is later than operations.max_late_s ({max_late_s:g} s).")
    try:
        return FileLock(get_state_path(Path(), f"{flow_name}.lock")).acquire(timeout=0)
    except Timeout:
        raise SkippedRunError("The previous run is still active.") from None


def skip_if_paused() -> None:
    """Raise SkippedRunError if a pause applies to the current flow run."""
    run = getattr(FlowRunContext.get(), "flow_run", None)
    if run is not None and is_run_paused(run):
        raise SkippedRunError(RESUME_INSTRUCTIONS)


def skip_run(reason: str) -> State:
    """Log `reason`, and return the state Skipped for a flow to return."""
    print(reason)
    return Completed(name="Skipped", message=reason)


def run_from_shell(flow_function: Flow) -> None:
    """Run `flow_function` with the command-line arguments. On a FoldlineError, exit with its message."""
    # With no server configured, Prefect starts a temporary one, which needs a password like any other.
    prefect_settings = get_client_settings() if PREFECT_API_URL.value() else get_server_settings()
    try:
        with temporary_settings(prefect_settings), tags(get_workspace_tag()):
            flow_function(*sys.argv[1:])
    except FoldlineError as error:
        sys.exit(str(error))


def _report_fault(flow: Flow, flow_run: Any, state: State) -> None:
    send_notification("fault", f"The {flow.name} run '{flow_run.name}' has stopped. {state.message}")
