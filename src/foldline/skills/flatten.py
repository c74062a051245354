"""Flatten a wrinkled garment by pulling its corners."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from foldline.cell.station_config import Station
from foldline.cell.tool_poses import get_nearest_side, make_tool_pose
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import normalise_vectors, translate_pose
from foldline.core.gripper import SIDES
from foldline.descriptors.template_fit import TemplateFit
from foldline.perception.table_view import Corner, TableView, table_from_overhead
from foldline.skills.descent import descend_to_table
from foldline.skills.lay_down import lift_and_lay_down
from foldline.skills.manipulator import GraspCallback, Manipulator
from foldline.skills.pick_and_place import (
    ArmPositions,
    are_picks_reachable,
    inset_point_m,
    pick_fabric,
    release_and_retreat,
)
from foldline.skills.tension import TensionThresholds


@dataclass(frozen=True)
class FlattenTuning:
    """These settings define the distances and speeds of the motions that flatten a garment."""

    # The tool speed while dragging a corner.
    drag_speed_m_s: float = 0.3
    # The gripper's height at the end of a drag.
    drag_height_m: float = 0.04
    # The largest distance by which a corner or a cuff is pulled.
    pull_distance_m: float = 0.15
    # A drag ends within this distance of the table's centre, in x and in y.
    max_drag_coordinate_m: float = 0.45
    # A drag also ends at least this far from the table's edges.
    table_edge_margin_m: float = 0.08
    # The range of distances between two corners of one edge.
    edge_length_range_m: tuple[float, float] = (0.15, 0.62)
    # Two corners whose directions from the centre have a smaller cosine are diagonally opposite.
    min_corner_cosine: float = -0.6
    # A shirt is laid down this far off-centre, because no arm reaches across one that lies in the centre.
    shirt_offset_m: float = 0.12
    # The distances along the table's centre line that are tried for a position that both arms reach.
    shared_distances_m: tuple[float, ...] = (0.24, 0.18, 0.12, 0.06)
    # The canonical distance from the shirt's centre line at which a sleeve begins.
    sleeve_start: float = 0.22
    # The height by which cuffs are raised before they are pulled.
    cuff_rise_m: float = 0.012
    # Cuffs are pulled at the drag speed divided by this.
    cuff_speed_divisor: float = 3
    # The multiple of the tension threshold at which that pull stops.
    cuff_shear_factor: float = 2


_TUNING = FlattenTuning()


def pull_sleeves(
    manipulator: Manipulator, view: TableView, thresholds: TensionThresholds, on_grasp: GraspCallback
) -> None:
    """Pull both cuffs in `view` outwards with `manipulator`, simultaneously so that the torso does not move.

    The pull stops early at twice the tactile shear in `thresholds`. `on_grasp` is called after each grasp. Do nothing
    without tactile sensors, or unless both cuffs are visible and reachable.
    """
    cell = manipulator.cell
    cuffs = dict(zip(SIDES, _find_cuffs(view), strict=False))
    picks_m = {side: pick_m for side, (pick_m, _) in cuffs.items()}
    # Only a tactile sensor can detect when to stop.
    if not cell.tactile_sensors or len(cuffs) < 2 or not are_picks_reachable(cell.station, picks_m):
        return
    if not pick_fabric(manipulator, view, picks_m, on_grasp):
        return
    distance_m = min((cell.station.limits.max_span_m - cell.get_span_m()) / 2, _TUNING.pull_distance_m)
    max_shear_px = _TUNING.cuff_shear_factor * thresholds.tension_shear_px
    with suppress(UnsafeMotionError):
        waypoints = {
            side: [translate_pose(cell.get_tool_pose(side), (*distance_m * direction, _TUNING.cuff_rise_m))]
            for side, (_, direction) in cuffs.items()
        }
        cell.move_tools(
            {side: [translate_pose(cell.get_tool_pose(side), (0, 0, _TUNING.cuff_rise_m))] for side in SIDES}
        )
        cell.start_motion(waypoints, _TUNING.drag_speed_m_s / _TUNING.cuff_speed_divisor)
        cell.wait_for_motion(lambda: bool(np.linalg.norm(manipulator.measure_shear_px("left")) > max_shear_px))
    release_and_retreat(manipulator, SIDES)


def pull_corners(
    manipulator: Manipulator,
    view: TableView,
    thresholds: TensionThresholds,
    on_grasp: GraspCallback,
    off_centre: bool = True,
) -> None:
    """Lift an edge of the garment in `view` by both corners with `manipulator`, and lay the garment down.

    The edge is tensioned up to `thresholds`. With `off_centre`, a shirt is laid down to one side of the table's centre.
    If no edge can be lifted, drag one corner outwards to expose others. `on_grasp` is called after each grasp.
    """
    centre_m = view.fabric_m.mean(0)
    corners = [corner._replace(position_m=inset_point_m(view.fabric_m, corner.position_m)) for corner in view.corners]
    x_offset_m = _TUNING.shirt_offset_m if off_centre and not view.is_single_layer else 0.0
    for picks_m in _rank_edge_picks(manipulator.cell.station, corners, centre_m):
        try:
            if pick_fabric(manipulator, view, picks_m, on_grasp):
                lift_and_lay_down(manipulator, thresholds, x_offset_m)
            return
        except UnsafeMotionError:
            manipulator.drop_garment()

    if corners:
        pick_m = max(corners, key=lambda corner: corner.probability).position_m
    else:
        pick_m = view.fabric_m[np.linalg.norm(view.fabric_m - centre_m, axis=1).argmax()]
    goal_m = pick_m + _TUNING.pull_distance_m * normalise_vectors(pick_m - centre_m)
    _drag_fabric(manipulator, view, pick_m, clip_drag_goal_m(manipulator.cell.station, goal_m), on_grasp)


def drag_edge_to_centre(manipulator: Manipulator, view: TableView, ends_m: np.ndarray, on_grasp: GraspCallback) -> None:
    """Drag the inner end of an edge of the garment in `view` with `manipulator`, to a position that both arms reach.

    `ends_m` (2 x 2) holds the ends of the edge, which lies on one arm's side. `on_grasp` is called after each grasp.
    """
    inner_m, outer_m = sorted(ends_m, key=lambda end_m: abs(end_m[0]))
    goal_m = find_shared_position_m(manipulator.cell.station, inner_m[1] - outer_m[1])
    _drag_fabric(manipulator, view, inset_point_m(view.fabric_m, inner_m), goal_m, on_grasp)


def clip_drag_goal_m(station: Station, goal_m: np.ndarray) -> np.ndarray:
    """Return the position nearest to `goal_m` (x, y) at which a drag may end on the table of `station`."""
    inset_half_size_m = np.subtract(station.table_half_size_m, _TUNING.table_edge_margin_m)
    limits_m = np.minimum(inset_half_size_m, _TUNING.max_drag_coordinate_m)
    return np.clip(goal_m, -limits_m, limits_m)


def find_shared_position_m(station: Station, y_sign: float) -> np.ndarray:
    """Return the outermost position (0, y) that both arms of `station` reach, where y has the sign of `y_sign`.

    Return the table's centre if none of the candidate positions is reachable.
    """
    for distance_m in _TUNING.shared_distances_m:
        position_m = clip_drag_goal_m(station, np.array([0, np.copysign(distance_m, y_sign)]))
        if are_picks_reachable(station, dict.fromkeys(SIDES, position_m)):
            return position_m
    return np.zeros(2)


def _find_cuffs(view: TableView) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the pick position and the outward direction of each cuff in `view`, in order of increasing x."""
    layout = TemplateFit.from_photo(view.photo)
    fabric_m = table_from_overhead(layout.pixels)
    lateral_direction = normalise_vectors(layout.affine[0] * (1, -1))
    u, v = layout.canonical.T
    cuffs = []
    for sign in (-1, 1):
        sleeve_m = fabric_m[(sign * (u - 0.5) > _TUNING.sleeve_start) & (v < 0.5)]
        if len(sleeve_m):
            cuff_m = sleeve_m[(sign * sleeve_m @ lateral_direction).argmax()]
            cuffs.append((inset_point_m(view.fabric_m, cuff_m), sign * lateral_direction))
    return sorted(cuffs, key=lambda cuff: cuff[0][0])


