"""Fold a garment that both grippers hold taut: lay its lower half down, and fold the upper half over it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from foldline.cell.station_config import get_outward_sign
from foldline.core.geometry.transforms import make_pose, translate_pose
from foldline.core.gripper import SIDES, Side
from foldline.skills.basic_manipulator import BasicManipulator
from foldline.skills.descent import descend_to_table
from foldline.skills.manipulator import Manipulator
from foldline.skills.pick_and_place import release_and_retreat


@dataclass(frozen=True)
class AirFoldTuning:
    """These settings define the path of a fold from the air. Offsets are (y, z), and L is the hanging length."""

    # The tool speed while the fabric touches the table.
    speed_m_s: float = 0.25
    # The offset of the first waypoint from (-L/4, L).
    start_offset_m: tuple[float, float] = (-0.16, 0.06)
    # The wait at the first waypoint.
    start_settle_s: float = 0.5
    # The offset of the second from (L/4, L/2). Leading the fabric drags the lower half smooth, and long sleeves out.
    lead_offset_m: tuple[float, float] = (0.09, 0.05)
    # The same for a short garment, whose weight does not lay more fabric down afterwards.
    short_lead_offset_m: tuple[float, float] = (0.06, -0.03)
    # The lengths between which the two offsets are interpolated.
    lead_length_range_m: tuple[float, float] = (0.42, 0.56)
    # The offset of the third from (L/4, L/2), where the crease forms.
    crease_offset_m: tuple[float, float] = (-0.04, -0.05)
    # The bend consumes length, so the upper half passes the start of the lower one by this distance.
    bend_allowance_m: float = 0.04
    # The length of fabric beyond grippers that hold the hem.
    hem_overhang_m: float = 0.04
    # The length of fabric beyond grippers that hold the shoulders.
    shoulder_overhang_m: float = 0.067
    # The release height of a hem. If it is dropped from higher up, its corners snap inwards.
    hem_release_height_m: float = 0.032
    # The release height of the shoulders.
    shoulder_release_height_m: float = 0.045
    # Each gripper's inward motion before the release, because the corners of a taut hem snap inwards too.
    slack_m: float = 0.008
    # The start moves back and up by this fraction of a hood's length, or the hood would lie under the shoulders.
    hood_start_fraction: float = 0.6
    # The fraction of its length that a hood covers on the table, because it bunches slightly as it lands.
    hood_laid_fraction: float = 0.95
    # Points below this height belong to the half that lies on the table.
    max_laid_height_m: float = 0.04
    # Half the width of the central strip in which that half is measured.
    laid_strip_half_width_m: float = 0.15
    # The release position is corrected only if that strip has more points than this.
    min_laid_point_count: int = 200
    # The quantile of y that defines that half's end, which excludes outliers.
    laid_end_quantile: float = 0.01
    # The range of corrections of the release position. The lead drags a light garment forwards.
    correction_range_m: tuple[float, float] = (-0.08, 0.14)
    # Half the width of the central strip in which the hanging length is measured, which excludes the sleeves.
    length_strip_half_width_m: float = 0.08
    # The quantile of height that defines the lower end, which excludes outliers.
    lower_end_quantile: float = 0.005


_TUNING = AirFoldTuning()


def make_parallel_paths(
    tool_poses: Mapping[Side, np.ndarray], path_m: Sequence[tuple[float, float]], x_offset_m: float = 0.0
) -> dict[Side, list[np.ndarray]]:
    """Return each arm's waypoints through the (y, z) positions of `path_m`.

    Each tool has the orientation of its pose in `tool_poses`, and that pose's x plus `x_offset_m`.
    """
    return {
        side: [make_pose((tool_pose[0, 3] + x_offset_m, y_m, z_m), tool_pose[:3, :3]) for y_m, z_m in path_m]
        for side, tool_pose in tool_poses.items()
    }


def measure_hanging_length_m(manipulator: BasicManipulator, points_m: np.ndarray) -> float:
    """Return how far the garment's `points_m` (N x 3) extend below the left gripper of `manipulator`.

    Only the central strip is measured if it contains any points, which excludes the sleeves.
    """
    central_points_m = points_m[np.abs(points_m[:, 0]) < _TUNING.length_strip_half_width_m]
    heights_m = (central_points_m if len(central_points_m) else points_m)[:, 2]
    return float(manipulator.cell.get_tool_pose("left")[2, 3] - np.quantile(heights_m, _TUNING.lower_end_quantile))


def fold_from_air(
    manipulator: Manipulator,
    length_m: float,
    by_shoulders: bool,
    observe_points_m: Callable[[], np.ndarray],
    hood_length_m: float = 0.0,
) -> None:
    """Fold the garment that `manipulator` holds in half on the table, and release it.

    `length_m` is its hanging length without the hood, and `hood_length_m` is the hood's length. `by_shoulders` selects
    the overhang and release height for a shoulder grasp instead of a hem grasp. `observe_points_m` returns the
    garment's points, from which the release is aligned with the end of the lower half.
    """
    cell = manipulator.cell
    overhang_m = _TUNING.shoulder_overhang_m if by_shoulders else _TUNING.hem_overhang_m
    release_height_m = _TUNING.shoulder_release_height_m if by_shoulders else _TUNING.hem_release_height_m
    path_m = _compute_fold_path_m(length_m, overhang_m, release_height_m)
    paths = make_parallel_paths({side: cell.get_tool_pose(side) for side in SIDES}, path_m)

    hood_offset_m = _TUNING.hood_start_fraction * hood_length_m
    cell.move_tools(
        {side: [translate_pose(path[0], (0, -hood_offset_m, hood_offset_m))] for side, path in paths.items()}
    )
    cell.clock.sleep(_TUNING.start_settle_s)
    cell.move_tools({side: path[1:-1] for side, path in paths.items()}, _TUNING.speed_m_s)

    correction_m = 0.0
    laid_end_y_m = _find_table_contact_end_y_m(observe_points_m())
    if laid_end_y_m is not None:
        release_y_m = laid_end_y_m + _TUNING.hood_laid_fraction * hood_length_m + overhang_m
        correction_m = float(np.clip(release_y_m - path_m[-1][0], *_TUNING.correction_range_m))
    release_waypoints = {
        side: [translate_pose(path[-1], (-get_outward_sign(side) * _TUNING.slack_m, correction_m, 0))]
        for side, path in paths.items()
    }
    descend_to_table(cell, release_waypoints, _TUNING.speed_m_s)
    release_and_retreat(manipulator, SIDES)


def _compute_fold_path_m(length_m: float, overhang_m: float, release_height_m: float) -> list[tuple[float, float]]:
    """Return the grippers' (y, z) waypoints for folding a garment of hanging length `length_m`.

    The last one is at `release_height_m`, and allows for `overhang_m` of fabric beyond the grippers. The grippers stay
    nearly above the contact line, so the fabric does not slide.
    """
    half_m = length_m / 2
    quarter_m = length_m / 4
    lead_offsets_m = zip(_TUNING.short_lead_offset_m, _TUNING.lead_offset_m, strict=True)
    lead_y_m, lead_z_m = (float(np.interp(length_m, _TUNING.lead_length_range_m, ends_m)) for ends_m in lead_offsets_m)
    return [
        (-quarter_m + _TUNING.start_offset_m[0], length_m + _TUNING.start_offset_m[1]),
        (quarter_m + lead_y_m, half_m + lead_z_m),
        (quarter_m + _TUNING.crease_offset_m[0], half_m + _TUNING.crease_offset_m[1]),
        (-quarter_m - _TUNING.bend_allowance_m + overhang_m, release_height_m),
    ]


def _find_table_contact_end_y_m(points_m: np.ndarray) -> float | None:
    """Return the y of the garment's end on the table, which is the neck or the hem, from its `points_m` (N x 3).

    Return None if too few points are on the table.
    """
    is_low = points_m[:, 2] < _TUNING.max_laid_height_m
    is_central = np.abs(points_m[:, 0]) < _TUNING.laid_strip_half_width_m
    laid_y_m = points_m[is_low & is_central, 1]
    if len(laid_y_m) <= _TUNING.min_laid_point_count:
        return None
    return np.quantile(laid_y_m, _TUNING.laid_end_quantile)
