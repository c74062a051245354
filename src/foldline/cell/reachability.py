"""Test which points an arm can grasp without violating a safety limit, and cache the results."""

from functools import cache

import numpy as np

from foldline.cell.safety import compute_safe_mask
from foldline.cell.station_config import Station, get_other_side
from foldline.cell.tool_poses import (
    compute_pick_poses,
    compute_side_grasp_poses,
    get_hang_pose,
    get_home_pose,
    solve_standard_ik,
)
from foldline.core.gripper import Side

_VOXEL_SIZE_M = 0.04


def can_side_grasp(station: Station, side: Side, points_m: np.ndarray) -> np.ndarray:
    """Return a mask of the n x 3 `points_m` that the arm on `side` of `station` can grasp horizontally.

    The other arm is assumed to be at its hang pose.
    """
    return _compute_reachability(station, side, points_m, from_above=False)


def can_pick(station: Station, side: Side, points_m: np.ndarray) -> np.ndarray:
    """Return a mask of the n x 3 `points_m` that the arm on `side` of `station` can pick from above.

    The other arm is assumed to be at its home pose.
    """
    return _compute_reachability(station, side, points_m, from_above=True)


def _compute_reachability(station: Station, side: Side, points_m: np.ndarray, from_above: bool) -> np.ndarray:
    """Return a mask of the `points_m` whose voxel the arm on `side` of `station` can reach.

    `from_above` selects a pick instead of a side grasp. Each voxel is evaluated once and cached.
    """
    indices = np.round(points_m / _VOXEL_SIZE_M).astype(int)
    unique_indices, inverse = np.unique(indices, axis=0, return_inverse=True)
    voxels = list(map(tuple, unique_indices.tolist()))
    is_reachable = _get_reachability_cache(station, side, from_above)

    solutions_by_voxel = {}
    for voxel in set(voxels) - is_reachable.keys():
        point_m = np.multiply(voxel, _VOXEL_SIZE_M)
        tool_poses = (
            compute_pick_poses(station, side, point_m) if from_above else compute_side_grasp_poses(side, point_m)
        )
        solutions_rad = [station.arms[side].solve_ik(tool_pose) for tool_pose in tool_poses]
        if any(solution_rad is None for solution_rad in solutions_rad):
            is_reachable[voxel] = False
        else:
            solutions_by_voxel[voxel] = solutions_rad
    if solutions_by_voxel:
        idle_side = get_other_side(side)
        idle_pose = get_home_pose(station, idle_side) if from_above else get_hang_pose(station, idle_side)
        idle_rad = solve_standard_ik(station, idle_side, idle_pose)
        grasping_rad = np.array([*solutions_by_voxel.values()]).reshape(-1, 6)
        is_safe = compute_safe_mask(station, {side: grasping_rad, idle_side: idle_rad[None]})
        is_reachable.update(zip(solutions_by_voxel, is_safe.reshape(-1, 2).all(1).tolist(), strict=True))
    return np.array([is_reachable[voxel] for voxel in voxels], bool)[inverse]


@cache
def _get_reachability_cache(station: Station, side: Side, from_above: bool) -> dict[tuple[int, ...], bool]:
    return {}
