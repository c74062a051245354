"""This module provides surface points of UR5 and UR5e links and of grippers, independent of the safety layer's volumes.

Each link is a few solids of revolution, with dimensions in millimetres from Universal Robots' description of the arms.
They are placed in the Denavit-Hartenberg frames, of which 0 is the base and 6 the flange.
"""

from functools import cache
from itertools import pairwise, product

import numpy as np
from scipy.spatial import KDTree

from foldline.kinematics import ur

SPACING_MM = 6
X, Y, Z = range(3)
# Frame, a point on the axis, the axis, and the profile as (position along the axis, radius).
LINKS_MM = {
    "ur5": [
        (0, (0, 0, 0), Z, [(-3, 73.5), (14, 73.5), (21, 60)]),
        (1, (0, 0, 0), Y, [(-65, 58), (50, 59), (62, 45)]),
        (1, (0, 0, 0), Z, [(0, 58), (70, 58)]),
        *((2, (x, 0, 0), Z, [(71, 59), (180, 59), (194, 45)]) for x in (0, 425)),
        (2, (0, 0, 136), X, [(0, 58), (75, 58), (84, 50), (341, 50), (350, 58), (425, 58)]),
        (3, (392, 0, 0), Z, [(0, 20), (30, 48), (55, 58), (70, 58)]),
        (3, (0, 0, 16), X, [(0, 38), (360, 38)]),
        (3, (0, 0, 0), Z, [(-41, 30), (-28, 38.5), (64, 38.5)]),
        *((frame, (0, 0, 0), Z, [(-57, 30), (-45, 38.5), (47, 38.5)]) for frame in (4, 5)),
        (4, (0, 0, 0), Y, [(-45, 37.5), (0, 37.5)]),
        (5, (0, 0, 0), Y, [(0, 37.5), (45, 37.5)]),
        (6, (0, 0, 0), Z, [(-35, 37.5), (0, 37.5)]),
    ],
    "ur5e": [
        (0, (0, 0, 0), Z, [(0, 75.5), (21, 75.5), (99, 58)]),
        (1, (0, 0, 0), Y, [(-63, 58), (52, 59), (64, 45)]),
        (1, (0, 0, 0), Z, [(0, 58), (74, 58)]),
        (2, (0, 0, 0), Z, [(60, 58), (183, 59), (199, 45)]),
        (2, (425, 0, 0), Z, [(74, 58), (183, 59), (199, 45)]),
        (2, (0, 0, 138), X, [(0, 58), (75, 58), (89, 45), (336, 45), (350, 58), (425, 58)]),
        (3, (392, 0, 0), Z, [(-15, 15), (20, 48), (45, 58), (60, 58)]),
        (3, (0, 0, 7), X, [(0, 37.5), (360, 37.5)]),
        (3, (0, 0, 0), Z, [(-49, 30), (-37, 38.5), (60, 38.5)]),
        *((frame, (0, 0, 0), Z, [(-56, 30), (-44, 38.5), (53, 38.5)]) for frame in (4, 5)),
        (4, (0, 0, 0), Y, [(-73, 37.5), (0, 37.5)]),
        (5, (0, 0, 0), Y, [(0, 37.5), (46, 37.5)]),
        (6, (0, 0, 0), Z, [(-46, 37.5), (0, 37.5)]),
    ],
}
# Boxes in the flange's frame, as (half x, min |y|, max |y|, min z, max z). The jaws close along y.
# Both grippers have fingers that are 50 mm apart and end 196 mm from the flange, with a sensor housing on each.
_FINGERS_MM = [(12, 25, 37, 106, 196), (16, 25, 55, 130, 164)]
GRIPPERS_MM = {
    "wsg50": [(31.5, 0, 31.5, 0, 10), (25, 0, 73, 10, 82.5), (15, 0, 55, 82.5, 106), *_FINGERS_MM],
    "2f85": [(37.5, 0, 42.5, 0, 101), (19.5, 0, 56, 66, 122), (13.6, 0, 74.2, 56, 115), *_FINGERS_MM],
}


def sample_range(start, end):
    return np.linspace(start, end, int(np.linalg.norm(np.subtract(end, start)) / SPACING_MM) + 2)


def sample_solid_of_revolution(origin, axis, profile):
    closed_profile = [(profile[0][0], 0), *profile, (profile[-1][0], 0)]
    rings = []
    for position, radius in np.concatenate([sample_range(*edge) for edge in pairwise(closed_profile)]):
        angles = sample_range(0, 2 * np.pi * radius) / max(radius, 1)
        rings.append(np.insert(radius * np.array([np.cos(angles), np.sin(angles)]), axis, position, axis=0).T)
    return np.concatenate(rings) + origin


def sample_box_pair(half_x, min_y, max_y, min_z, max_z):
    lower = (-half_x, min_y, min_z)
    upper = (half_x, max_y, max_z)
    points = np.array(list(product(*map(sample_range, lower, upper, strict=True))))
    surface = points[((points == lower) | (points == upper)).any(axis=1)]
    return np.concatenate([surface, surface * (1, -1, 1)])


@cache
def build_link_trees(model, gripper):
    """Return one KDTree of surface points, in metres, for each frame of the arm `model` with `gripper` mounted."""
    parts = [(frame, sample_solid_of_revolution(*solid)) for frame, *solid in LINKS_MM[model]]
    parts += [(6, sample_box_pair(*box)) for box in GRIPPERS_MM[gripper]]
    return [KDTree(np.concatenate([points for frame, points in parts if frame == index]) / 1000) for index in range(7)]


def compute_link_surfaces(arm, gripper, joints_rad):
    """Return the world pose and the KDTree of each link of `arm` with `gripper`, at the joint angles `joints_rad`."""
    frames = arm.world_from_base @ np.array([np.eye(4), *ur.compute_joint_frames(arm.model, joints_rad)])
    return list(zip(frames, build_link_trees(arm.model, gripper), strict=True))


def get_world_points_m(link):
    frame, tree = link
    return tree.data @ frame[:3, :3].T + frame[:3, 3]


def measure_distance_m(first_links, second_links, max_distance_m):
    """Return the minimum surface distance between `first_links` and `second_links`, capped at `max_distance_m`."""
    distance_m = max_distance_m
    points_m = np.concatenate([get_world_points_m(link) for link in first_links])
    for frame, tree in second_links:
        local_m = (points_m - frame[:3, 3]) @ frame[:3, :3]
        near_m = local_m[((local_m > tree.mins - distance_m) & (local_m < tree.maxes + distance_m)).all(axis=1)]
        distance_m = tree.query(near_m, distance_upper_bound=distance_m)[0].min(initial=distance_m)
    return distance_m
