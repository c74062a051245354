"""Implement the primitives that need neither a camera nor a model: opening, closing, dropping and moving home."""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.cell.cell import Cell
from foldline.cell.station_config import get_outward_sign
from foldline.cell.tool_poses import (
    get_home_pose,
    solve_standard_ik,
)
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import make_pose, translate_pose
from foldline.core.gripper import SIDES, Side
from foldline.touch.processing import (
    FRAME_INTERVAL_S,
    SEQUENCE_FRAME_COUNT,
    TactileProcessor,
    TactileSequence,
    decode_tactile_frame,
)


@dataclass(frozen=True)
class HomingTuning:
    """These settings define how the arms release a garment and return to their home poses."""

    # The wait for a released garment to fall.
    fall_duration_s: float = 0.8
    # A tool is in a side grasp if the vertical component of its axis exceeds this. Straight down is -1.
    min_side_grasp_axis_z: float = -0.5
    # The distance by which such a tool retracts before it moves home.
    retraction_m: float = 0.1
    # The (outward, upward) offsets of a waypoint on the way home, if the direct path is rejected. A tool near its own
    # stand must move inward before it points down, and one above the other tool must move outward before it descends.
    home_detours_m: tuple[tuple[float, float], ...] = ((-0.06, 0), (-0.12, 0), (0.25, 0), (0.35, 0), (0.3, 0.1))


_TUNING = HomingTuning()
_CLOCK_TOLERANCE_S = 1e-6


class BasicManipulator:
    """This class executes the primitives that need neither a camera nor a model."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._tactile_trackers: dict[Side, TactileProcessor] = {}

    def close_grippers(self, *sides: Side) -> list[TactileSequence]:
        """Close the grippers of `sides`. Return their tactile sequences, or an empty list without tactile sensors."""
        clock = self.cell.clock
        sensors = [self.cell.tactile_sensors[side] for side in sides] if self.cell.tactile_sensors else []
        rest_frames = [sensor.read() for sensor in sensors]
        next_frame_s = clock.get_time_s()
        for side, sensor, rest_frame in zip(sides, sensors, rest_frames, strict=False):
            self._tactile_trackers[side] = TactileProcessor(decode_tactile_frame(rest_frame), sensor.calibration.unwarp)
            self._tactile_trackers[side].check_colour_drift(sensor.calibration, side)
        frames = deque([rest_frames] * SEQUENCE_FRAME_COUNT, maxlen=SEQUENCE_FRAME_COUNT)

        def record_frames() -> bool:
            nonlocal next_frame_s
            if clock.get_time_s() >= next_frame_s - _CLOCK_TOLERANCE_S:
                frames.append([sensor.read() for sensor in sensors])
                next_frame_s += FRAME_INTERVAL_S
            return False

        for side in sides:
            self.cell.start_closing(side)
        self.cell.wait_for_motion(record_frames)
        frames.append([sensor.read() for sensor in sensors])
        return [
            TactileSequence(sensor_frames, sensor.calibration)
            for sensor, *sensor_frames in zip(sensors, rest_frames, *frames, strict=True)
        ]

    def measure_shear_px(self, side: Side) -> np.ndarray:
        """Return the tactile shear along and across the finger of the gripper `side`, relative to its open state."""
        self._tactile_trackers[side].set_frame(decode_tactile_frame(self.cell.tactile_sensors[side].read()))
        return self._tactile_trackers[side].require_shear_px()

    def open_grippers(self, *sides: Side) -> None:
        """Open the grippers of `sides`, and wait until they are open."""
        for side in sides:
            self.cell.start_opening(side)
        self.cell.wait_for_motion()

    def move_home(self, side: Side) -> None:
        """Move the arm `side` to its home pose, and unwind its wrist."""
        self._move_to_home_position(side)
        self._start_home_joint_motion(side)
        self.cell.wait_for_motion()

    def drop_garment(self) -> None:
        """Open both grippers, let the garment fall, and move both arms home."""
        self.open_grippers(*SIDES)
        self.cell.clock.sleep(_TUNING.fall_duration_s)
        # An arm in a side grasp obstructs the holding arm, so it moves first.
        for side in sorted(SIDES, key=lambda side: -self.cell.get_tool_pose(side)[2, 2]):
            tool_pose = self.cell.get_tool_pose(side)
            if tool_pose[2, 2] > _TUNING.min_side_grasp_axis_z:
                with suppress(UnsafeMotionError):
                    self.cell.move_tools({side: [tool_pose @ make_pose((0, 0, -_TUNING.retraction_m))]})
            self.move_home(side)

    def _move_to_home_position(self, side: Side) -> None:
        """Move the arm `side` to its home position, directly or by the first detour that the safety layer accepts."""
        goal_pose = self._compute_home_approach_pose(side)
        tool_pose = self.cell.get_tool_pose(side)
        try:
            self.cell.move_tools({side: [goal_pose]})
        except UnsafeMotionError:
            for outward_m, upward_m in _TUNING.home_detours_m:
                via_pose = translate_pose(tool_pose, (get_outward_sign(side) * outward_m, 0, upward_m))
                with suppress(UnsafeMotionError):
                    self.cell.move_tools({side: [via_pose, goal_pose]})
                    return
            raise

    def _compute_home_approach_pose(self, side: Side) -> np.ndarray:
        return self._compute_downward_pose(side, get_home_pose(self.cell.station, side)[:3, 3])

    def _compute_downward_pose(self, side: Side, position_m: np.ndarray) -> np.ndarray:
        """Return the pose at `position_m` of the tool on `side`, pointing down at its current yaw.

        Rotating a garment accumulates wrist rotation, so the shortest rotation to a fixed yaw may exceed the joint
        limit.
        """
        tool_pose = self.cell.get_tool_pose(side)
        alignment = Rotation.align_vectors([(0, 0, -1)], [tool_pose[:3, 2]])[0].as_matrix()
        return make_pose(position_m, alignment @ tool_pose[:3, :3])

    def _start_home_joint_motion(self, side: Side) -> None:
        self.cell.start_joint_motion(
            side, solve_standard_ik(self.cell.station, side, get_home_pose(self.cell.station, side))
        )
