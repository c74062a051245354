"""Pick fabric from the table and place it elsewhere, with one arm or two."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
from scipy.spatial import KDTree

from foldline.cell.reachability import can_pick
from foldline.cell.station_config import Station, get_outward_sign
from foldline.cell.tool_poses import compute_pick_poses, get_home_pose, make_tool_pose
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.primitives import compute_planar_cross_product
from foldline.core.geometry.transforms import make_rotation, normalise_vectors, translate_pose
from foldline.core.gripper import SIDES, GraspClass, Side
from foldline.perception.table_view import GarmentOnTable
from foldline.skills.descent import descend_to_table
from foldline.skills.fold_trajectory import FOLD_TRAJECTORIES, FoldTrajectory
from foldline.skills.manipulator import GraspCallback, Manipulator

# An (x, y) position on the table for each arm.
ArmPositions = Mapping[Side, np.ndarray]


@dataclass(frozen=True)
class PickAndPlaceTuning:
    """These settings define the offsets, costs and speeds of pick-and-place actions."""

    # The distance inside the outline at which the pads are fully on the fabric. Each retry moves in by as much.
    inset_m: float = 0.012
    # The radius of the fabric whose centroid defines the inward direction.
    inset_radius_m: float = 0.04
    # The distances towards the place that are tried for a pick that is out of reach.
    pick_shifts_m: tuple[float, ...] = (0, 0.015, 0.03, 0.05, 0.07, 0.1, 0.14)
    # A point counts as reachable if the arm also reaches this much further.
    reach_margin_m: float = 0.008
    # The default number of grasps that each gripper attempts.
    max_attempts: int = 3
    # The rise of a gripper between attempts.
    retry_rise_m: float = 0.05
    # The rise of a gripper while it releases.
    release_rise_m: float = 0.12
    # The tool speed while carrying.
    speed_m_s: float = 0.25
    # A held corner keeps pointing back and curls its edge over, unless the gripper yaws outwards by this angle.
    outward_yaw_rad: float = 1.5
    # The cost of executing a two-arm action with one arm.
    single_arm_cost: float = 1.5
    # The cost of shifting a pick into reach.
    pick_shift_cost_per_m: float = 3
    # Breaks ties in favour of the arm on the action's side.
    own_side_bonus_per_m: float = 0.001
    # Fabric up to this width follows one dragging gripper, and wider fabric only wrinkles.
    max_drag_width_m: float = 0.46
    # The additional cost of dragging wider fabric with one arm.
    wide_drag_cost_per_m: float = 6


_TUNING = PickAndPlaceTuning()


def compute_inset_m(fabric_m: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """Return the (x, y) offset that moves `point_m` just inside the outline of `fabric_m` (N x 2).

    At the resulting position, the gripper's pads are on the fabric.
    """
    nearest_m = fabric_m[KDTree(fabric_m).query(point_m)[1]]
    is_neighbour = np.linalg.norm(fabric_m - nearest_m, axis=1) < _TUNING.inset_radius_m
    inward_m = fabric_m[is_neighbour].mean(0) - nearest_m
    return nearest_m - point_m + normalise_vectors(inward_m) * min(np.linalg.norm(inward_m), _TUNING.inset_m)


def inset_point_m(fabric_m: np.ndarray, point_m: np.ndarray) -> np.ndarray:
    """Return `point_m` (x, y) moved just inside the outline of `fabric_m` (N x 2)."""
    return point_m + compute_inset_m(fabric_m, point_m)


def find_reachable_pick_m(station: Station, side: Side, pick_m: np.ndarray, place_m: np.ndarray) -> np.ndarray | None:
    """Return the first position from `pick_m` towards `place_m` that the arm `side` of `station` can grasp.

    Return None if none of the candidate positions, up to 14 cm from `pick_m`, is reachable.
    """
    points_m = pick_m + np.outer(_TUNING.pick_shifts_m, normalise_vectors(place_m - pick_m))
    return next((point_m for point_m in points_m if is_pick_reachable(station, side, point_m)), None)


def is_pick_reachable(station: Station, side: Side, point_m: np.ndarray) -> bool:
    """Return whether the arm `side` of `station` can grasp the table position `point_m` (x, y) from above."""
    # The reachability grid has one value per cell, so the IK is also solved, slightly further from the base.
    arm = station.arms[side]
    further_m = point_m + _TUNING.reach_margin_m * normalise_vectors(point_m - arm.world_from_base[:2, 3])
    _, grasp_pose = compute_pick_poses(station, side, np.append(further_m, 0))
    return arm.solve_ik(grasp_pose) is not None and bool(can_pick(station, side, np.array([(*point_m, 0)]))[0])


def are_picks_reachable(station: Station, picks_m: ArmPositions) -> bool:
    """Return whether each arm of `station` in `picks_m` can grasp its (x, y) position from above."""
    return all(is_pick_reachable(station, side, pick_m) for side, pick_m in picks_m.items())


def assign_arms(station: Station, action_m: np.ndarray) -> tuple[float, dict[Side, np.ndarray]]:
    """Assign the picks and places in `action_m` (2 x grippers x 2) to the arms of `station`.

    Return the lowest cost, and each assigned arm's pick and place (2 x 2). One arm executes the mean of a two-gripper
    action if that costs less. The cost is infinite if no assignment is reachable.
    """
    gripper_count = action_m.shape[1]
    assignments: list[dict[Side, np.ndarray]] = [{side: action_m.mean(1)} for side in SIDES]
    if gripper_count == 2:
        assignments += [dict(zip(SIDES, moves_m, strict=True)) for moves_m in permutations(action_m.swapaxes(0, 1))]

    def compute_cost(assignment: dict[Side, np.ndarray]) -> float:
        arm_costs = (
            _compute_move_cost(station, side, *move_m)
            - _TUNING.own_side_bonus_per_m * get_outward_sign(side) * move_m[:, 0].sum()
            for side, move_m in assignment.items()
        )
        return float(sum(arm_costs) + _TUNING.single_arm_cost * (gripper_count - len(assignment)))

    return min(((compute_cost(assignment), assignment) for assignment in assignments), key=lambda pair: pair[0])


def pick_fabric(
    manipulator: Manipulator,
    garment: GarmentOnTable,
    picks_m: ArmPositions,
    on_grasp: GraspCallback,
    places_m: ArmPositions | None = None,
    max_attempts: int = _TUNING.max_attempts,
) -> bool:
    """Grasp `garment` at `picks_m` with `manipulator`, and return whether all grippers hold fabric.

    `on_grasp` is called after each grasp. A gripper that misses retries nearer to the garment's centre. If it misses
    `max_attempts` times, all grippers in `picks_m` release and retreat. With the place positions `places_m`, the jaws
    close across the direction of travel, so that the ridge that they gather does not resist the crease.
    """
    cell = manipulator.cell
    pending_sides = list(picks_m)
    for miss_count in range(max_attempts):
        points_m = {}
        rotations = {}
        for side in pending_sides:
            target_m = picks_m[side] + miss_count * _TUNING.inset_m * normalise_vectors(
                garment.centre_m - picks_m[side]
            )
            height_m = garment.measure_height_m(target_m) if miss_count == 0 else 0
            points_m[side] = np.append(target_m, height_m)
            rotations[side] = np.eye(3) if places_m is None else _make_yaw_rotation(places_m[side] - picks_m[side])
        results = manipulator.grasp_from_table(points_m, rotations, on_grasp)
        pending_sides = [side for side, result in results.items() if result.grasp == GraspClass.TOO_LITTLE]
        if not pending_sides:
            return True
        cell.move_tools(
            {side: [translate_pose(cell.get_tool_pose(side), (0, 0, _TUNING.retry_rise_m))] for side in pending_sides}
        )
    release_and_retreat(manipulator, list(picks_m))
    return False


def carry_fabric(
    manipulator: Manipulator,
    places_m: ArmPositions,
    fabric_m: np.ndarray,
    yaw_outwards: bool = False,
    single_arm_yaw_rad: float = 0.0,
) -> np.ndarray:
    """Carry the fabric that `manipulator` holds to `places_m`, along the safe trajectories with the lowest cost.

    Two grippers rotate outwards if `yaw_outwards` is set. A single gripper rotates by `single_arm_yaw_rad`, and its
    drag costs more if the garment's points `fabric_m` (N x 2) are too wide to follow it. Return the (x, y) displacement
    in metres by which the garment was dragged. Raise UnsafeMotionError if no trajectory is safe.
    """
    cell = manipulator.cell
    start_poses = {side: cell.get_tool_pose(side) for side in places_m}
    drag_direction = normalise_vectors(sum(start_poses[side][:2, 3] - place_m for side, place_m in places_m.items()))
    drag_cost_per_m = 0.0
    if len(places_m) == 2:
        yaw_rad = _TUNING.outward_yaw_rad if yaw_outwards else 0.0
        yaws_rad = _compute_outward_yaws_rad(start_poses, drag_direction, yaw_rad)
    else:
        yaws_rad = dict.fromkeys(places_m, single_arm_yaw_rad)
        if np.ptp(fabric_m @ (drag_direction[1], -drag_direction[0])) > _TUNING.max_drag_width_m:
            drag_cost_per_m = _TUNING.wide_drag_cost_per_m
    yaw_fractions = (1, 0) if any(yaws_rad.values()) else (0,)

    last_error = UnsafeMotionError()
    for trajectories in _rank_trajectory_combinations(cell.station, start_poses, places_m, drag_cost_per_m):
        for yaw_fraction in yaw_fractions:
            paths = {
                side: trajectory.compute_path(side, start_poses[side], places_m[side], yaw_fraction * yaws_rad[side])
                for side, trajectory in zip(places_m, trajectories, strict=True)
            }
            try:
                descend_to_table(cell, paths, _TUNING.speed_m_s)
            except UnsafeMotionError as error:
                last_error = error
            else:
                return trajectories[0].drag_m * drag_direction
    raise UnsafeMotionError(f"No arm can carry the fabric to its place. {last_error}")


def release_and_retreat(manipulator: Manipulator, sides: Sequence[Side]) -> None:
    """Open the grippers `sides` of `manipulator`, and move those arms home.

    The grippers rise while they open, so that the jaws do not catch the fabric.
    """
    cell = manipulator.cell
    for side in sides:
        cell.start_opening(side)
    with suppress(UnsafeMotionError):
        cell.start_motion(
            {side: [translate_pose(cell.get_tool_pose(side), (0, 0, _TUNING.release_rise_m))] for side in sides}
        )
    cell.wait_for_motion()
    try:
        cell.move_tools({side: [get_home_pose(cell.station, side)] for side in sides})
    except UnsafeMotionError:
        manipulator.drop_garment()


def wrap_axis_angle(angle_rad: float) -> float:
    """Return the angle in [-pi/2, pi/2) radians that describes the same undirected axis as `angle_rad`."""
    return (angle_rad + np.pi / 2) % np.pi - np.pi / 2


def _compute_outward_yaws_rad(
    start_poses: Mapping[Side, np.ndarray], drag_direction: np.ndarray, yaw_rad: float
) -> dict[Side, float]:
    centre_m = np.mean([start_pose[:2, 3] for start_pose in start_poses.values()], axis=0)
    return {
        side: yaw_rad * float(np.sign(compute_planar_cross_product(drag_direction, start_pose[:2, 3] - centre_m)))
        for side, start_pose in start_poses.items()
    }


def _rank_trajectory_combinations(
    station: Station, start_poses: Mapping[Side, np.ndarray], places_m: ArmPositions, drag_cost_per_m: float
) -> list[tuple[FoldTrajectory, ...]]:
    """Return the compatible combinations of one trajectory per arm from `start_poses` to `places_m`, by rising cost.

    Only releases that the arms of `station` reach are included. Each drag adds `drag_cost_per_m` times its length to
    the cost.
    """

    def compute_cost(trajectories: Sequence[FoldTrajectory]) -> float:
        return sum(trajectory.cost + drag_cost_per_m * trajectory.drag_m for trajectory in trajectories)

    options = [_find_reachable_trajectories(station, side, start_poses[side], places_m[side]) for side in places_m]
    return sorted(filter(_are_trajectories_compatible, product(*options)), key=compute_cost)


def _are_trajectories_compatible(trajectories: Sequence[FoldTrajectory]) -> bool:
    # An edge that two leaning tools lay down rolls up.
    if len(trajectories) > 1 and any(trajectory.lean_rad for trajectory in trajectories):
        return False
    return len({(trajectory.drag_m, trajectory.shortfall_m) for trajectory in trajectories}) == 1


def _compute_move_cost(station: Station, side: Side, pick_m: np.ndarray, place_m: np.ndarray) -> float:
    start_m = find_reachable_pick_m(station, side, pick_m, place_m)
    if start_m is None:
        return np.inf
    trajectories = _find_reachable_trajectories(station, side, make_tool_pose(side, (*start_m, 0)), place_m)
    trajectory_cost = next((trajectory.cost for trajectory in trajectories), np.inf)
    return trajectory_cost + _TUNING.pick_shift_cost_per_m * float(np.linalg.norm(start_m - pick_m))


def _find_reachable_trajectories(
    station: Station, side: Side, start_pose: np.ndarray, place_m: np.ndarray
) -> Iterator[FoldTrajectory]:
    for trajectory in FOLD_TRAJECTORIES:
        release_pose = trajectory.compute_path(side, start_pose, place_m)[-1]
        if station.arms[side].solve_ik(release_pose) is not None:
            yield trajectory


def _make_yaw_rotation(direction: np.ndarray) -> np.ndarray:
    """Return the smallest rotation about the vertical that makes the x axis parallel to `direction`."""
    return make_rotation("z", wrap_axis_angle(np.arctan2(direction[1], direction[0])))
