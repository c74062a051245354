"""Run trials on the simulated cell."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.cell import Cell
from foldline.cell.commands import CellCommand
from foldline.core.errors import DeviceError, SolverError
from foldline.core.gripper import SIDES, Side
from foldline.core.io.files import write_arrays, write_atomically
from foldline.perception.models import PolicyModels
from foldline.policies.decision import Decision
from foldline.render.rasteriser import rasterise_colour
from foldline.sim.world import World
from foldline.trials.in_air_criteria import GRASP_TOLERANCE_M, compute_keypoint_distances_m
from foldline.trials.oracle_perception import install_label_renderer, load_oracle_models
from foldline.trials.record import FINAL_STATE_FORMAT, TrialRecorder
from foldline.trials.runner import run_trial
from foldline.trials.simulated_recording import SimulatedRecorder
from foldline.trials.table_use import TableUseDetector, TableUseMonitor
from foldline.trials.task import GroundTruthHistory, GroundTruthSnapshot, InjectedFault, Trial
from foldline.trials.video import write_trial_video

# The policy state at whose first start each fault is injected.
_FAULT_STATES: dict[InjectedFault, str] = {"empty": "grasping", "slip": "tensioning", "drop": "grasping"}


class SimulatedEnvironment:
    """This environment runs one trial on the simulated cell.

    It stores the ground-truth states for the evaluation, and injects the trial's fault. `table_use` must receive
    the states of `world`, and `handle_command` the commands of `cell`. `seed` is the trial's.
    """

    recoverable_errors = (SolverError, DeviceError)

    def __init__(self, trial: Trial, cell: Cell, world: World, table_use: TableUseDetector, seed: int) -> None:
        self._recorder = SimulatedRecorder(cell, world, seed) if trial.record_states else None
        self.cell = cell if self._recorder is None else self._recorder.policy_cell
        self._table_use = table_use
        self._trial = trial
        self._world = world
        self._initial_vertices_m = world.cloth.vertices_m
        self._snapshots: list[GroundTruthSnapshot] = []
        self._two_handed_snapshots: list[GroundTruthSnapshot] = []
        self._injected_fault: InjectedFault | None = None

    @property
    def world(self) -> World:
        """Return the simulator's ground-truth world, which no policy may receive."""
        return self._world

    def load_models(self) -> PolicyModels:
        """Return the models of the trial, which are partly oracles if it has `oracle_perception` set."""
        if self._trial.oracle_perception:
            return load_oracle_models(self._trial.bundles, self._world.cloth.garment)
        return PolicyModels.load(self._trial.bundles)

    def get_record_fields(self) -> dict[str, Any]:
        """Return the fault injected so far or None, whether the table was used, and whether perception is an oracle.

        A task that starts from a spread garment always uses the table.
        """
        return {
            "mishap": self._injected_fault,
            "used_table": self._table_use.used_table or not self._trial.task.starts_crumpled,
            "oracle_perception": self._trial.oracle_perception,
        }

    def prepare_arms(self) -> None:
        """Do nothing, because the arms of a new simulated world start at their home poses."""

    def record_states(self, directory: Path) -> AbstractContextManager[None]:
        """Return a context within which the cell is recorded for the trial in `directory`."""
        if self._recorder is None:
            raise ValueError("The environment was opened for a trial without record_states.")
        return self._recorder.record_trial(directory)

    def handle_command(self, command: CellCommand) -> None:
        """Store a ground-truth snapshot if `command` starts a motion with fabric in both grippers."""
        if command.type == "move" and len(self._world.grasped_vertices) == len(SIDES):
            self._two_handed_snapshots = [self._take_snapshot()]

    def get_grasp_record_fields(self, side: Side) -> dict[str, Any]:
        """Return the ground-truth class of the last grasp of the arm `side`, and the names of the grasped keypoints.

        A keypoint counts as grasped if all grasped vertices are within 10 cm of it on the flat pattern.
        """
        gripper = self._world.grippers[side]
        distances_m = compute_keypoint_distances_m(self._world.cloth.garment, gripper.grasped_vertices)
        keypoints = [name for name, distance_m in distances_m.items() if distance_m <= GRASP_TOLERANCE_M]
        return {"true_grasp": gripper.grasp.name.lower(), "true_near": keypoints}

    def handle_decision(self, decision: Decision) -> None:
        """Store a ground-truth snapshot if `decision` starts one of the task's `snapshot_states`.

        Inject the trial's fault the first time that `decision` starts the state that triggers it.
        """
        if decision.state in self._trial.task.snapshot_states:
            self._snapshots.append(self._take_snapshot())
        fault = self._trial.injected_fault
        if fault is not None and self._injected_fault is None and decision.state == _FAULT_STATES[fault]:
            self._inject_fault(fault, decision.debug_observation.arm)

    def recover_from_abort(self) -> None:
        """Do nothing, because the simulated world is discarded after the trial."""

    def get_history(self) -> GroundTruthHistory:
        """Return the ground-truth states of the trial. A user's policy cannot choose its snapshots."""
        history = self.get_measured_history()
        return replace(history, snapshots=self._snapshots) if self._trial.policy_class is None else history

    def get_measured_history(self) -> GroundTruthHistory:
        """Return the ground-truth states so far, with a snapshot of the last motion with fabric in both grippers."""
        # The last stored state is valid even if the solver has diverged since.
        final_vertices_m = self._world.state_history[-1].vertices_m
        garment = self._world.cloth.garment
        return GroundTruthHistory(garment, self._initial_vertices_m, final_vertices_m, self._two_handed_snapshots)

    def save_final_state(self, recorder: TrialRecorder) -> None:
        """Write final.npz, final.png and, if `record_video` is set, session.mp4 into the directory of `recorder`."""
        mesh = self._world.cloth.garment.mesh
        snapshot = self._world.state_history[-1]
        arrays = {"vertices": snapshot.vertices_m, "flat": mesh.flat_m, "faces": mesh.faces, "torso": mesh.torso}
        write_arrays(recorder.directory / "final.npz", FINAL_STATE_FORMAT, arrays)
        image = rasterise_colour(self._world.build_scene(snapshot), self._trial.task.final_camera)
        Image.fromarray(image).save(recorder.directory / "final.png")
        if self._trial.record_video and recorder.decisions:
            label = "simulated, oracle" if self._trial.oracle_perception else "simulated"
            write_trial_video(self._world, recorder.decisions, label, recorder.directory / "session.mp4")

    def _take_snapshot(self) -> GroundTruthSnapshot:
        return GroundTruthSnapshot(self._world.cloth.vertices_m, self._world.grasped_vertices)

    def _inject_fault(self, fault: InjectedFault, grasping_side: Side | None) -> None:
        self._injected_fault = fault
        for side, gripper in self._world.grippers.items():
            if fault == "empty":
                gripper.misses_next_grasp = gripper.attachment is None
            elif fault == "drop" or side == grasping_side:
                gripper.release_cloth()


@contextmanager
def open_simulated_environment(trial: Trial, seed: int) -> Iterator[SimulatedEnvironment]:
    """Yield the simulated cell of `trial`, in the task's initial state for `seed`."""
    start = trial.task.sample_initial_state(trial, seed)
    with open_simulated_cell(trial.station, start.garment, start.rng, start.vertices_m) as (cell, world):
        if trial.oracle_perception:
            install_label_renderer(world)
        monitor = TableUseMonitor(world)
        cell.clock = monitor
        cell.camera = monitor
        environment = SimulatedEnvironment(trial, cell, world, monitor.detector, seed)
        with cell.report_commands(monitor.handle_command), cell.report_commands(environment.handle_command):
            yield environment


def run_simulated_trial(trial: Trial, seed: int, output_directory: Path) -> None:
    """Run `trial` with `seed` in simulation, and record it in `output_directory`.

    The directory is created atomically when the trial is complete.
    """
    with write_atomically(output_directory) as directory, open_simulated_environment(trial, seed) as environment:
        models = environment.load_models() if trial.policy_class is None else None
        run_trial(trial, seed, environment, models, directory)
