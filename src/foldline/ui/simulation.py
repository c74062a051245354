"""Run one simulated trial of a plan in a subprocess, so that it can be monitored and cancelled."""

import logging
import os
import shutil
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

from foldline.api.context import AnyPath
from foldline.api.outputs import create_session_directory
from foldline.api.results import JsonObject
from foldline.core.errors import InputError
from foldline.core.io.files import write_json
from foldline.core.process.supervisor import run_supervised_process
from foldline.planning.plan import Plan
from foldline.ui import simulation_worker
from foldline.ui.trial_report import DecisionReport, read_trial_report

_POLL_INTERVAL_S = 0.1
_CRASH_MESSAGE = "The simulator stopped unexpectedly. The terminal that runs 'foldline ui' has the details."
_logger = logging.getLogger(__name__)


class Simulation:
    """A simulation runs one trial of `plan` in the background, with `seed` and the bundles in `models`.

    It starts on construction, and writes a new session in the current workspace.
    """

    def __init__(self, plan: Plan, seed: int, models: AnyPath | None) -> None:
        self._id = uuid.uuid4().hex
        self._plan = plan
        self._session_directory = create_session_directory(None).resolve()
        self._options = {"seed": seed, "out": str(self._session_directory), "models": models and os.fspath(models)}
        self._start_time_s = time.monotonic()
        self._cancel_event = threading.Event()
        self._progress = _compute_progress([], len(plan.steps))
        self._result: JsonObject | None = None
        self._thread = threading.Thread(target=self._run_simulation, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """Return whether the trial has not yet finished, failed or been cancelled."""
        return self._result is None

    def get_status(self) -> JsonObject:
        """Return the `state` (running, finished, failed or cancelled) with its progress, `trial` or `error`."""
        if self._result is not None:
            return {"id": self._id} | self._result
        return {"id": self._id, "state": "running", "elapsed_s": time.monotonic() - self._start_time_s} | self._progress

    def cancel(self) -> None:
        """Terminate the subprocess and its children, and block until the unfinished session has been removed."""
        self._cancel_event.set()
        self._thread.join()

    def _run_simulation(self) -> None:
        try:
            error = self._run_worker()
        except Exception:
            _logger.exception("Cannot run the simulation worker.")
            error = _CRASH_MESSAGE
        # A trial's directory is hidden until it is complete.
        record_path = next(self._session_directory.glob("[!.]*/trial.json"), None)
        if record_path is not None:
            self._result = {"state": "finished", "trial": f"{self._session_directory.name}/{record_path.parent.name}"}
            return
        shutil.rmtree(self._session_directory, ignore_errors=True)
        self._result = {"state": "cancelled"} if self._cancel_event.is_set() else {"state": "failed", "error": error}

    def _run_worker(self) -> str:
        """Run the subprocess until it exits or is cancelled. Return the error message to use if it wrote no trial."""
        with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
            self._plan.save(Path(directory, simulation_worker.PLAN_FILE))
            write_json(Path(directory, simulation_worker.OPTIONS_FILE), self._options)
            with run_supervised_process([sys.executable, "-P", "-m", simulation_worker.__name__, directory]) as process:
                while process.poll() is None and not self._cancel_event.wait(_POLL_INTERVAL_S):
                    self._update_progress()
            error_path = Path(directory, simulation_worker.ERROR_FILE)
            return error_path.read_text(encoding="utf-8") if error_path.exists() else _CRASH_MESSAGE

    def _update_progress(self) -> None:
        for path in self._session_directory.glob("*/trial.json"):
            try:
                decisions = read_trial_report(path.parent).decisions
            except InputError:
                # The worker has just renamed the directory.
                continue
            self._progress = _compute_progress(decisions, len(self._plan.steps))


def _compute_progress(decisions: list[DecisionReport], step_count: int) -> JsonObject:
    """Return the current stage's name and index, and the stage count, from the policy's `decisions` so far.

    The stages are start-up, preparation, each of the plan's `step_count` steps, and rendering.
    """
    states = [decision.state for decision in decisions]
    step_number = states.count("placing")
    stage_count = step_count + 3
    if not states:
        stage = "Starting the simulator"
        stage_index = 0
    elif states[-1] in ("done", "failed"):
        stage = "Measuring and rendering the result"
        stage_index = stage_count - 1
    elif step_number > 0:
        stage = f"Step {step_number} of {step_count}"
        stage_index = step_number + 1
    else:
        stage = "Smoothing the garment" if "smoothing" in states else "Locating the garment"
        stage_index = 1
    return {"stage": stage, "stage_index": stage_index, "stage_count": stage_count}
