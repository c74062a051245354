"""Run a trial of any task on a simulated or a real cell."""

import uuid
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Protocol, cast

from foldline.cell.cell import Cell
from foldline.core.errors import FoldlineError, SolverError
from foldline.core.gripper import Side
from foldline.core.seeds import make_rng
from foldline.perception.models import PolicyModels
from foldline.policies.base import Policy
from foldline.policies.decision import Decision
from foldline.policies.failures import Failure, FailureType
from foldline.policies.loading import format_policy_name
from foldline.trials.grasp_writer import TrialGraspWriter
from foldline.trials.record import TrialRecorder
from foldline.trials.supervised_policy import SupervisedPolicy
from foldline.trials.task import GroundTruthHistory, Trial


class TrialEnvironment(Protocol):
    """An environment provides a trial's cell, and the operations that differ between simulation and a real station."""

    @property
    def cell(self) -> Cell:
        """Return the cell that the policy controls."""

    @property
    def recoverable_errors(self) -> tuple[type[Exception], ...]:
        """Return the exception types that fail only this trial. Any other exception is recorded and re-raised."""

    def get_record_fields(self) -> dict[str, Any]:
        """Return the environment-specific fields of the trial's record."""

    def prepare_arms(self) -> None:
        """Move the arms to the pose from which a policy starts."""

    def record_states(self, directory: Path) -> AbstractContextManager[None]:
        """Return a context within which states, actions and images are recorded for the trial in `directory`."""

    def get_grasp_record_fields(self, side: Side) -> dict[str, Any]:
        """Return the ground-truth record fields of the last grasp of the arm `side`, which may be empty."""

    def handle_decision(self, decision: Decision) -> None:
        """Process `decision`, the start of a policy state, for example by storing a ground-truth snapshot."""

    def recover_from_abort(self) -> None:
        """Release the garment after the policy has aborted."""

    def get_history(self) -> GroundTruthHistory | None:
        """Return the ground-truth states of the finished trial, or None if an operator has to label it."""

    def save_final_state(self, recorder: TrialRecorder) -> None:
        """Write the final image, and any other data on the final state, into the directory of `recorder`."""


def run_trial(
    trial: Trial, seed: int, environment: TrialEnvironment, models: PolicyModels | None, directory: Path
) -> None:
    """Run the policy of `trial` in `environment` with `models` and the random `seed`, and record it in `directory`.

    The result is evaluated if `environment` provides ground truth. An exception during the run stops the cell and is
    recorded, and it is re-raised unless `environment` lists it as recoverable. A user's policy needs no `models`.
    """
    cell = environment.cell
    recorder = _create_recorder(trial, seed, environment, directory)
    policy = _create_policy(trial, cell, models, seed)
    # Each trial's garment counts as a new one, because a session does not ask for its name.
    garment_name = f"trial-{uuid.uuid4().hex[:12]}" if trial.station.kind == "real" else f"trial-{trial.split}-{seed}"
    grasp_writer = TrialGraspWriter(cell, directory, garment_name, trial.bundles.get("touch"))

    def handle_decision(decision: Decision) -> None:
        side = decision.debug_observation.arm
        recorder.add_decision(decision, None if side is None else environment.get_grasp_record_fields(side))
        grasp_writer.handle_decision(decision)
        environment.handle_decision(decision)

    abort = None
    # The recording is closed last, so that writing it cannot delay a stop.
    with ExitStack() as recording_stack:
        try:
            with cell.report_commands(recorder.add_command):
                environment.prepare_arms()
                if trial.record_states:
                    recording_stack.enter_context(environment.record_states(directory))
                abort = policy.run(handle_decision)
                if abort is not None:
                    environment.recover_from_abort()
            cell.clock.sleep(trial.task.rest_time_s)
        except BaseException as error:
            cell.stop()
            abort = convert_to_failure(error)
            if not isinstance(error, environment.recoverable_errors):
                raise
        finally:
            environment_fields = environment.get_record_fields()
            recorder.update_fields(strategy=policy.strategy, attempts=policy.attempts, **environment_fields)
            recorder.set_failure(abort)

    if (history := environment.get_history()) is not None:
        evaluation = trial.task.evaluate_trial(trial, policy, history, abort)
        # An abort is a failure, however well the garment happens to lie.
        failure = evaluation.failure or abort
        recorder.update_fields(success=failure is None, **evaluation.measurements)
        recorder.set_failure(failure)
    environment.save_final_state(recorder)


def _create_policy(trial: Trial, cell: Cell, models: PolicyModels | None, seed: int) -> Policy:
    if trial.policy_class is None:
        return trial.task.create_policy(trial, cell, cast(PolicyModels, models), seed)
    rng = make_rng(trial.split, "trial policy", seed)
    return SupervisedPolicy(trial.policy_class, cell, trial.task.name, trial.policy_settings.time_limit_s, rng)


def _create_recorder(trial: Trial, seed: int, environment: TrialEnvironment, directory: Path) -> TrialRecorder:
    policy_fields = {} if trial.policy_class is None else {"policy_class": format_policy_name(trial.policy_class)}
    return TrialRecorder(
        directory,
        seed,
        trial.bundles,
        task=trial.task.name,
        station=trial.station.name,
        simulated=not trial.station.physical,
        commit=trial.commit,
        policy=dict(trial.policy_settings),
        **policy_fields,
        **trial.task.get_record_fields(),
        **environment.get_record_fields(),
    )


def convert_to_failure(error: BaseException) -> Failure:
    """Return the failure of a trial that `error` ended."""
    if isinstance(error, SolverError):
        return Failure.from_type(FailureType.SOLVER_DIVERGED)
    return Failure(FailureType.FAULT, str(error) if isinstance(error, FoldlineError) else repr(error))
