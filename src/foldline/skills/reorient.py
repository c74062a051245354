"""Reorient a flat garment, so that the fold direction is near the y axis and both arms can execute the fold."""

from dataclasses import dataclass

import numpy as np

from foldline.cell.station_config import Station
from foldline.core.geometry.primitives import compute_planar_cross_product
from foldline.core.geometry.transforms import normalise_vectors
from foldline.core.gripper import SIDES
from foldline.perception.table_view import GarmentOnTable
from foldline.skills.lay_down import lift_and_lay_down
from foldline.skills.manipulator import GraspCallback, Manipulator
from foldline.skills.pick_and_place import (
    ArmPositions,
    are_picks_reachable,
    inset_point_m,
    pick_fabric,
    wrap_axis_angle,
)
from foldline.skills.tension import TensionThresholds


@dataclass(frozen=True)
class ReorientTuning:
    """These settings define the conditions under which an edge is used to reorient a garment."""

    # The largest angle to the line between the arms at which both can lay an edge down.
    max_edge_angle_rad: float = 0.9
    # The smallest reduction of the heading error that justifies lifting the garment.
    min_improvement_rad: float = 0.2
    # A shorter edge has no room for two grippers.
    min_span_m: float = 0.2
    # A longer edge is grasped this far apart, around its midpoint.
    max_span_m: float = 0.7


_TUNING = ReorientTuning()


@dataclass(frozen=True)
class _EdgePlan:
    picks_m: ArmPositions
    initial_angle_rad: float
    final_angle_rad: float
    residual_rad: float
    # Laying an edge down on the side on which it lay keeps the same face up.
    away_from_camera: bool


def reorient_garment(
    manipulator: Manipulator,
    garment: GarmentOnTable,
    corners_m: np.ndarray,
    fold_direction: np.ndarray,
    thresholds: TensionThresholds,
    on_grasp: GraspCallback,
) -> float | None:
    """Lift `garment` by an edge with `manipulator`, and lay it down with `fold_direction` closer to the y axis.

    The edge is chosen from the polygon `corners_m` and tensioned up to `thresholds`. `on_grasp` is called after each
    grasp. Return the rotation in radians, which is 0 after a missed grasp, or None if no reachable edge reduces the
    heading error enough.
    """
    rotation_rad = wrap_axis_angle(np.pi / 2 - np.arctan2(fold_direction[1], fold_direction[0]))
    edges_m = np.stack([corners_m, np.roll(corners_m, -1, axis=0)], 1)
    plans = [_plan_edge_lift(manipulator.cell.station, garment, ends_m, rotation_rad) for ends_m in edges_m]
    best = min(filter(None, plans), key=lambda plan: (round(plan.residual_rad, 1), plan.away_from_camera), default=None)
    if best is None:
        return None
    if not pick_fabric(manipulator, garment, best.picks_m, on_grasp):
        return 0.0
    final_angle_rad = lift_and_lay_down(
        manipulator, thresholds, heading_rad=best.final_angle_rad, away_from_camera=best.away_from_camera
    )
    return float(final_angle_rad - best.initial_angle_rad)


def _plan_edge_lift(
    station: Station, garment: GarmentOnTable, ends_m: np.ndarray, rotation_rad: float
) -> _EdgePlan | None:
    """Return the picks and edge angles that rotate `garment` by up to `rotation_rad`, using the edge `ends_m`.

    Return None if the edge is too short, is outside the reach of `station`, or reduces the heading error too little.
    """
    ends_m = ends_m[ends_m[:, 0].argsort()]
    edge_m = ends_m[1] - ends_m[0]
    length_m = float(np.linalg.norm(edge_m))
    if length_m < _TUNING.min_span_m:
        return None
    ends_m = ends_m + np.outer((0.5, -0.5), normalise_vectors(edge_m) * max(length_m - _TUNING.max_span_m, 0))
    picks_m = {side: inset_point_m(garment.fabric_m, end_m) for side, end_m in zip(SIDES, ends_m, strict=True)}
    initial_angle_rad = np.arctan2(edge_m[1], edge_m[0])
    target_angle_rad = initial_angle_rad + rotation_rad
    final_angle_rad = float(np.clip(target_angle_rad, -_TUNING.max_edge_angle_rad, _TUNING.max_edge_angle_rad))
    residual_rad = abs(target_angle_rad - final_angle_rad)
    is_improvement = residual_rad < abs(rotation_rad) - _TUNING.min_improvement_rad
    if not (are_picks_reachable(station, picks_m) and is_improvement):
        return None
    is_near_edge = compute_planar_cross_product(edge_m, garment.centre_m - ends_m[0]) > 0
    return _EdgePlan(picks_m, initial_angle_rad, final_angle_rad, residual_rad, away_from_camera=not is_near_edge)
