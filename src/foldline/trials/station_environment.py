"""Run trials sequentially on a real station, physical or emulated."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from PIL import Image

from foldline.bringup.session import StationSession, open_session
from foldline.bringup.station_lease import RunAuthorisation
from foldline.cell.commands import CellCommand
from foldline.core.gripper import SIDES, Side
from foldline.core.seeds import make_rng
from foldline.hardware.cameras import CalibratedCamera
from foldline.perception.models import PolicyModels
from foldline.policies.decision import Decision
from foldline.skills.manipulator import Manipulator
from foldline.trials.record import TrialRecorder, read_trial
from foldline.trials.runner import run_trial
from foldline.trials.station_recording import record_station_trial
from foldline.trials.task import GroundTruthHistory, GroundTruthSnapshot, Trial

_SHIRT_REQUEST = "Drop a shirt on the table, stand clear, and press Enter."


class StationEnvironment:
    """This environment runs one trial on a real station, physical or emulated.

    No error is recoverable, and ground truth is available only in a rehearsal.
    """

    recoverable_errors = ()

    def __init__(self, trial: Trial, session: StationSession, manipulator: Manipulator) -> None:
        self.cell = manipulator.cell
        self._trial = trial
        self._session = session
        self._manipulator = manipulator
        # A rehearsal's operator always drops a shirt, which is not the initial state of a task on flat garments.
        self._rehearsal = session.rehearsal if trial.task.starts_crumpled else None
        self._initial_snapshot: GroundTruthSnapshot | None = None
        self._snapshots: list[GroundTruthSnapshot] = []

    def get_record_fields(self) -> dict[str, Any]:
        """Return the station's calibration hash and speed fraction, as fields of the trial's record."""
        return {"calibration": self._session.calibration_hash, "speed_share": self._session.speed_fraction}

    def prepare_arms(self) -> None:
        """Open both grippers and move the arms home. In a rehearsal, also store the initial ground-truth snapshot."""
        self._manipulator.drop_garment()
        self._initial_snapshot = self._take_snapshot()

    def record_states(self, directory: Path) -> AbstractContextManager[None]:
        """Return a context within which the cell is recorded for the trial in `directory`."""
        return record_station_trial(self.cell, cast(CalibratedCamera, self.cell.camera).read_latest_colour, directory)

    def handle_command(self, command: CellCommand) -> None:
        """In a rehearsal of a user's policy, store a snapshot if `command` moves an arm while both hold fabric."""
        if self._trial.policy_class is None or command.type != "move":
            return
        snapshot = self._take_snapshot()
        if snapshot is not None and len(snapshot.grasped_vertices) == len(SIDES):
            self._snapshots = [snapshot]

    def get_grasp_record_fields(self, side: Side) -> dict[str, Any]:
        """Return an empty dictionary, because a real station has no ground truth for the grasp of the arm `side`."""
        return {}

    def handle_decision(self, decision: Decision) -> None:
        """In a rehearsal, store a ground-truth snapshot if `decision` starts one of the task's `snapshot_states`."""
        needs_snapshot = self._trial.policy_class is None and decision.state in self._trial.task.snapshot_states
        if needs_snapshot and (snapshot := self._take_snapshot()):
            self._snapshots.append(snapshot)

    def recover_from_abort(self) -> None:
        """Open both grippers and move the arms home."""
        self._manipulator.drop_garment()

    def get_history(self) -> GroundTruthHistory | None:
        """Return the ground-truth states of a rehearsal that starts from a crumpled shirt, and otherwise None."""
        final_snapshot = self._take_snapshot()
        if self._rehearsal is None or self._initial_snapshot is None or final_snapshot is None:
            return None
        return GroundTruthHistory(
            self._rehearsal.garment, self._initial_snapshot.vertices_m, final_snapshot.vertices_m, self._snapshots
        )

    def save_final_state(self, recorder: TrialRecorder) -> None:
        """Write the camera's image as final.png into the directory of `recorder`."""
        image = np.asarray(self.cell.camera.capture(colour=True).colour)
        Image.fromarray(image).save(recorder.directory / "final.png")

    def _take_snapshot(self) -> GroundTruthSnapshot | None:
        if self._rehearsal is None or (snapshot := self._rehearsal.get_snapshot()) is None:
            return None
        return GroundTruthSnapshot(snapshot.vertices_m, self._rehearsal.get_grasped_vertices())


def run_station_trials(trial: Trial, directories: Mapping[int, Path], permit: RunAuthorisation | None) -> None:
    """Run `trial` on its station once for each entry of `directories`, which maps seeds to output directories.

    `permit`, if given, authorises the run in place of an operator at the terminal. A fault is written into its trial's
    record, and ends the session.
    """
    models = PolicyModels.load(trial.bundles) if trial.policy_class is None else None
    with open_session(trial.station, permit) as session:
        trial = _extend_time_limit(trial, session.speed_fraction)
        manipulator: Manipulator | None = None
        for seed, directory in directories.items():
            session.set_log_directory(directory)
            # The arms can crumple a folded shirt again. One on the peg, or out of reach, needs a person.
            if (
                manipulator is None
                or trial.task.name != "fold"
                or not manipulator.crumple_garment(make_rng("crumple", seed))
            ):
                session.ask_operator(_SHIRT_REQUEST, "trial", None, seed)
                manipulator = Manipulator(session.arm_cell(), None if models is None else models.touch)
            environment = StationEnvironment(trial, session, manipulator)
            with environment.cell.report_commands(environment.handle_command):
                run_trial(trial, seed, environment, models, directory)
            if read_trial(directory)["attempts"]:
                session.record_success()


def _extend_time_limit(trial: Trial, speed_fraction: float) -> Trial:
    time_limit_s = trial.policy_settings.time_limit_s / speed_fraction
    return replace(trial, policy_settings=trial.policy_settings.model_copy(update={"time_limit_s": time_limit_s}))
