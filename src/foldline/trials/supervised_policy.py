"""Run a user's policy under the limits of a trial, with sensors that expose only their device interfaces."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from foldline.cell.cell import Cell
from foldline.cell.devices import Camera, Clock, RGBDFrame, TactileSensor
from foldline.core.errors import FoldlineError, InputError, UnsafeMotionError
from foldline.core.gripper import SIDES
from foldline.core.io.files import describe_value
from foldline.policies.custom import Policy, PolicyContext
from foldline.policies.decision import Decision
from foldline.policies.failures import Failure, FailureType
from foldline.trials.limits import TrialLimits


class _LimitExceededError(FoldlineError):
    """This error interrupts a policy that has exceeded a limit of its trial."""


class SupervisedPolicy:
    """This adapter lets the trial runner run an instance of `policy_class` for `task` on `cell`, with `rng`.

    It measures the grasp attempts, and interrupts the policy at their limit or at that of `time_limit_s`.
    """

    def __init__(
        self, policy_class: type[Policy], cell: Cell, task: str, time_limit_s: float, rng: np.random.Generator
    ) -> None:
        self._policy_class = policy_class
        self._cell = cell
        self._task = task
        self._rng = rng
        self._time_limit_s = time_limit_s
        self._policy: Policy | None = None
        self._limits: TrialLimits | None = None

    @property
    def strategy(self) -> str | None:
        """Return the policy's own label, or None if it has set none."""
        return None if self._policy is None or self._policy.strategy is None else str(self._policy.strategy)

    @property
    def attempts(self) -> int:
        """Return the number of grasp attempts that the cell has executed."""
        return 0 if self._limits is None else self._limits.attempts

    def run(self, on_decision: Callable[[Decision], None]) -> Failure | None:
        """Run the policy, passing its decisions to `on_decision`, and then open both grippers.

        Return None on completion, or the failure that ended the policy.
        """
        cell = self._cell
        self._limits = TrialLimits(cell.clock, self._time_limit_s)
        on_decision(Decision(cell.clock.get_time_s(), "running", "start"))
        with _supervise_cell(cell, self._limits):
            failure = self._run_policy(on_decision)
        # A policy that catches the interruption has still exceeded the limit.
        failure = self._limits.find_violation() or failure
        if failure is not None:
            cell.stop()
        cell.wait_for_motion()
        on_decision(Decision(cell.clock.get_time_s(), "done", failure.message if failure else "finished"))
        for side in SIDES:
            cell.start_opening(side)
        cell.wait_for_motion()
        return failure

    def _run_policy(self, on_decision: Callable[[Decision], None]) -> Failure | None:
        try:
            self._policy = self._policy_class(PolicyContext(self._cell, self._task, self._rng, on_decision))
            reason = self._policy.run()
        except UnsafeMotionError as error:
            return Failure.from_type(FailureType.UNSAFE_MOTION, str(error))
        except _LimitExceededError:
            return None
        if not isinstance(reason, str | None):
            raise InputError(
                f"{self._policy_class.__name__}.run returned {describe_value(reason)}. Return None on completion, "
                "or a string with the reason for giving up."
            )
        return None if reason is None else Failure.from_type(FailureType.GAVE_UP, reason)


class _SupervisedSensors:
    """This class wraps `clock` and `camera`, and raises an error instead of waiting once `limits` are exceeded."""

    def __init__(self, clock: Clock, camera: Camera, limits: TrialLimits) -> None:
        self._clock = clock
        self._camera = camera
        self._limits = limits

    def get_time_s(self) -> float:
        return self._clock.get_time_s()

    def sleep(self, duration_s: float) -> None:
        self._check_limits()
        self._clock.sleep(duration_s)

    def capture(self, colour: bool) -> RGBDFrame:
        self._check_limits()
        return self._camera.capture(colour)

    def _check_limits(self) -> None:
        if failure := self._limits.find_violation():
            raise _LimitExceededError(failure.message)


class _TactileSensorProxy:
    """This proxy hides the other attributes of `sensor`, which in simulation include the ground-truth grasp."""

    def __init__(self, sensor: TactileSensor) -> None:
        self.calibration = sensor.calibration
        self._sensor = sensor

    def read(self) -> bytes:
        return self._sensor.read()


@contextmanager
def _supervise_cell(cell: Cell, limits: TrialLimits) -> Iterator[None]:
    """Yield while the sensors of `cell` are wrapped, and `limits` receives its commands."""
    clock, camera, tactile_sensors = cell.clock, cell.camera, cell.tactile_sensors
    supervised_sensors = _SupervisedSensors(clock, camera, limits)
    cell.clock = supervised_sensors
    cell.camera = supervised_sensors
    cell.tactile_sensors = {side: _TactileSensorProxy(sensor) for side, sensor in tactile_sensors.items()}
    try:
        with cell.report_commands(limits.handle_command):
            yield
    finally:
        cell.clock, cell.camera, cell.tactile_sensors = clock, camera, tactile_sensors
