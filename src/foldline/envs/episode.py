"""Run one episode of an environment, under the limits and the success criterion of a trial."""

from contextlib import ExitStack
from copy import deepcopy
from typing import Any

import numpy as np

from foldline.core.errors import DeviceError, SolverError, UnsafeMotionError
from foldline.envs.continuous_control import JointController, ToolController
from foldline.envs.observer import Observer
from foldline.envs.options import EnvOptions
from foldline.envs.pick_and_place_control import PickAndPlaceController
from foldline.policies.failures import Failure, FailureType
from foldline.trials.limits import MAX_GRASP_ATTEMPTS, TrialLimits
from foldline.trials.runner import convert_to_failure
from foldline.trials.simulated_environment import open_simulated_environment
from foldline.trials.task import Trial

CONTROLLERS: dict[str, type[JointController | PickAndPlaceController]] = {
    "joints": JointController,
    "tools": ToolController,
    "pick_and_place": PickAndPlaceController,
}
_TIME_TOLERANCE_S = 1e-6


class Episode:
    """An episode simulates `trial` with `seed`, with the actions and observations that `options` select."""

    def __init__(self, options: EnvOptions, trial: Trial, seed: int) -> None:
        self._options = options
        self._trial = trial
        self._seed = seed
        self._exit_stack = ExitStack()
        self._environment = self._exit_stack.enter_context(open_simulated_environment(trial, seed))
        cell = self._environment.cell
        self._world = self._environment.world
        self._limits = TrialLimits(cell.clock, trial.policy_settings.time_limit_s)
        self._exit_stack.enter_context(cell.report_commands(self._limits.handle_command))
        self._exit_stack.enter_context(self._world.report_frames(self._track_release))
        self._controller = CONTROLLERS[options.control](cell, options.task)
        self._observer = Observer(options, self._environment, seed)
        self._last_held_s: float | None = None
        self._rejection_message: str | None = None
        # The failure that ended the episode, if one did.
        self.abort: Failure | None = None
        self.is_success = False
        self.observation = self._observer.read_observation()

    def execute_action(self, action: np.ndarray) -> None:
        """Execute `action`, and update `observation`, `is_success` and `abort`. After an abort, nothing moves."""
        self._rejection_message = None
        if self.abort is None:
            try:
                self._rejection_message = self._controller.execute_action(action)
            except UnsafeMotionError as error:
                self.abort = Failure.from_type(FailureType.UNSAFE_MOTION, str(error))
            except (DeviceError, SolverError) as error:
                self.abort = convert_to_failure(error)
        if self.abort is not None:
            # A diverged state cannot be rendered.
            self.observation = deepcopy(self.observation)
            self.is_success = False
            return
        self.observation = self._observer.read_observation()
        self.is_success = self._meets_criterion()
        if self._options.enforce_limits:
            self._apply_limits()

    def get_info(self) -> dict[str, Any]:
        """Return the `info` dictionary, whose keys and types are the same at every step."""
        return {
            "is_success": self.is_success,
            "trial_seed": self._seed,
            "time_s": self._world.get_time_s(),
            "attempts": self._limits.attempts,
            "used_table": self._environment.get_record_fields()["used_table"],
            "rejection": self._rejection_message or "",
            "failure": "" if self.abort is None else self.abort.message,
            "ground_truth": self._options.ground_truth,
        }

    def close(self) -> None:
        """Stop the simulated cell."""
        self._exit_stack.close()

    def _track_release(self, _frame_index: int) -> None:
        if self._world.grasped_vertices:
            self._last_held_s = self._world.get_time_s()

    def _meets_criterion(self) -> bool:
        """Return whether the garment was released at least the task's rest time ago, and meets its criterion."""
        task = self._trial.task
        if self._last_held_s is None:
            return False
        if self._world.get_time_s() - self._last_held_s < task.rest_time_s - _TIME_TOLERANCE_S:
            return False
        return task.evaluate_trial(self._trial, None, self._environment.get_measured_history(), None).failure is None

    def _apply_limits(self) -> None:
        self.abort = self._limits.find_violation()
        self.is_success &= self.abort is None
        # Each pick-and-place action is a complete attempt, so a further one could only fail.
        is_last_attempt = self._options.control == "pick_and_place" and self._limits.attempts == MAX_GRASP_ATTEMPTS
        if is_last_attempt and not self.is_success:
            self.abort = self.abort or Failure.from_type(FailureType.OUT_OF_ATTEMPTS)
