"""Implement guarded motions towards the table: the last centimetres are slow, and each arm stops on contact."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from foldline.cell.cell import Cell, Waypoints
from foldline.core.geometry.transforms import make_pose, translate_pose
from foldline.core.gripper import Side


@dataclass(frozen=True)
class DescentTuning:
    """These settings define the distances, speed and force thresholds of a guarded descent."""

    # The length of the slow part at the end of the path.
    guarded_distance_m: float = 0.02
    # An arm travels about 0.1 s further before it stops, which is 1.5 mm at this speed.
    guarded_speed_m_s: float = 0.015
    # The change of the vertical force that indicates contact, on an arm with a force sensor.
    measured_contact_n: float = 10.0
    # The contact threshold on a CB3, which has no force sensor and estimates the force from its motor currents.
    estimated_contact_n: float = 25.0
    # The distance by which an arm rises after contact.
    retraction_m: float = 0.004


_TUNING = DescentTuning()


def descend_until_contact(cell: Cell, waypoints: Waypoints, speed_m_s: float | None = None) -> set[Side]:
    """Move the arms of `cell` through `waypoints` at `speed_m_s`, slowing down to detect contact in the last 2 cm.

    Return the arms that made contact. Such an arm retracts by 4 mm and stops, while the other arm continues. If the
    safety layer rejects the path, UnsafeMotionError is raised before any motion.
    """
    cell.plan_motion(waypoints, speed_m_s)
    fast_waypoints = {}
    for side, path in waypoints.items():
        start, goal = [cell.get_tool_pose(side), *path][-2:]
        fast_waypoints[side] = [*path[:-1], _find_guarded_start(start, goal)]
    cell.move_tools(fast_waypoints, speed_m_s)

    goals = {side: path[-1] for side, path in waypoints.items()}
    contacts: set[Side] = set()
    while goals:
        new_contacts = _move_until_contact(cell, goals)
        if not new_contacts:
            break
        cell.move_tools(
            {
                side: [translate_pose(cell.get_tool_pose(side), (0, 0, _TUNING.retraction_m))]
                for side in sorted(new_contacts)
            }
        )
        contacts |= new_contacts
        goals = {side: goal for side, goal in goals.items() if side not in contacts}
    return contacts


def descend_to_table(cell: Cell, waypoints: Waypoints, speed_m_s: float | None = None) -> None:
    """Move the arms of `cell` at `speed_m_s` through `waypoints`, whose z is the height above the measured table.

    A release ends over 1 cm above the table, so it needs no contact detection, and a slow final segment would let the
    fold spring back.
    """
    world_waypoints = {}
    for side, path in waypoints.items():
        arm = cell.station.arms[side]
        world_waypoints[side] = [
            translate_pose(tool, (0, 0, float(arm.get_table_height_m(tool[:3, 3])))) for tool in path
        ]
    cell.move_tools(world_waypoints, speed_m_s)


def _find_guarded_start(start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Return the pose on the straight path from `start` to `goal` at which the slow, guarded segment begins."""
    distance_m = float(np.linalg.norm((goal - start)[:3, 3]))
    if distance_m <= _TUNING.guarded_distance_m:
        return start
    fraction = 1 - _TUNING.guarded_distance_m / distance_m
    rotation = Slerp([0, 1], Rotation.from_matrix([start[:3, :3], goal[:3, :3]]))(fraction)
    return make_pose(start[:3, 3] + fraction * (goal - start)[:3, 3], rotation.as_matrix())


def _move_until_contact(cell: Cell, goals: Mapping[Side, np.ndarray]) -> set[Side]:
    contacts: set[Side] = set()

    def detect_contact() -> bool:
        contacts.update(side for side in goals if _is_in_contact(cell, side))
        return bool(contacts)

    cell.start_motion({side: [goal] for side, goal in goals.items()}, _TUNING.guarded_speed_m_s)
    cell.wait_for_motion(detect_contact)
    # The other arm may have made contact while braking, and a contact at the very end is not polled.
    detect_contact()
    return contacts


def _is_in_contact(cell: Cell, side: Side) -> bool:
    station = cell.station
    threshold_n = _TUNING.measured_contact_n if station.has_force_sensor(side) else _TUNING.estimated_contact_n
    vertical_force_n = station.arms[side].world_from_base[2, :3] @ cell.get_force_change_n(side)
    return bool(abs(vertical_force_n) > min(threshold_n, station.limits.force_n / 2))
