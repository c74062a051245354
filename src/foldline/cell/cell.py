"""This module defines the interface between skills and devices.

Arms and grippers are private, so every motion passes the safety layer.
"""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Self

import numpy as np

from foldline.cell.commands import CellCommand
from foldline.cell.devices import Arm, Devices, Gripper
from foldline.cell.motion_planning import Waypoints, plan_joint_motion, plan_tool_motion
from foldline.cell.safety import check_motion
from foldline.cell.station_config import Station
from foldline.core.errors import DeviceError, UnsafeMotionError
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.paths import SERVO_PERIOD_S, Trajectory

_logger = logging.getLogger(__name__)
_MOTION_POLL_INTERVAL_S = 1 / 60
_FAULT_POLL_INTERVAL_S = 0.008
# A motion times out this long after its planned end.
_MOTION_TIMEOUT_MARGIN_S = 2.0
_FORCE_ESTIMATE_NOTE = "Without a force sensor it only estimates force, to about 25 N."


class Cell:
    """A cell plans, checks and executes motions of `devices` within the limits of `station`.

    After a fault, it rejects all further motions. Use it as a context manager: entering starts the fault monitor, and
    exiting stops all arms and grippers.
    """

    def __init__(self, station: Station, devices: Devices) -> None:
        self.station = station
        self.clock = devices.clock
        self.camera = devices.camera
        self.tactile_sensors = devices.tactile_sensors
        self._devices = devices
        self._arms = devices.arms
        self._actuators: list[Arm | Gripper] = [*devices.arms.values(), *devices.grippers.values()]
        self._planned_end_s = 0.0
        # The start time and the trajectory of each arm's last motion.
        self._last_motions: dict[Side, tuple[float, Trajectory]] = {}
        self._fault = ""
        self._command_listeners: list[Callable[[CellCommand], None]] = []
        self._closed_sides: set[Side] = set()
        self._max_span_m = station.limits.max_span_m
        self._baseline_forces_n = self._read_forces_n()
        # No other thread may record a fault between the check for faults and the start of a motion.
        self._lock = threading.RLock()
        self._exit_event = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor_faults, name="fault-monitor", daemon=True)

    def __enter__(self) -> Self:
        if self._devices.monitored:
            self._monitor_thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._exit_event.set()
        if self._monitor_thread.is_alive():
            self._monitor_thread.join()

    @contextmanager
    def report_commands(self, listener: Callable[[CellCommand], None]) -> Iterator[None]:
        """Return a context manager within which `listener` is called with each move, open and close command."""
        self._command_listeners.append(listener)
        try:
            yield
        finally:
            self._command_listeners.remove(listener)

    def get_joints_rad(self) -> dict[Side, np.ndarray]:
        """Return the six joint angles of each arm."""
        return {side: self._arms[side].joints_rad() for side in SIDES}

    def get_tool_pose(self, side: Side) -> np.ndarray:
        """Return the 4 x 4 world pose of the tool on `side`."""
        return self.station.arms[side].compute_tool_pose(self._arms[side].joints_rad())

    def get_tool_roll_rad(self, side: Side) -> float:
        """Return the angle of the last joint on `side` from the middle of its range, about the tool's z axis."""
        return self.station.arms[side].get_tool_roll_rad(self._arms[side].joints_rad())

    def get_span_m(self) -> float:
        """Return the distance between the two tools."""
        return float(np.linalg.norm((self.get_tool_pose("right") - self.get_tool_pose("left"))[:3, 3]))

    def get_force_change_n(self, side: Side) -> np.ndarray:
        """Return the change of the force vector on the tool on `side` since the last motion started."""
        return self._arms[side].force_n() - self._baseline_forces_n[side]

    def is_gripper_closed(self, side: Side) -> bool:
        """Return whether the last command to the gripper on `side` was to close."""
        return side in self._closed_sides

    def get_gripper_closure(self, side: Side) -> float:
        """Return the jaws' position on `side`, from 0 (open) to 1. Without a measurement, it is the last command."""
        return float(getattr(self._devices.grippers[side], "closure", self.is_gripper_closed(side)))

    def is_moving(self) -> bool:
        """Return whether any arm or gripper is moving."""
        return any(actuator.moving() for actuator in self._actuators)

    def plan_motion(self, waypoints: Waypoints, speed_m_s: float | None = None) -> dict[Side, Trajectory]:
        """Return a checked trajectory for each arm in `waypoints`, along straight lines through its tool poses.

        Each arm must have the same number of waypoints. `speed_m_s` limits the tool speed below the station's limit.
        Raise UnsafeMotionError if an arm is moving or the motion violates a limit.
        """
        self._check_at_rest()
        return plan_tool_motion(self.station, self.get_joints_rad(), waypoints, speed_m_s, self._get_max_span_m())

    def start_motion(self, waypoints: Waypoints, speed_m_s: float | None = None) -> None:
        """Plan a motion through `waypoints` at up to `speed_m_s`, and start it without blocking."""
        self._start_trajectories(self.plan_motion(waypoints, speed_m_s))

    def start_joint_motion(self, side: Side, goal_rad: np.ndarray) -> None:
        """Start moving the arm on `side` to `goal_rad` along a straight line in joint space."""
        self._check_at_rest()
        motion = plan_joint_motion(self.station, self.get_joints_rad(), side, goal_rad, self._get_max_span_m())
        self._start_trajectories(motion)

    def replace_motion(self, motion: Mapping[Side, Trajectory]) -> None:
        """Check the trajectories of `motion` and start them, in place of those that the arms may be following.

        Each must continue its arm's position and velocity. Raise UnsafeMotionError if one violates a limit, if an arm
        without a trajectory has not reached its goal, or if the station is not simulated.
        """
        if self.station.kind != "simulated":
            raise UnsafeMotionError("Only a simulated arm can change its trajectory in motion. Use move_tools.")
        self.check_faults()
        current_rad = self.get_joints_rad()
        previous_rad = dict(current_rad)
        for side, (start_s, trajectory) in self._last_motions.items():
            if not self._arms[side].moving():
                continue
            elapsed_s = self.clock.get_time_s() - start_s
            previous_rad[side] = trajectory.interpolate_joints_rad(elapsed_s - SERVO_PERIOD_S)
            remaining_rad = trajectory.joints_rad[trajectory.times_s > elapsed_s]
            if side not in motion and not np.allclose(remaining_rad, current_rad[side], rtol=0):
                raise UnsafeMotionError(f"The {side} arm is still moving, so the motion must include it.")
        checked_motion = check_motion(self.station, current_rad, motion, self._get_max_span_m(), previous_rad)
        self._start_trajectories(checked_motion, from_rest=not self._is_any_arm_moving())

    def start_opening(self, side: Side) -> None:
        """Start opening the gripper on `side`, and reset the span limit to the station's."""
        with self._lock:
            self.check_faults()
            self._devices.grippers[side].open()
        self._report_command(CellCommand(self.clock.get_time_s(), side, "open"))
        self._closed_sides.discard(side)
        self._max_span_m = self.station.limits.max_span_m

    def start_closing(self, side: Side) -> None:
        """Start closing the gripper on `side`."""
        with self._lock:
            self.check_faults()
            self._devices.grippers[side].close()
        self._report_command(CellCommand(self.clock.get_time_s(), side, "close"))
        self._closed_sides.add(side)

    def limit_span(self, span_m: float) -> None:
        """Limit the distance between the closed grippers to `span_m`, until one of them opens."""
        self._max_span_m = min(self._max_span_m, span_m)

    def wait_for_motion(self, until: Callable[[], bool] = lambda: False) -> bool:
        """Block until no arm or gripper is moving, and return whether the motion was stopped early.

        The motion is stopped as soon as the predicate `until` returns True. Raise DeviceError on a fault or a timeout.
        """
        deadline_s = max(self._planned_end_s, self.clock.get_time_s()) + _MOTION_TIMEOUT_MARGIN_S
        is_stopped_early = False
        while self.is_moving():
            self.check_faults()
            if not is_stopped_early and until():
                is_stopped_early = True
                self.stop()
            elif self.clock.get_time_s() > deadline_s:
                self._record_fault("A motion did not finish in time, so the cell was stopped.")
            else:
                self.clock.sleep(_MOTION_POLL_INTERVAL_S)
        self.check_faults()
        return is_stopped_early

    def move_tools(self, waypoints: Waypoints, speed_m_s: float | None = None) -> None:
        """Move the tools through `waypoints` at up to `speed_m_s`, and block until they arrive."""
        self.start_motion(waypoints, speed_m_s)
        self.wait_for_motion()

    def stop(self) -> None:
        """Stop all arms and grippers."""
        for actuator in self._actuators:
            actuator.stop()

    def check_faults(self) -> None:
        """Raise DeviceError if a fault is present or was recorded earlier."""
        self._poll_faults()
        if self._fault:
            raise DeviceError(self._fault)

    def _check_at_rest(self) -> None:
        self.check_faults()
        if self._is_any_arm_moving():
            raise UnsafeMotionError("An arm is still moving. Wait for it, or stop it.")

    def _is_any_arm_moving(self) -> bool:
        return any(arm.moving() for arm in self._arms.values())

    def _read_forces_n(self) -> dict[Side, np.ndarray]:
        return {side: arm.force_n() for side, arm in self._arms.items()}

    def _get_max_span_m(self) -> float:
        """Return the limit on the distance between the tools, which is infinite unless both grippers are closed."""
        return self._max_span_m if len(self._closed_sides) == len(SIDES) else np.inf

    def _start_trajectories(self, motion: Mapping[Side, Trajectory], from_rest: bool = True) -> None:
        with self._lock:
            self.check_faults()
            # Force sensors drift, so the force limit applies to the change during the motion.
            if from_rest:
                self._baseline_forces_n = self._read_forces_n()
            for side, trajectory in motion.items():
                self._last_motions[side] = (self.clock.get_time_s(), trajectory)
                self._planned_end_s = self.clock.get_time_s() + trajectory.times_s[-1]
                self._arms[side].follow(trajectory)
        for side, trajectory in motion.items():
            self._report_command(self._describe_move(side, trajectory))

    def _describe_move(self, side: Side, trajectory: Trajectory) -> CellCommand:
        goal_rad = trajectory.joints_rad[-1]
        goal_m = self.station.arms[side].compute_tool_pose(goal_rad)[:3, 3]
        duration_s = round(float(trajectory.times_s[-1]), 3)
        time_s = self.clock.get_time_s()
        return CellCommand(time_s, side, "move", goal_rad.round(5).tolist(), goal_m.round(5).tolist(), duration_s)

    def _report_command(self, command: CellCommand) -> None:
        for listener in self._command_listeners:
            listener(command)

    def _monitor_faults(self) -> None:
        while not self._exit_event.wait(_FAULT_POLL_INTERVAL_S):
            self._poll_faults()

    def _poll_faults(self) -> None:
        with self._lock:
            in_motion = self._is_any_arm_moving()
            for device in self._devices.monitored:
                self._record_fault(device.fault(in_motion))
            if in_motion:
                for side in self._arms:
                    self._record_fault(self._find_force_fault(side))

    def _find_force_fault(self, side: Side) -> str | None:
        limit_n = self.station.limits.force_n
        force_n = np.linalg.norm(self.get_force_change_n(side))
        if force_n > limit_n:
            fault = f"The {side} arm met a force of {force_n:.0f} N, above its limit of {limit_n:g} N."
            return fault if self.station.has_force_sensor(side) else f"{fault} {_FORCE_ESTIMATE_NOTE}"
        return None

    def _record_fault(self, fault: str | None) -> None:
        """Store `fault` and stop the cell, unless `fault` is None or an earlier fault is stored."""
        if fault and not self._fault:
            self._fault = fault
            self.stop()
            _logger.error("cell stopped: %s", fault)
