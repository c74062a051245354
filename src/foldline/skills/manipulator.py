"""Implement the primitives of all skills: observing, picking up, rotating, grasping from the side and handing over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from foldline.cell.cell import Cell
from foldline.cell.reachability import can_pick
from foldline.cell.station_config import get_other_side, get_outward_sign
from foldline.cell.tool_poses import (
    compute_pick_poses,
    compute_side_grasp_poses,
    get_hang_pose,
    get_home_pose,
    get_nearest_side,
    make_tool_pose,
)
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors, translate_pose
from foldline.core.gripper import SIDES, GraspClass, Side
from foldline.perception.depth_segmentation import GarmentObservation, segment_garment_by_depth
from foldline.skills.basic_manipulator import BasicManipulator
from foldline.skills.descent import descend_until_contact
from foldline.touch.classifier import TouchClassifier
from foldline.touch.processing import (
    TactileSequence,
)


@dataclass(frozen=True)
class ManipulatorTuning:
    """These settings define the distances, speeds and durations of the manipulation primitives."""

    # One rotation step of a hanging garment.
    rotation_step_rad: float = np.pi / 6
    # The largest wrist angle that a rotation may reach.
    max_wrist_rad: float = 1.7 * np.pi
    # The largest angle between waypoints, which is below pi so that the direction is unambiguous.
    max_waypoint_rotation_rad: float = 2
    # The additional wait after the wrist has turned the long way round.
    unwinding_settle_s: float = 1.0
    # The wait for a garment to stop swinging after it is lifted.
    hang_settle_s: float = 1.0
    # The rise of the grasping arm at the start of a handover.
    handover_rise_m: float = 0.05

    # The tool speed near the fabric in a side grasp.
    approach_speed_m_s: float = 0.25
    # The speed of a tool that moves while its jaws close.
    closing_speed_m_s: float = 0.07
    # The gap between the garment's outline and the pregrasp pose.
    pregrasp_clearance_m: float = 0.06
    # The quantile of the points that defines the outline, which excludes outliers.
    outline_quantile: float = 0.995
    # A sleeve may trail far over the table, below this height and thus below the arm's path.
    trailing_height_m: float = 0.06
    # A smaller lateral offset from the target needs no waypoint of its own.
    min_lateral_correction_m: float = 1e-3

    # A gripper holds the garment if the camera detects this many points within `held_radius_m` of it.
    min_held_point_count: int = 30
    # The radius around the tool in which those points are counted.
    held_radius_m: float = 0.12
    # The outward displacement that tests a side grasp without touch.
    test_swing_m: float = 0.2
    # The fraction of the span that remains after that displacement, so that the fabric stays slack.
    test_span_fraction: float = 0.95
    # The radius around the tool in which fabric must then be detected.
    test_radius_m: float = 0.08

    # A random pick is among the points above this percentile of height, so that a retry picks another point.
    high_point_percentile: int = 90
    # The number of picks after which crumpling fails.
    max_crumple_attempts: int = 3
    # The largest horizontal distance from the table's centre at which a crumpled garment is dropped.
    max_drop_offset_m: float = 0.08
    # The range of heights from which it is dropped.
    drop_height_range_m: tuple[float, float] = (0.45, 0.6)


_TUNING = ManipulatorTuning()
ROTATION_STEP_RAD = _TUNING.rotation_step_rad
APPROACH_SPEED_M_S = _TUNING.approach_speed_m_s


@dataclass(frozen=True)
class GraspResult:
    """This class holds the tactile data of one grasp, and its classification."""

    # None without a tactile sensor.
    tactile_sequence: TactileSequence | None
    # None without a tactile sensor or a classifier.
    grasp: GraspClass | None


# Called with the arm and its result after each grasp.
GraspCallback = Callable[[Side, GraspResult], None]


class Manipulator(BasicManipulator):
    """This class executes the primitives that use the camera and the optional touch classifier."""

    def __init__(self, cell: Cell, touch: TouchClassifier | None) -> None:
        super().__init__(cell)
        self._touch_classifier = touch
        self._rotation_sign = 1
        self._retreat_poses: dict[Side, np.ndarray] = {}

    def observe_garment(self, colour: bool) -> GarmentObservation:
        """Capture a depth frame, with a colour image if `colour` is set, and return the segmented garment."""
        return segment_garment_by_depth(self.cell.camera.capture(colour), self.cell.station, self.cell.get_joints_rad())

    def is_holding(self, side: Side, observation: GarmentObservation, radius_m: float = _TUNING.held_radius_m) -> bool:
        """Return whether `observation` shows fabric within `radius_m` of the gripper of `side`."""
        distances_m = np.linalg.norm(observation.points_m - self.cell.get_tool_pose(side)[:3, 3], axis=1)
        return (distances_m < radius_m).sum() >= _TUNING.min_held_point_count

    def verify_grasp_visually(self, side: Side) -> bool:
        """Swing the gripper `side` outwards about the other one, and return whether the camera detects fabric at it."""
        self.swing_outwards(side, _TUNING.test_swing_m)
        return self.is_holding(side, self.observe_garment(colour=False), _TUNING.test_radius_m)

    def swing_outwards(self, side: Side, distance_m: float) -> None:
        """Swing the gripper `side` outwards about the other one by about `distance_m`, and keep the fabric slack."""
        tool_pose = self.cell.get_tool_pose(side)
        pivot_m = self.cell.get_tool_pose(get_other_side(side))[:3, 3]
        offset_m = tool_pose[:3, 3] - pivot_m
        direction = normalise_vectors(np.add(offset_m, (get_outward_sign(side) * distance_m, 0, 0)))
        goal_m = pivot_m + _TUNING.test_span_fraction * np.linalg.norm(offset_m) * direction
        self.cell.move_tools({side: [make_pose(goal_m, tool_pose[:3, :3])]}, APPROACH_SPEED_M_S)

    def compute_pickable_mask(self, points_m: np.ndarray) -> np.ndarray:
        """Return a boolean mask of the `points_m` (N x 3) that the nearer arm can grasp from above."""
        left_mask, right_mask = (
            can_pick(self.cell.station, side, points_m) & (points_m[:, 0] * get_outward_sign(side) >= 0)
            for side in SIDES
        )
        return left_mask | right_mask

    def grasp_from_table(
        self,
        points_m: Mapping[Side, np.ndarray],
        rotations: Mapping[Side, np.ndarray] | None = None,
        on_grasp: GraspCallback | None = None,
        closing_offsets_m: Mapping[Side, np.ndarray] | None = None,
    ) -> dict[Side, GraspResult]:
        """Lower each arm onto its point in `points_m`, close its gripper, and return each arm's grasp result.

        `rotations` are applied to the default tool orientations. `on_grasp` is called with each result, and then the
        grippers whose grasp is classified as too little fabric reopen. The tools move by `closing_offsets_m` while
        their jaws close.
        """
        paths = {side: list(compute_pick_poses(self.cell.station, side, point_m)) for side, point_m in points_m.items()}
        for side, rotation in (rotations or {}).items():
            paths[side] = [make_pose(waypoint[:3, 3], rotation @ waypoint[:3, :3]) for waypoint in paths[side]]
        descend_until_contact(self.cell, paths)
        if closing_offsets_m:
            goals = {
                side: [translate_pose(self.cell.get_tool_pose(side), offset_m)]
                for side, offset_m in closing_offsets_m.items()
            }
            self.cell.start_motion(goals, _TUNING.closing_speed_m_s)
        results = self._close_and_classify(*paths)
        if on_grasp is not None:
            for side, result in results.items():
                on_grasp(side, result)
        missed_sides = [side for side, result in results.items() if result.grasp == GraspClass.TOO_LITTLE]
        if missed_sides:
            self.open_grippers(*missed_sides)
        return results

    def pick_up_garment(self, point_m: np.ndarray) -> tuple[Side, GraspResult]:
        """Grasp `point_m` with the nearer arm and lift the garment. Return that arm and its grasp result.

        If the grasp is classified as too little fabric, the arm moves home instead.
        """
        side = get_nearest_side(point_m)
        result = self.grasp_from_table({side: point_m})[side]
        pregrasp_pose, _ = compute_pick_poses(self.cell.station, side, point_m)
        if result.grasp == GraspClass.TOO_LITTLE:
            self.cell.move_tools({side: [pregrasp_pose, get_home_pose(self.cell.station, side)]})
        else:
            self._move_to_hang_pose(side, pregrasp_pose)
        return side, result

    def lift_garment(self, observation: GarmentObservation, rng: np.random.Generator) -> Side | None:
        """Lift the garment in `observation` by one of its highest reachable points, which `rng` samples.

        Return the holding arm, or None if no point is reachable or the grasp missed.
        """
        points_m = observation.points_m[self.compute_pickable_mask(observation.points_m)]
        if not len(points_m):
            return None
        side, result = self.pick_up_garment(sample_high_point_m(points_m, rng))
        return None if result.grasp == GraspClass.TOO_LITTLE else side

    def crumple_garment(self, rng: np.random.Generator) -> bool:
        """Lift the garment and drop it on the table, with the pick point and the drop position sampled from `rng`.

        Return whether any of up to three attempts lifted the garment.
        """
        for _ in range(_TUNING.max_crumple_attempts):
            observation = self.observe_garment(colour=False)
            side = self.lift_garment(observation, rng) if len(observation.points_m) else None
            if side is None:
                continue
            was_held = self.is_holding(side, self.observe_garment(colour=False))
            drop_offset_m = rng.uniform(-_TUNING.max_drop_offset_m, _TUNING.max_drop_offset_m, 2)
            drop_height_m = rng.uniform(*_TUNING.drop_height_range_m)
            self.cell.move_tools({side: [make_tool_pose(side, (*drop_offset_m, drop_height_m))]})
            self.drop_garment()
            if was_held:
                return True
        return False

    def rotate_garment(self, holding_arm: Side, settle_s: float, step_count: int | None = None) -> None:
        """Rotate the garment that hangs from `holding_arm` by the signed `step_count`, in steps of 30 degrees.

        With None, rotate by one step in the current direction, which reverses at the wrist's limit. Then wait
        `settle_s`. If the other arm has just attempted a side grasp, it opens and retreats.
        """
        wrist_rad = self.cell.get_tool_roll_rad(holding_arm)
        if step_count is None:
            if abs(wrist_rad + self._rotation_sign * ROTATION_STEP_RAD) > _TUNING.max_wrist_rad:
                self._rotation_sign *= -1
            step_count = self._rotation_sign
        angle_rad = step_count * ROTATION_STEP_RAD
        if abs(wrist_rad + angle_rad) > _TUNING.max_wrist_rad:
            self._rotate_tool(holding_arm, angle_rad - 2 * np.pi * np.sign(angle_rad))
            self.cell.clock.sleep(_TUNING.unwinding_settle_s)
        else:
            # Stopping after each step halves the twisting oscillation that one fast rotation leaves.
            for _ in range(abs(step_count)):
                self._rotate_tool(holding_arm, np.sign(step_count) * ROTATION_STEP_RAD)
        self.cell.clock.sleep(settle_s)

    def _rotate_tool(self, holding_arm: Side, angle_rad: float) -> None:
        """Rotate the tool of `holding_arm` by `angle_rad` about its axis, while the other arm retreats if it must."""
        waypoint_count = int(abs(angle_rad) / _TUNING.max_waypoint_rotation_rad) + 1
        fractions = np.linspace(0, 1, waypoint_count + 1)[1:]
        rotations = [make_pose(rotation=make_rotation("z", fraction * angle_rad)) for fraction in fractions]
        waypoints = {holding_arm: [self.cell.get_tool_pose(holding_arm) @ rotation for rotation in rotations]}
        free_arm = get_other_side(holding_arm)
        retreat_pose = self._retreat_poses.pop(free_arm, None)
        if retreat_pose is None:
            self.cell.move_tools(waypoints)
        else:
            self.open_grippers(free_arm)
            try:
                self.cell.move_tools(waypoints | {free_arm: waypoint_count * [retreat_pose]})
            except UnsafeMotionError:
                # After a grasp near the holding gripper, that gripper has no clearance to rotate until the retreat.
                self.cell.move_tools({free_arm: [retreat_pose]})
                self.cell.move_tools(waypoints)

    def move_to_pregrasp(self, side: Side, point_m: np.ndarray, observation: GarmentObservation) -> None:
        """Move the arm `side` to the pregrasp pose for a side grasp at `point_m`.

        The pose is outside the garment's outline in `observation`, so that the jaws do not sweep through the fabric.
        """
        nominal_pose = compute_side_grasp_poses(side, point_m)[0]
        is_hanging = observation.points_m[:, 2] >= min(point_m[2], _TUNING.trailing_height_m)
        outline_m = np.quantile(get_outward_sign(side) * observation.points_m[is_hanging, 0], _TUNING.outline_quantile)
        offset_m = max(outline_m + _TUNING.pregrasp_clearance_m - get_outward_sign(side) * nominal_pose[0, 3], 0)
        pregrasp_pose = translate_pose(nominal_pose, (get_outward_sign(side) * offset_m, 0, 0))
        self.cell.move_tools({side: [pregrasp_pose]})
        self._retreat_poses = {side: pregrasp_pose}

    def approach_and_grasp(self, side: Side, point_m: np.ndarray) -> GraspResult:
        """Move the arm `side` from its pregrasp pose to `point_m`, close its gripper, and return the grasp result.

        If the target has shifted since the pregrasp motion, the arm corrects its lateral offset first.
        """
        grasp_pose = compute_side_grasp_poses(side, point_m)[1]
        tool_pose = self.cell.get_tool_pose(side)
        lateral_offset_m = (grasp_pose - tool_pose)[:3, 3] * (0, 1, 1)
        path = [grasp_pose]
        if np.abs(lateral_offset_m).max() > _TUNING.min_lateral_correction_m:
            path.insert(0, translate_pose(tool_pose, lateral_offset_m))
        self.cell.move_tools({side: path}, APPROACH_SPEED_M_S)
        return self._close_and_classify(side)[side]

    def transfer_garment(self, grasping_arm: Side) -> None:
        """Release the other arm's grasp, and hang the garment from `grasping_arm` alone."""
        releasing_arm = get_other_side(grasping_arm)
        via_pose = translate_pose(self.cell.get_tool_pose(grasping_arm), (0, 0, _TUNING.handover_rise_m))
        self.open_grippers(releasing_arm)
        try:
            self._move_to_hang_pose(grasping_arm, via_pose, releasing_arm)
        except UnsafeMotionError:
            self.move_home(releasing_arm)
            self._move_to_hang_pose(grasping_arm, via_pose)

    def _close_and_classify(self, *sides: Side) -> dict[Side, GraspResult]:
        sequences = self.close_grippers(*sides)
        if not sequences:
            return {side: GraspResult(None, None) for side in sides}
        return {
            side: GraspResult(sequence, self._classify_grasp(side, sequence))
            for side, sequence in zip(sides, sequences, strict=True)
        }

    def _classify_grasp(self, side: Side, sequence: TactileSequence) -> GraspClass | None:
        if self._touch_classifier is None:
            return None
        return GraspClass(self._touch_classifier.classify_grasps(side, sequence.compute_depth_mm()[None])[0])

    def _move_to_hang_pose(self, side: Side, via_pose: np.ndarray, releasing_arm: Side | None = None) -> None:
        """Move the arm `side` through `via_pose` to its hang pose, while `releasing_arm`, if given, moves home."""
        self._retreat_poses = {}
        hang_pose = self._compute_downward_pose(side, get_hang_pose(self.cell.station, side)[:3, 3])
        waypoints = {side: [via_pose, hang_pose]}
        if releasing_arm:
            goal_pose = self._compute_home_approach_pose(releasing_arm)
            midpoint_m = (self.cell.get_tool_pose(releasing_arm)[:3, 3] + goal_pose[:3, 3]) / 2
            waypoints[releasing_arm] = [make_pose(midpoint_m, goal_pose[:3, :3]), goal_pose]
        self.cell.move_tools(waypoints)
        # Rotating towards the far end of the wrist's range leaves room for a whole revolution.
        self._rotation_sign = -1 if self.cell.get_tool_roll_rad(side) > 0 else 1
        if releasing_arm:
            self._start_home_joint_motion(releasing_arm)
        self.cell.clock.sleep(_TUNING.hang_settle_s)
        self.cell.wait_for_motion()


def sample_high_point_m(points_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a point that `rng` samples uniformly from the highest 10% of `points_m` (N x 3)."""
    indices = points_m[:, 2].argsort()
    return points_m[rng.choice(indices[len(indices) * _TUNING.high_point_percentile // 100 :])]