def _rank_edge_picks(station: Station, corners: list[Corner], centre_m: np.ndarray) -> list[ArmPositions]:
    """Return the pairs of `corners` that form an edge within the reach of `station`, most probable first.

    Pairs that lie on opposite sides of the garment's centre `centre_m` are diagonals, and are excluded.
    """
    min_length_m, max_length_m = _TUNING.edge_length_range_m
    edges = []
    for first, second in combinations(corners, 2):
        if first.region != second.region or first.region == "sleeve":
            continue
        length_m = np.linalg.norm(first.position_m - second.position_m)
        cosine = normalise_vectors(first.position_m - centre_m) @ normalise_vectors(second.position_m - centre_m)
        is_edge = min_length_m < length_m < max_length_m and cosine > _TUNING.min_corner_cosine
        ends_m = sorted((first.position_m, second.position_m), key=lambda end_m: end_m[0])
        picks_m = dict(zip(SIDES, ends_m, strict=True))
        if is_edge and are_picks_reachable(station, picks_m):
            edges.append((first.probability * second.probability, picks_m))
    return [picks_m for _, picks_m in sorted(edges, key=lambda edge: -edge[0])]


def _drag_fabric(
    manipulator: Manipulator, view: TableView, pick_m: np.ndarray, goal_m: np.ndarray, on_grasp: GraspCallback
) -> None:
    side = get_nearest_side(pick_m)
    if pick_fabric(manipulator, view, {side: pick_m}, on_grasp):
        with suppress(UnsafeMotionError):
            descend_to_table(
                manipulator.cell,
                {side: [make_tool_pose(side, (*goal_m, _TUNING.drag_height_m))]},
                _TUNING.drag_speed_m_s,
            )
        release_and_retreat(manipulator, [side])
