"""Move two grippers apart until the garment between them is taut."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from foldline.cell.station_config import get_other_side
from foldline.cell.tool_poses import get_fold_pose
from foldline.core.gripper import Side
from foldline.skills.manipulator import Manipulator


class TensionThresholds(Protocol):
    """This protocol defines the sensor readings at which fabric counts as taut. `PolicySettings` implements it."""

    @property
    def tension_shear_px(self) -> float:
        """Return the tactile shear above which the fabric counts as taut."""

    @property
    def tension_force_n(self) -> float:
        """Return the change in wrist force above which the fabric counts as taut."""


@dataclass(frozen=True)
class TensionTuning:
    """These settings define the motion and the visual stop condition of tensioning."""

    # The initial span as a fraction of the current one. The fabric is at least that long, so it stays slack.
    initial_span_fraction: float = 0.85
    # The smallest initial span.
    min_span_m: float = 0.22
    # The wait at the initial span.
    initial_settle_s: float = 0.5
    # The tool speed while the grippers move apart.
    speed_m_s: float = 0.08
    # The amount by which later motions may exceed the taut span.
    span_margin_m: float = 0.01
    # The wait once the garment is taut.
    final_settle_s: float = 1.0
    # The increase of the span between observations, without tactile or force sensors.
    span_step_m: float = 0.025
    # The sag of the top edge at which the garment counts as taut.
    taut_sag_m: float = 0.045
    # A step that reduces the sag by less than this also ends the motion.
    min_sag_reduction_m: float = 0.002
    # Half the width of the central strip in which the sag is measured.
    sag_strip_half_width_m: float = 0.03
    # The quantile of height that defines the top edge, which excludes outliers.
    top_edge_quantile: float = 0.995


_TUNING = TensionTuning()


def tension_garment(
    manipulator: Manipulator, holding_arm: Side, thresholds: TensionThresholds, max_span_m: float = np.inf
) -> float:
    """Level the grippers of `manipulator`, and move them apart until the garment is taut.

    The motion stops when the tactile shear or the wrist force exceeds its value in `thresholds`. Without those sensors,
    the camera measures the sag. The tool of `holding_arm` does not roll. Return the span in metres, which
    exceeds neither `max_span_m` nor the station's limit.
    """
    cell = manipulator.cell
    grasping_arm = get_other_side(holding_arm)
    # The holding arm keeps its roll, so that it does not twist the fabric.
    holding_rotation = cell.get_tool_pose(holding_arm)[:3, :3]
    max_span_m = min(max_span_m, cell.station.limits.max_span_m)

    def make_waypoints(span_m: float) -> dict[Side, list[np.ndarray]]:
        return {
            holding_arm: [get_fold_pose(cell.station, holding_arm, span_m, holding_rotation)],
            grasping_arm: [get_fold_pose(cell.station, grasping_arm, span_m)],
        }

    initial_span_m = float(np.clip(_TUNING.initial_span_fraction * cell.get_span_m(), _TUNING.min_span_m, max_span_m))
    cell.move_tools(make_waypoints(initial_span_m))
    cell.clock.sleep(_TUNING.initial_settle_s)
    if cell.tactile_sensors:
        cell.start_motion(make_waypoints(max_span_m), _TUNING.speed_m_s)
        cell.wait_for_motion(
            until=lambda: abs(manipulator.measure_shear_px(grasping_arm)[1]) > thresholds.tension_shear_px
        )
    elif cell.station.has_force_sensor(grasping_arm):
        cell.start_motion(make_waypoints(max_span_m), _TUNING.speed_m_s)
        cell.wait_for_motion(until=lambda: abs(cell.get_force_change_n(grasping_arm)[0]) > thresholds.tension_force_n)
    else:
        previous_sag_m = np.inf
        sag_m = _measure_sag_m(manipulator)
        while (
            _TUNING.taut_sag_m < sag_m < previous_sag_m - _TUNING.min_sag_reduction_m
            and cell.get_span_m() + _TUNING.span_step_m <= max_span_m
        ):
            cell.move_tools(make_waypoints(cell.get_span_m() + _TUNING.span_step_m), _TUNING.speed_m_s)
            previous_sag_m = sag_m
            sag_m = _measure_sag_m(manipulator)
    cell.limit_span(cell.get_span_m() + _TUNING.span_margin_m)
    cell.clock.sleep(_TUNING.final_settle_s)
    return cell.get_span_m()


def _measure_sag_m(manipulator: Manipulator) -> float:
    """Return the distance of the garment's top edge below the grippers of `manipulator`, midway between them."""
    points_m = manipulator.observe_garment(colour=False).points_m
    heights_m = points_m[np.abs(points_m[:, 0]) < _TUNING.sag_strip_half_width_m, 2]
    if not len(heights_m):
        return 0.0
    return float(manipulator.cell.get_tool_pose("left")[2, 3] - np.quantile(heights_m, _TUNING.top_edge_quantile))
