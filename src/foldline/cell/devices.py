"""Define the device interfaces that simulated and real cells implement. No call blocks, except `Clock.sleep`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foldline.core.geometry.camera import PinholeCamera
from foldline.core.gripper import Side
from foldline.kinematics.paths import Trajectory
from foldline.touch.processing import GelCalibration

# An arm's force is a moving median over this many 8 ms samples. A CB3 estimates it from noisy joint currents.
FORCE_FILTER_LENGTHS = {"ur5": 11, "ur5e": 5}


@dataclass(frozen=True)
class RGBDFrame:
    """A frame holds registered colour and depth images, and the calibrated camera that maps them to the world."""

    # 8-bit RGB, or None if colour was not requested.
    colour: np.ndarray | None
    # 0 marks a pixel without a measurement.
    depth_m: np.ndarray
    camera: PinholeCamera


class Clock(Protocol):
    """A clock supplies real or simulated time."""

    def get_time_s(self) -> float:
        """Return the current time in seconds."""

    def sleep(self, duration_s: float) -> None:
        """Block until the clock has advanced by `duration_s`."""


class Arm(Protocol):
    """An arm executes trajectories that the safety layer has accepted."""

    def joints_rad(self) -> np.ndarray:
        """Return the six joint angles."""

    def force_n(self) -> np.ndarray:
        """Return the external force vector on the tool, filtered to suppress single outliers."""

    def follow(self, trajectory: Trajectory) -> None:
        """Start executing `trajectory`."""

    def moving(self) -> bool:
        """Return whether a trajectory is in progress."""

    def stop(self) -> None:
        """Cancel the current trajectory."""


class Gripper(Protocol):
    """A gripper has two parallel jaws. If it measures them, it has the property `closure`, from 0 (open) to 1."""

    def open(self) -> None:
        """Start opening the jaws."""

    def close(self) -> None:
        """Start closing the jaws."""

    def moving(self) -> bool:
        """Return whether the jaws are moving."""

    def stop(self) -> None:
        """Stop the jaws at their current position."""


class Camera(Protocol):
    """A camera supplies calibrated RGB-D frames."""

    def capture(self, colour: bool) -> RGBDFrame:
        """Return a depth frame, which includes an RGB image if `colour` is set."""


class TactileSensor(Protocol):
    """A tactile sensor supplies GelSight images of one gripper pad."""

    @property
    def calibration(self) -> GelCalibration:
        """Return the calibration that converts this sensor's images to height maps."""

    def read(self) -> bytes:
        """Return the latest frame as JPEG."""


class Operator(Protocol):
    """An operator is a person or a script that performs manual actions in the cell."""

    def __call__(self, request: str, action: str, side: Side | None = None, index: int = 0) -> str:
        """Perform the action that the prompt `request` describes, and return the reply.

        For a script, `action` names the action, `side` selects the arm, and `index` is the step number or seed.
        """


class MonitoredDevice(Protocol):
    """A monitored device can fail at any time, so the cell polls it for faults."""

    def fault(self, in_motion: bool) -> str | None:
        """Return the fault message, or None without a fault. `in_motion` is whether any arm is moving."""


@dataclass(frozen=True)
class Devices:
    """This record holds all devices of one cell."""

    clock: Clock
    arms: Mapping[Side, Arm]
    grippers: Mapping[Side, Gripper]
    tactile_sensors: Mapping[Side, TactileSensor]
    camera: Camera
    # If this is not empty, a background thread polls for faults.
    monitored: Sequence[MonitoredDevice] = ()
