"""Build meshes of the simulated cell's rigid bodies: the room, the table, the fixtures and the arms."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from foldline.cell.station_config import Station
from foldline.core.geometry.transforms import make_pose
from foldline.core.gripper import SIDES, Side
from foldline.kinematics.arm import LINK_NAMES, LINK_RADII_M, MountedArm
from foldline.render.scene import PropMesh, make_box, make_rod, merge_props
from foldline.sim.gripper import compute_gripper_boxes

FLOOR_Z_M = -0.78
_TABLE_COLOUR = (0.66, 0.6, 0.52)
_WALL_COLOUR = (0.75, 0.77, 0.8)
_FLOOR_COLOUR = (0.45, 0.46, 0.48)
_FIXTURE_COLOUR = (0.62, 0.47, 0.3)
_TUBE_COLOUR = (0.78, 0.79, 0.8)
_JOINT_COLOUR = (0.45, 0.65, 0.8)
_GRIPPER_COLOUR = (0.2, 0.2, 0.22)
_LINK_COLOURS = {
    "stand": (0.42, 0.43, 0.45),
    "upper arm": _TUBE_COLOUR,
    "forearm": _TUBE_COLOUR,
    "wrist 3": _TUBE_COLOUR,
    "gripper": _GRIPPER_COLOUR,
}
_LINK_RADIUS_FRACTION = 0.9
_MIN_ROD_LENGTH_M = 1e-6


@dataclass(frozen=True)
class WorldSnapshot:
    """A snapshot holds the cloth's vertices, the joint angles and the gripper openings at `time_s`."""

    time_s: float
    vertices_m: np.ndarray
    joints_rad: Mapping[Side, np.ndarray]
    opening_m: Mapping[Side, float]


def build_room_shell(
    station: Station, wall_y_m: float, table_colour: ArrayLike, wall_colour: ArrayLike, floor_colour: ArrayLike
) -> PropMesh:
    """Return one mesh of the table and fixtures of `station`, the floor, and a wall at `wall_y_m`, in sRGB colours."""
    table = make_box(make_pose((0, 0, -0.02)), (*station.table_half_size_m, 0.02), table_colour)
    wall = make_box(make_pose((0, wall_y_m, 0)), (4, 0.02, 1.6), wall_colour)
    floor = make_box(make_pose((0, 0, FLOOR_Z_M - 0.02)), (4, 4, 0.02), floor_colour)
    fixtures = [make_rod(*capsule, _FIXTURE_COLOUR) for capsule in station.fixtures]
    return merge_props([table, wall, floor, *fixtures])


def build_scene_geometry(station: Station, snapshot: WorldSnapshot, room: PropMesh | None = None) -> PropMesh:
    """Return one mesh of both arms of `station` as posed in `snapshot`, and of `room`, which defaults to a bare one."""
    if room is None:
        wall_y_m = station.table_half_size_m[1] + 0.5
        room = build_room_shell(station, wall_y_m, _TABLE_COLOUR, _WALL_COLOUR, _FLOOR_COLOUR)
    arm_meshes = [
        _build_arm_geometry(station, side, tuple(snapshot.joints_rad[side].tolist()), snapshot.opening_m[side])
        for side in SIDES
    ]
    return merge_props([room, *arm_meshes])


# An arm is often at rest between two frames.
@lru_cache(maxsize=len(SIDES) + 1)
def _build_arm_geometry(station: Station, side: Side, joints_rad: tuple[float, ...], opening_m: float) -> PropMesh:
    arm = station.arms[side]
    meshes = [_build_link_mesh(*capsule) for capsule in _list_visible_capsules(arm, np.array(joints_rad))]
    world_from_tool = arm.compute_tool_pose(np.array(joints_rad))
    for centre_m, half_size_m in compute_gripper_boxes(station.jaws, opening_m):
        meshes.append(make_box(world_from_tool @ make_pose(centre_m), half_size_m, _GRIPPER_COLOUR))
    return merge_props(meshes)


def _list_visible_capsules(arm: MountedArm, joints_rad: np.ndarray) -> list[tuple[str, np.ndarray, np.ndarray, float]]:
    """Return the link name, the two world end points and the radius of each rod that shows `arm` at `joints_rad`."""
    skeleton_m = arm.compute_skeleton_m(joints_rad)
    # The last link is the fingers, which are rendered as boxes.
    capsules = list(zip(LINK_NAMES, skeleton_m[:-1], skeleton_m[1:], LINK_RADII_M, strict=True))[:-1]
    if arm.description is None:
        return capsules
    # The skeleton has a UR arm's shape, so another arm shows its collision model.
    volumes = arm.transform_capsules(arm.compute_link_frames(joints_rad[None]))
    links = zip(arm.collision_model.link_names, *volumes.ends_m[0].swapaxes(0, 1), volumes.radii_m, strict=True)
    return [*(link for link in links if link[0] not in ("gripper", "fingers")), capsules[-1]]


def _build_link_mesh(link_name: str, start_m: np.ndarray, end_m: np.ndarray, radius_m: float) -> PropMesh:
    if np.linalg.norm(end_m - start_m) < _MIN_ROD_LENGTH_M:
        # A rod needs a direction.
        end_m = np.add(start_m, (0, 0, _MIN_ROD_LENGTH_M))
    return make_rod(start_m, end_m, _LINK_RADIUS_FRACTION * radius_m, _LINK_COLOURS.get(link_name, _JOINT_COLOUR))
