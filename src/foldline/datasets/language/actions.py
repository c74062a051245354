"""Segment a continuous demonstration into discrete actions, and classify each action as a fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from foldline.datasets.language.demonstrations import DemonstrationFrame
from foldline.datasets.language.oracle import FoldOracle, rotate_upright
from foldline.garments.garment import Garment
from foldline.language.folds import CORNERS, FOLDS, POSITIONS, REFINE, SLEEVE_FOLDS, Fold

TARGET_POINT_COUNT = 4
_MIN_FRAME_COUNT = 6
_MIN_DISPLACEMENT_M = 0.02
_FINGER_RADIUS_M = 0.014
# A move is a correction if it grasps the same fabric as the previous move, and is shorter by this ratio.
_SAME_FABRIC_DISTANCE_M = 0.04
_MAX_CORRECTION_RATIO = 0.6


@dataclass(frozen=True)
class DemonstratedGrasp:
    """A demonstrated grasp is one gripper's motion from the frame in which it closes to its last closed frame."""

    gripper_index: int
    first_frame_index: int
    last_frame_index: int
    # The held vertex that is nearest to the gripper.
    vertex: int
    # (pick, place) x target points x 2, on the table: the gripper, then the fabric between its jaws, then NaN.
    points_m: np.ndarray

    @property
    def length_m(self) -> float:
        """Return the distance from the pick point to the place point."""
        return float(np.linalg.norm(self.points_m[1, 0] - self.points_m[0, 0]))


def find_actions(frames: Sequence[DemonstrationFrame]) -> list[list[DemonstratedGrasp]]:
    """Return the actions in `frames`, each as a list of grasps that overlap in time.

    Grasps that last fewer than six frames or move less than 2 cm are omitted.
    """
    grasps = [*_find_grasps(frames, 0), *_find_grasps(frames, 1)]
    moving_grasps = [grasp for grasp in grasps if grasp.length_m >= _MIN_DISPLACEMENT_M]
    actions: list[list[DemonstratedGrasp]] = []
    for grasp in sorted(moving_grasps, key=lambda grasp: grasp.first_frame_index):
        if actions and grasp.first_frame_index <= max(other.last_frame_index for other in actions[-1]):
            actions[-1].append(grasp)
        else:
            actions.append([grasp])
    return actions


def classify_actions(
    actions: Sequence[Sequence[DemonstratedGrasp]],
    frames: Sequence[DemonstrationFrame],
    garment: Garment,
    oracle: FoldOracle,
    heading_rad: float,
) -> list[Fold]:
    """Return the fold that each of `actions` performs in the demonstration `frames`.

    The canonical coordinates of `garment` identify sleeve folds and corrections. All other folds are identified from
    the current corners, which `oracle` computes in the upright frame of a garment at `heading_rad`.
    """
    folds: list[Fold] = []
    previous_grasps: Sequence[DemonstratedGrasp] = []
    for grasps in actions:
        grasp = grasps[0]
        is_single_grasp = len(grasps) == 1
        if is_single_grasp and any(_is_correction(grasp, previous, garment) for previous in previous_grasps):
            folds.append(REFINE)
            continue
        previous_grasps = grasps
        if is_single_grasp and not garment.mesh.torso[grasp.vertex] and oracle.cuff_vertices:
            cuff_offsets = garment.canonical[list(oracle.cuff_vertices), 0] - garment.canonical[grasp.vertex, 0]
            folds.append(SLEEVE_FOLDS[np.abs(cuff_offsets).argmin()])
            continue
        vertices_m = rotate_upright(frames[grasp.first_frame_index - 1].vertices_m, heading_rad)
        endpoints = _normalise_endpoints(grasps, oracle.compute_corners_m(vertices_m), heading_rad)
        folds.append(_find_nearest_fold(endpoints, "side" if len(grasps) == 2 else "corner"))
    return folds


def _is_correction(grasp: DemonstratedGrasp, previous: DemonstratedGrasp, garment: Garment) -> bool:
    size_m = np.ptp(garment.mesh.flat_m, axis=0)
    distance_m = np.linalg.norm((garment.canonical[grasp.vertex] - garment.canonical[previous.vertex]) * size_m)
    return bool(distance_m < _SAME_FABRIC_DISTANCE_M and grasp.length_m < _MAX_CORRECTION_RATIO * previous.length_m)


def _normalise_endpoints(
    grasps: Sequence[DemonstratedGrasp], corners_m: dict[str, np.ndarray], heading_rad: float
) -> np.ndarray:
    """Return the mean pick and place points of `grasps`, in coordinates in which `corners_m` span -1 to 1.

    `corners_m` are in the upright frame of a garment that lies at `heading_rad`.
    """
    homogeneous_corners_m = np.array([(*corners_m[name], 1) for name in CORNERS])
    affine = np.linalg.lstsq(homogeneous_corners_m, np.array(list(CORNERS.values())), rcond=None)[0]
    endpoints_m = np.mean([grasp.points_m[:, 0] for grasp in grasps], axis=0)
    return rotate_upright(endpoints_m, heading_rad) @ affine[:2] + affine[2]


def _find_nearest_fold(endpoints: np.ndarray, family: str) -> Fold:
    """Return the fold of `family` nearest to the normalised `endpoints`. A side fold is compared by its crease."""
    if family == "side":
        displacement = endpoints[1] - endpoints[0]
        axis = np.eye(2)[np.abs(displacement).argmax()]
        source = -np.sign(displacement @ axis) * axis
        endpoints = np.array([source, endpoints.sum(0) * axis - source])
    candidates = (fold for fold in FOLDS if fold.family == family)
    return min(candidates, key=lambda fold: np.square(endpoints - [POSITIONS[name] for name in fold]).sum())


def _find_grasps(frames: Sequence[DemonstrationFrame], gripper_index: int) -> list[DemonstratedGrasp]:
    closed_flags = [frame.held_vertices[gripper_index] is not None for frame in frames]
    grasps = []
    for is_closed, group in groupby(range(len(frames)), key=lambda index: closed_flags[index]):
        indices = list(group)
        if is_closed and len(indices) >= _MIN_FRAME_COUNT:
            grasps.append(_measure_grasp(frames, gripper_index, indices[0], indices[-1]))
    return grasps


def _measure_grasp(
    frames: Sequence[DemonstrationFrame], gripper_index: int, first_index: int, last_index: int
) -> DemonstratedGrasp:
    end_frames = (frames[first_index], frames[last_index])
    positions_m = [np.array(frame.gripper_positions_m[gripper_index])[:2] for frame in end_frames]
    held_vertices = np.array(frames[first_index].held_vertices[gripper_index])
    distances_m = np.linalg.norm(frames[first_index].vertices_m[held_vertices, :2] - positions_m[0], axis=1)
    vertex_count = min(int(np.count_nonzero(distances_m < _FINGER_RADIUS_M)), TARGET_POINT_COUNT - 1)
    finger_vertices = held_vertices[distances_m.argsort()][:vertex_count]
    points_m = np.full((2, TARGET_POINT_COUNT, 2), np.nan)
    for index, frame in enumerate(end_frames):
        points_m[index, : vertex_count + 1] = np.vstack([positions_m[index], frame.vertices_m[finger_vertices, :2]])
    nearest_vertex = int(held_vertices[distances_m.argmin()])
    return DemonstratedGrasp(gripper_index, first_index, last_index, nearest_vertex, points_m)
