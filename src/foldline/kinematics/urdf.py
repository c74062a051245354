"""Describe an arm from a URDF file: its joints, their limits, and capsules around its collision geometry."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from foldline.core.config import find_closest_match
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import normalise_vectors, transform_points
from foldline.core.io.files import read_limited_bytes
from foldline.kinematics.arm_description import (
    CONTINUOUS_LIMITS_RAD,
    JOINT_COUNT,
    ArmDescription,
    compute_zero_frames,
    make_link_capsule,
)
from foldline.kinematics.capsule_fitting import fit_capsules
from foldline.kinematics.urdf_elements import (
    get_attribute,
    get_child,
    read_collision_triangles_m,
    read_numbers,
    read_origin,
)

DEFAULT_FLANGE_LINK = "tool0"
_MAX_URDF_BYTES = 2_000_000
# Larger limits are in degrees.
_MAX_LIMIT_RAD = 4 * np.pi + 0.01
_MAX_SPEED_RAD_S = 30.0


@dataclass(frozen=True)
class _Joint:
    name: str
    type: str
    parent: str
    child: str
    element: Element


@dataclass(frozen=True)
class _PlacedLink:
    """This record holds the index of the arm's frame that carries a URDF link, and the link's pose at zero angles."""

    frame_index: int
    base_from_link: np.ndarray


def read_urdf_arm(path: Path, flange_link: str = DEFAULT_FLANGE_LINK) -> ArmDescription:
    """Return the arm between the root link and `flange_link` of the URDF file at `path`.

    Raise InputError if the file is invalid, or lacks a limit or a shape that the safety layer needs.
    """
    robot = _parse_robot(path)
    with _report_errors(path):
        links = _index_links(robot)
        joints = _read_joints(robot, links)
        if flange_link not in links:
            nearest_name = find_closest_match(flange_link, links)
            raise ValueError(f"there is no link '{flange_link}'. Set `flange_link`; the nearest is '{nearest_name}'")
        chain = _find_chain(joints, flange_link)
        arm_joints = _select_arm_joints(chain, flange_link)
    placed_links = _place_links(path, joints, chain[0].parent, arm_joints)

    origins_m = []
    axes = []
    limits_rad = []
    speeds_rad_s = []
    for joint in arm_joints:
        base_from_joint = placed_links[joint.child].base_from_link
        with _report_errors(path, f"joint '{joint.name}'"):
            origins_m.append(base_from_joint[:3, 3])
            axes.append(base_from_joint[:3, :3] @ _read_axis(joint))
            limits_rad.append(_read_limits_rad(joint))
            speeds_rad_s.append(_read_max_speed_rad_s(joint))
    zero_frames = compute_zero_frames(origins_m, axes, placed_links[flange_link].base_from_link, f"The arm in {path}")

    link_names = [arm_joints[0].parent, *(joint.child for joint in arm_joints)]
    triangles_m = [_read_rigid_triangles_m(path, links, placed_links, name) for name in link_names]
    capsules = tuple(
        make_link_capsule(zero_frames, frame_index, *capsule)
        for frame_index, link_triangles_m in enumerate(triangles_m)
        for capsule in fit_capsules(link_triangles_m)
    )
    return ArmDescription(
        name=robot.get("name", path.stem),
        is_in_catalogue=False,
        zero_frames=zero_frames,
        joint_limits_rad=np.array(limits_rad),
        max_joint_speed_rad_s=min(speeds_rad_s),
        capsules=capsules,
    )


@contextmanager
def _report_errors(path: Path, location: str = "") -> Iterator[None]:
    """Return a context manager that converts a ValueError to an InputError about `location` in the file `path`."""
    try:
        yield
    except ValueError as error:
        prefix = f"{path}, {location}" if location else path
        raise InputError(f"{prefix}: {error}.") from error


def _parse_robot(path: Path) -> Element:
    content = read_limited_bytes(path, _MAX_URDF_BYTES)
    try:
        robot = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}. Correct it.") from error
    if robot.tag != "robot":
        raise InputError(
            f"{path} is not a URDF file, because its root element is <{robot.tag}>. Give one with <robot>."
        )
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(f"{path} has xacro macros. Expand them first, with: xacro {path.name} > arm.urdf")
    return robot


def _index_links(robot: Element) -> dict[str, Element]:
    links: dict[str, Element] = {}
    for link in robot.findall("link"):
        name = get_attribute(link, "name")
        if name in links:
            raise ValueError(f"two links are named '{name}'. Rename one")
        links[name] = link
    if not links:
        raise ValueError("<robot> has no <link>. Add the arm's links")
    return links


def _read_joints(robot: Element, links: dict[str, Element]) -> dict[str, _Joint]:
    """Return the joints of `robot`, keyed by the name of their child among `links`."""
    joints: dict[str, _Joint] = {}
    for element in robot.findall("joint"):
        name = get_attribute(element, "name")
        parent, child = (get_attribute(get_child(element, tag), "link") for tag in ("parent", "child"))
        for link_name in (parent, child):
            if link_name not in links:
                raise ValueError(f"joint '{name}' names the link '{link_name}', which is not defined. Correct the name")
        if child in joints:
            raise ValueError(f"link '{child}' is the child of two joints. Remove one")
        joints[child] = _Joint(name, get_attribute(element, "type"), parent, child, element)
    return joints


def _find_chain(joints: dict[str, _Joint], flange_link: str) -> list[_Joint]:
    """Return the `joints` from the root link to `flange_link`, in that order."""
    chain: list[_Joint] = []
    link_name = flange_link
    while link_name in joints:
        if len(chain) == len(joints):
            raise ValueError(f"the joints form a loop through link '{link_name}'. Correct their parents")
        chain.append(joints[link_name])
        link_name = joints[link_name].parent
    return chain[::-1]


def _select_arm_joints(chain: list[_Joint], flange_link: str) -> list[_Joint]:
    arm_joints = [joint for joint in chain if joint.type != "fixed"]
    for joint in arm_joints:
        if joint.type not in ("revolute", "continuous") or joint.element.find("mimic") is not None:
            raise ValueError(
                f"joint '{joint.name}' is not an independent revolute joint. Use an arm that has only those"
            )
    if len(arm_joints) != JOINT_COUNT:
        raise ValueError(
            f"{len(arm_joints)} joints move link '{flange_link}', and an arm must have {JOINT_COUNT}. "
            "Check `flange_link`, or make the additional joints fixed"
        )
    return arm_joints


def _place_links(
    path: Path, joints: dict[str, _Joint], root_link: str, arm_joints: list[_Joint]
) -> dict[str, _PlacedLink]:
    """Return the links that are rigidly attached to `root_link` or to one of `arm_joints`, keyed by name.

    Movable links on the flange are a gripper's, which the station describes. Any others would escape the collision
    checks, so they raise an InputError about the file `path`.
    """
    placed_links = {root_link: _PlacedLink(0, np.eye(4))}
    pending = [root_link]
    while pending:
        parent_name = pending.pop()
        parent = placed_links[parent_name]
        for joint in (joint for joint in joints.values() if joint.parent == parent_name):
            is_arm_joint = joint in arm_joints
            with _report_errors(path, f"joint '{joint.name}'"):
                if is_arm_joint or joint.type == "fixed":
                    frame_index = parent.frame_index + 1 if is_arm_joint else parent.frame_index
                    base_from_link = parent.base_from_link @ read_origin(joint.element)
                    placed_links[joint.child] = _PlacedLink(frame_index, base_from_link)
                    pending.append(joint.child)
                elif parent.frame_index < JOINT_COUNT:
                    raise ValueError("it moves a link outside the arm's chain. Remove it, or make it fixed")
    return placed_links


def _read_axis(joint: _Joint) -> np.ndarray:
    element = joint.element.find("axis")
    axis = np.array([1.0, 0, 0]) if element is None else read_numbers(element, "xyz", 3, "1 0 0")
    if np.linalg.norm(axis) < 1e-6:
        raise ValueError("<axis> is zero. Give a direction")
    return normalise_vectors(axis)


def _read_limits_rad(joint: _Joint) -> tuple[float, float]:
    if joint.type == "continuous":
        return CONTINUOUS_LIMITS_RAD
    limit = get_child(joint.element, "limit")
    lower_rad, upper_rad = (float(read_numbers(limit, name, 1, "0")[0]) for name in ("lower", "upper"))
    if not -_MAX_LIMIT_RAD <= lower_rad < upper_rad <= _MAX_LIMIT_RAD:
        raise ValueError(
            f"its range is {lower_rad:g} to {upper_rad:g}. Give 'lower' below 'upper', in radians and within two turns"
        )
    return lower_rad, upper_rad


def _read_max_speed_rad_s(joint: _Joint) -> float:
    speed_rad_s = float(read_numbers(get_child(joint.element, "limit"), "velocity", 1)[0])
    if not 0 < speed_rad_s <= _MAX_SPEED_RAD_S:
        raise ValueError(
            f"'velocity' is {speed_rad_s:g}. Give the limit in rad/s, above 0 and up to {_MAX_SPEED_RAD_S:g}"
        )
    return speed_rad_s


def _read_rigid_triangles_m(
    path: Path, links: dict[str, Element], placed_links: dict[str, _PlacedLink], link_name: str
) -> np.ndarray:
    """Return the collision triangles of `link_name` and of the links that are fixed to it, in the base frame."""
    triangles_m = []
    for name, link in placed_links.items():
        if link.frame_index != placed_links[link_name].frame_index:
            continue
        for collision in links[name].findall("collision"):
            with _report_errors(path, f"link '{name}'"):
                link_triangles_m = read_collision_triangles_m(collision, path.parent)
            triangles_m.append(transform_points(link.base_from_link, link_triangles_m))
    if not triangles_m:
        raise InputError(f"{path}: link '{link_name}' has no <collision>, which the safety layer needs. Add one.")
    return np.concatenate(triangles_m)
