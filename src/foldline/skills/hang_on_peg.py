"""Hang a shirt on the peg, once both grippers hold it by collar or shoulder."""

from dataclasses import dataclass

import numpy as np

from foldline.cell.station_config import get_outward_sign
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors
from foldline.core.gripper import SIDES
from foldline.skills.basic_manipulator import BasicManipulator


@dataclass(frozen=True)
class PegHangTuning:
    """These settings define the grippers' path relative to the peg's tip.

    Span fractions are relative to the span of the taut shirt.
    """

    # The tool speed throughout.
    speed_m_s: float = 0.25
    # Tilted tools keep the wrists within reach.
    tilt_rad: float = 0.6
    # The grippers stay at least twice this far apart.
    min_half_span_m: float = 0.1
    # The distance before the tip at which the path starts.
    start_distance_m: float = 0.06
    # The height above the tip at which it starts.
    start_height_m: float = 0.2
    # The wait at the start for the shirt to stop swinging.
    start_settle_s: float = 0.4
    # The span while the grippers pass over the tip.
    transit_span_fraction: float = 0.95
    # The position of the intermediate waypoint, as a fraction of `release_distance_m`.
    transit_distance_fraction: float = 0.8
    # Its height, as a fraction of `start_height_m`.
    transit_height_fraction: float = 0.9
    # The distance past the tip at release, which puts nearly half the shirt beyond the tip.
    release_distance_m: float = 0.27
    # The depth below the tip at release. A lower release would strain the shirt over the tip.
    release_depth_m: float = 0.03
    # The span at release, which lets the fabric wrap around the tip.
    release_span_fraction: float = 0.8
    # The wait before the grippers open.
    release_settle_s: float = 0.3
    # The span to which the open grippers move to clear the shirt.
    retreat_span_fraction: float = 1.3


_TUNING = PegHangTuning()


def hang_on_peg(manipulator: BasicManipulator) -> None:
    """Drape the shirt that `manipulator` holds over the peg in open loop, release it, and move both arms home.

    The peg supports the chest, and either side of the shirt may face it. Raise InputError if the station has no peg.
    """
    cell = manipulator.cell
    peg = cell.station.peg
    if peg is None:
        raise InputError(f"The station '{cell.station.name}' has no peg. Add a 'peg' entry to its station file.")
    peg_direction = normalise_vectors(np.subtract(peg.base_m, peg.tip_m) * (1, 1, 0))
    half_span_m = (cell.get_tool_pose("right") - cell.get_tool_pose("left"))[:3, 3] / 2
    # Each tool keeps its yaw, which neither twists the fabric nor winds the wrist further.
    rotations = {
        side: make_rotation("y", get_outward_sign(side) * _TUNING.tilt_rad) @ cell.get_tool_pose(side)[:3, :3]
        for side in SIDES
    }

    def move_grippers(past_tip_m: float, above_tip_m: float, span_fraction: float) -> None:
        centre_m = peg.tip_m + past_tip_m * peg_direction + (0, 0, above_tip_m)
        offset_m = half_span_m * max(span_fraction, _TUNING.min_half_span_m / np.linalg.norm(half_span_m))
        positions_m = {"left": centre_m - offset_m, "right": centre_m + offset_m}
        cell.move_tools({side: [make_pose(positions_m[side], rotations[side])] for side in SIDES}, _TUNING.speed_m_s)

    move_grippers(-_TUNING.start_distance_m, _TUNING.start_height_m, _TUNING.transit_span_fraction)
    cell.clock.sleep(_TUNING.start_settle_s)
    move_grippers(
        _TUNING.transit_distance_fraction * _TUNING.release_distance_m,
        _TUNING.transit_height_fraction * _TUNING.start_height_m,
        _TUNING.transit_span_fraction,
    )
    move_grippers(_TUNING.release_distance_m, -_TUNING.release_depth_m, _TUNING.release_span_fraction)
    cell.clock.sleep(_TUNING.release_settle_s)
    manipulator.open_grippers(*SIDES)
    move_grippers(_TUNING.release_distance_m, 0.0, _TUNING.retreat_span_fraction)
    for side in SIDES:
        manipulator.move_home(side)
