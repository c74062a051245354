"""Lay a garment that hangs from both grippers flat on the table."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from foldline.cell.tool_poses import get_fold_pose
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import make_pose, make_rotation
from foldline.core.gripper import SIDES, Side
from foldline.skills.descent import descend_to_table
from foldline.skills.fold_from_air import make_parallel_paths, measure_hanging_length_m
from foldline.skills.manipulator import Manipulator
from foldline.skills.pick_and_place import release_and_retreat
from foldline.skills.tension import TensionThresholds, tension_garment


@dataclass(frozen=True)
class LayDownTuning:
    """These settings define the path that lays a garment down. Length fractions are relative to its hanging length."""

    # A longer garment is laid down as if it had this length.
    max_length_m: float = 0.8
    # The y of the first waypoint, as a fraction of the length.
    start_y_fraction: float = 0.55
    # The gap between the garment's lower end and the table at the first waypoint.
    start_clearance_m: float = 0.02
    # The y of the second waypoint, as a fraction of the length.
    via_y_fraction: float = -0.4
    # The height of the second waypoint, as a fraction of the length.
    via_height_fraction: float = 0.15
    # The y of the release, as a fraction of the length, which centres the garment on the table.
    release_y_fraction: float = -0.5
    # The height of the release.
    release_height_m: float = 0.04
    # The tool speed for a garment that is already hanging.
    speed_m_s: float = 0.35
    # The tool speed for a garment that was lifted from the table by an edge.
    lifted_speed_m_s: float = 0.3
    # Each gripper's distance from the centre while lifting, as a fraction of the span. Below 0.5, fabric is slack.
    lift_half_span_fraction: float = 0.45
    # The fractions of a requested heading that are tried, until the safety layer accepts one.
    heading_fractions: tuple[float, ...] = (1, 0.85, 0.7, 0.5, 0)
    # The fractions of a requested offset that are tried, if no heading is requested.
    offset_fractions: tuple[float, ...] = (1, 0.5, 0)


_TUNING = LayDownTuning()


def lay_down_garment(manipulator: Manipulator, length_m: float) -> None:
    """Lay the garment that `manipulator` holds, of hanging length `length_m`, flat on the table, and release it.

    The grippers move towards the camera while they descend.
    """
    tool_poses = {side: manipulator.cell.get_tool_pose(side) for side in SIDES}
    paths = make_parallel_paths(tool_poses, _compute_lay_down_path_m(length_m))
    manipulator.cell.plan_motion(paths)
    _execute_lay_down(manipulator, paths, _TUNING.speed_m_s)


def lift_and_lay_down(
    manipulator: Manipulator,
    thresholds: TensionThresholds,
    x_offset_m: float = 0.0,
    heading_rad: float = 0.0,
    away_from_camera: bool = False,
) -> float:
    """Lift the edge that `manipulator` holds, tension it up to `thresholds`, and lay the garment down.

    The path is shifted by `x_offset_m` and rotated by `heading_rad` about the table's centre, and both are reduced
    until the safety layer accepts it. The edge ends on the camera's side unless `away_from_camera` is set. Return the
    applied heading in radians.
    """
    cell = manipulator.cell
    half_span_m = _TUNING.lift_half_span_fraction * cell.get_span_m()
    cell.move_tools({side: [get_fold_pose(cell.station, side, 2 * half_span_m)] for side in SIDES})
    tension_garment(manipulator, "left", thresholds)

    points_m = manipulator.observe_garment(colour=False).points_m
    # Depth detects no points if the garment has slipped out and lies flat on the table.
    length_m = measure_hanging_length_m(manipulator, points_m) if len(points_m) else _TUNING.max_length_m
    path_m = _compute_lay_down_path_m(length_m)
    if away_from_camera:
        path_m = [(-y_m, z_m) for y_m, z_m in path_m]
    tool_poses = {side: cell.get_tool_pose(side) for side in SIDES}
    for fraction in _TUNING.heading_fractions if heading_rad else _TUNING.offset_fractions:
        rotation = make_pose(rotation=make_rotation("z", fraction * heading_rad))
        unrotated_paths = make_parallel_paths(tool_poses, path_m, fraction * x_offset_m)
        paths = {side: [rotation @ waypoint for waypoint in path] for side, path in unrotated_paths.items()}
        with suppress(UnsafeMotionError):
            cell.plan_motion(paths)
            break
    _execute_lay_down(manipulator, paths, _TUNING.lifted_speed_m_s)
    return fraction * heading_rad


def _compute_lay_down_path_m(length_m: float) -> list[tuple[float, float]]:
    """Return the grippers' (y, z) waypoints for a garment of hanging length `length_m`."""
    length_m = min(length_m, _TUNING.max_length_m)
    return [
        (_TUNING.start_y_fraction * length_m, length_m + _TUNING.start_clearance_m),
        (_TUNING.via_y_fraction * length_m, _TUNING.via_height_fraction * length_m),
        (_TUNING.release_y_fraction * length_m, _TUNING.release_height_m),
    ]


def _execute_lay_down(manipulator: Manipulator, paths: Mapping[Side, list[np.ndarray]], speed_m_s: float) -> None:
    manipulator.cell.move_tools({side: path[:1] for side, path in paths.items()})
    descend_to_table(manipulator.cell, {side: path[1:] for side, path in paths.items()}, speed_m_s)
    release_and_retreat(manipulator, SIDES)
