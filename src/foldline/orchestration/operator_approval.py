"""Give a flow exclusive use of a cell. Flows have no terminal, so a real station's operator answers through Prefect."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout
from prefect import pause_flow_run
from prefect.input import RunInput
from prefect.runtime import deployment

from foldline.bringup.locks import is_station_locked
from foldline.bringup.station_lease import RunAuthorisation
from foldline.cell.station_config import Station
from foldline.core.errors import StoppedError
from foldline.core.gripper import Side
from foldline.core.process.preemption import preempt_for_sessions
from foldline.orchestration.authentication import require_authentication
from foldline.orchestration.decorators import skip_if_paused
from foldline.orchestration.job_config import Job
from foldline.orchestration.notifications import send_notification
from foldline.workspace.operation_settings import read_operation_settings
from foldline.workspace.repository import get_state_path

_POLL_INTERVAL_S = 2


class OperatorAnswer(RunInput):
    """The operator fills in this form to resume a paused flow run."""

    answer: str


@contextmanager
def acquire_cell(job: Job, station: Station) -> Iterator[RunAuthorisation | None]:
    """Lock `station`, and yield the run authorisation for `job`, or None if the station is simulated.

    Approval is requested only once the lock is held, so that it applies to the cell's present state. If the workspace
    is paused while the run waits for the lock or for approval, the run is skipped.
    """
    if station.physical:
        require_authentication()
    with _lock_cell(station):
        skip_if_paused()
        print(f"Acquired station '{station.name}'.")
        if station.kind == "simulated":
            # A shell would report a suspended foreground command as a stopped job, so only served runs are preempted.
            with preempt_for_sessions(os.getpid()) if deployment.id else nullcontext():
                yield None
        else:
            authorisation = _request_authorisation(job, station)
            skip_if_paused()
            yield authorisation


@contextmanager
def _lock_cell(station: Station) -> Iterator[None]:
    """Yield while holding the flow lock of `station`, after waiting for other flows and manually started sessions."""
    lock = FileLock(get_state_path(Path(), f"cell-{station.name}.lock"))
    while not lock.is_locked:
        skip_if_paused()
        with suppress(Timeout):
            lock.acquire(timeout=_POLL_INTERVAL_S)
    try:
        while is_station_locked(station):
            skip_if_paused()
            time.sleep(_POLL_INTERVAL_S)
        yield
    finally:
        lock.release()


def _request_authorisation(job: Job, station: Station) -> RunAuthorisation:
    """Return the authorisation to run `job` on `station`.

    Outside the job's unattended window, the operator must first approve it by entering the station's name.
    """
    window_end = job.unattended.get_closing_time(datetime.now()) if job.unattended else None
    if window_end is None:
        answer = _ask_operator(
            "approval",
            f"Station '{station.name}' is about to {job.task}. "
            "Put a shirt on the table, clear the cell, and answer with the station's name.",
        )
        if answer.strip() != station.name:
            raise StoppedError(f"The answer '{answer}' is not the station's name '{station.name}'. Nothing has moved.")
    # The first shirt is already on the table, so the first request for one is answered automatically.
    preset_answers = {"trial": "ready"}
    if window_end is not None and job.garment:
        preset_answers["shirt"] = job.garment

    def request_action(request: str, action: str, side: Side | None = None, index: int = 0) -> str:
        event_name = "approval" if action == "clear" else "shirt"
        return preset_answers.pop(action, None) or _ask_operator(event_name, request)

    return RunAuthorisation(request_action, window_end)


def _ask_operator(event_name: str, request: str) -> str:
    send_notification(event_name, f"{request} Resume the paused flow run to answer.")
    form = OperatorAnswer.with_initial_data(description=request)
    timeout_s = read_operation_settings().patience_s
    return pause_flow_run(form, timeout=timeout_s, poll_interval=_POLL_INTERVAL_S, _sync=True).answer  # type: ignore
