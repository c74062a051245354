"""Present a fixed-rate action stream as arms and grippers, so that any policy can be recorded as a list of actions."""

from dataclasses import replace

import numpy as np

from foldline.cell.action_layout import CONTROL_PERIOD_S, pack_joint_vector
from foldline.cell.devices import Arm, Devices, Gripper
from foldline.core.gripper import SIDES
from foldline.kinematics.paths import Trajectory

# This exceeds the rounding of a joint angle to an action's 32 bits.
_ARRIVAL_TOLERANCE_RAD = 1e-6


class ActionSampler:
    """This class provides `devices` whose commands move nothing, but are sampled into one action in each period.

    They read the sensors of `underlying_devices`, on which the caller must execute each action.
    """

    def __init__(self, underlying_devices: Devices) -> None:
        self._arms = {side: _SampledArm(underlying_devices.arms[side]) for side in SIDES}
        self._grippers = {side: _SampledGripper(underlying_devices.grippers[side]) for side in SIDES}
        self.devices = replace(underlying_devices, arms=self._arms, grippers=self._grippers)

    def sample_action(self) -> np.ndarray:
        """Return the action for the period that starts now, laid out as `JOINT_VECTOR_NAMES`."""
        targets_rad = {side: arm.sample_target_rad() for side, arm in self._arms.items()}
        closures = {side: gripper.sample_closure() for side, gripper in self._grippers.items()}
        return pack_joint_vector(targets_rad, closures)


class _SampledArm:
    """This class implements the `Arm` interface by sampling trajectories, and reads the state of `arm`."""

    def __init__(self, arm: Arm) -> None:
        self._arm = arm
        self._target_rad = arm.joints_rad()
        self._trajectory: Trajectory | None = None
        self._sample_count = 0

    def joints_rad(self) -> np.ndarray:
        return self._arm.joints_rad()

    def force_n(self) -> np.ndarray:
        return self._arm.force_n()

    def follow(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory
        self._sample_count = 0

    def moving(self) -> bool:
        error_rad = np.abs(self._arm.joints_rad() - self._target_rad).max()
        return self._trajectory is not None or bool(error_rad > _ARRIVAL_TOLERANCE_RAD)

    def stop(self) -> None:
        self._trajectory = None

    def sample_target_rad(self) -> np.ndarray:
        if self._trajectory is not None:
            self._sample_count += 1
            time_s = self._sample_count * CONTROL_PERIOD_S
            self._target_rad = self._trajectory.interpolate_joints_rad(time_s)
            if time_s >= self._trajectory.times_s[-1]:
                self._trajectory = None
        return self._target_rad


class _SampledGripper:
    """This class implements the `Gripper` interface by holding the last command, and reads the state of `gripper`."""

    def __init__(self, gripper: Gripper) -> None:
        self._gripper = gripper
        self._requested_closure = 0.0
        self._sampled_closure = 0.0

    def open(self) -> None:
        self._requested_closure = 0.0

    def close(self) -> None:
        self._requested_closure = 1.0

    def moving(self) -> bool:
        return self._requested_closure != self._sampled_closure or self._gripper.moving()

    def stop(self) -> None:
        # An action cannot stop the jaws midway, so only a command that has not been sampled is withdrawn.
        self._requested_closure = self._sampled_closure

    def sample_closure(self) -> float:
        self._sampled_closure = self._requested_closure
        return self._sampled_closure
