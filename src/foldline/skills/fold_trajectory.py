"""This module implements gripper trajectories that fold fabric over on the table, ranked by cost."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.cell.station_config import get_outward_sign
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors
from foldline.core.gripper import Side


class _Release(NamedTuple):
    cost: float
    lean_rad: float
    tilt_rad: float
    height_m: float


@dataclass(frozen=True)
class FoldTrajectoryTuning:
    """These settings define the shape of a fold trajectory, and the alternatives for unreachable targets."""

    # The waypoints' progress and height, both as fractions of the distance.
    arc: tuple[tuple[float, float], ...] = ((0.3, 0.14), (0.5, 0.21), (0.8, 0.19), (1, 0))
    # The length of fabric that the bend and the release height consume.
    bend_allowance_m: float = 0.037
    # The progress at which the rotation about the vertical is complete.
    yaw_end_progress: float = 0.75
    # The release poses, from the one that folds best to the one that reaches furthest.
    releases: tuple[_Release, ...] = (
        _Release(cost=0, lean_rad=0.55, tilt_rad=0, height_m=0.044),
        _Release(cost=0.05, lean_rad=0, tilt_rad=0, height_m=0.044),
        _Release(cost=0.25, lean_rad=0, tilt_rad=0.5, height_m=0.05),
        _Release(cost=0.5, lean_rad=0, tilt_rad=1.0, height_m=0.065),
        _Release(cost=0.6, lean_rad=0, tilt_rad=1.1, height_m=0.12),
    )
    # The distances by which the garment may be dragged back first. Each costs 1 per metre.
    drag_distances_m: tuple[float, ...] = (0, 0.06, 0.12, 0.18, 0.24)
    # The gripper's height while it drags.
    drag_height_m: float = 0.03
    # The distances by which the release may fall short of the target.
    shortfalls_m: tuple[float, ...] = (0, 0.03, 0.07, 0.15)
    # A shortfall leaves the fold incomplete, so it costs more than a drag.
    shortfall_cost_per_m: float = 5


_TUNING = FoldTrajectoryTuning()


@dataclass(frozen=True, order=True)
class FoldTrajectory:
    """This class holds the parameters of one gripper's motion from a pick to a place. Instances sort by cost."""

    cost: float
    # Leaning towards the place turns the fabric over.
    lean_rad: float
    # Tilting away from the arm's base extends the reach.
    tilt_rad: float
    release_height_m: float
    # The distance by which the whole garment is first dragged back.
    drag_m: float
    # The distance from the place at which the fabric is released.
    shortfall_m: float

    def compute_path(
        self, side: Side, start_pose: np.ndarray, place_m: np.ndarray, yaw_rad: float = 0.0
    ) -> list[np.ndarray]:
        """Return the tool poses with which the arm `side` folds fabric from `start_pose` towards `place_m` (x, y).

        The tool rotates by `yaw_rad` about the vertical along the path.
        """
        start_rotation = start_pose[:3, :3]
        displacement_m = place_m - start_pose[:2, 3]
        direction = normalise_vectors(displacement_m)
        origin_m = start_pose[:2, 3] - self.drag_m * direction
        length_m = max(float(np.linalg.norm(displacement_m)) - self.shortfall_m - _TUNING.bend_allowance_m, 0.0)
        lean_vector_rad = self.lean_rad * np.array([-direction[1], direction[0], 0])
        rotation_vector_rad = lean_vector_rad + np.array([0, get_outward_sign(side) * self.tilt_rad, 0])

        path = []
        if self.drag_m > 0:
            path.append(make_pose((*origin_m, _TUNING.drag_height_m), start_rotation))
        for progress, height_fraction in _TUNING.arc:
            position_m = origin_m + progress * length_m * direction
            height_m = self.release_height_m + height_fraction * length_m
            lean_rotation = Rotation.from_rotvec(progress * rotation_vector_rad).as_matrix()
            yaw_rotation = make_rotation("z", min(progress / _TUNING.yaw_end_progress, 1) * yaw_rad)
            path.append(make_pose((*position_m, height_m), lean_rotation @ yaw_rotation @ start_rotation))
        return path


# In order of increasing cost.
FOLD_TRAJECTORIES = sorted(
    FoldTrajectory(
        cost=release.cost + drag_m + _TUNING.shortfall_cost_per_m * shortfall_m,
        lean_rad=release.lean_rad,
        tilt_rad=release.tilt_rad,
        release_height_m=release.height_m,
        drag_m=drag_m,
        shortfall_m=shortfall_m,
    )
    for release, drag_m, shortfall_m in product(_TUNING.releases, _TUNING.drag_distances_m, _TUNING.shortfalls_m)
)
