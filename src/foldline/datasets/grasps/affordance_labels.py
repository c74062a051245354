"""Generate affordance labels by testing grasps on a hanging garment, both at rest and as the jaws push it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from foldline.affordance.network import MEASURE_COUNT
from foldline.affordance.side_view import (
    CENTRE_OFFSET_INDEX,
    OFFSET_COUNT,
    OFFSET_STEP_M,
    apply_depth_offset_m,
    count_cells_from_edge,
)
from foldline.cell.station_config import get_outward_sign
from foldline.cell.tool_poses import compute_side_grasp_poses, get_side_grasp_offset_m
from foldline.cloth.grasp_model import GraspMeasurement, GraspProbe
from foldline.cloth.simulation import FRAME_S
from foldline.cloth.solver import Cloth
from foldline.core.config import Count, CountOrZero, Settings
from foldline.core.geometry.transforms import make_pose, translate_pose
from foldline.core.gripper import MAX_LAYERS, GraspClass, GripperGeometry, Side
from foldline.datasets.grasps.ground_truth import find_observed_vertices, holds_intended_fabric
from foldline.perception.reachable_cells import ArmView
from foldline.sim.gripper import make_gripper_colliders
from foldline.sim.world import World
from foldline.skills.manipulator import APPROACH_SPEED_M_S

# The blocking area at which the blocking measure is 0.5.
_BLOCKING_SCALE_M2 = 0.003
# This is twice the minimum coverage, so that a grasp still holds if the garment has moved slightly.
_MIN_LABEL_COVERAGE = 0.6
# A sweep starts this far outside the garment's edge, which is measured within this many rows of the sweep.
_APPROACH_DISTANCE_M = 0.025
_EDGE_ROW_RADIUS = 4
# This fraction of the sweeps crosses the whole garment. The others stop this many cells behind its edge.
_FULL_SWEEP_FRACTION = 0.1
_SHORT_SWEEP_CELL_COUNT = 4
# The standard deviation of a sweep's depth offset, in steps.
_OFFSET_SIGMA_STEPS = 1.5


class AffordanceLabelSettings(Settings):
    """These settings define the size of the affordance dataset."""

    # The count of trials whose views are labelled for training.
    scenes: Count = 8
    # The count of trials of the validation split, and of the test split.
    held_out: Count = 1
    # The maximum count of views in each trial.
    rotations: Count = 10
    # The count of sweeps of the open jaws through the garment, in each view.
    sweeps: CountOrZero = 8


class SweptGrasp(NamedTuple):
    """This class holds the `measurement` of a grasp at the `cell` (row, column) and `offset_index` of a side view."""

    cell: tuple[int, int]
    offset_index: int
    measurement: GraspMeasurement


def label_view(
    world: World, view: ArmView, points_m: np.ndarray, swept_grasps: list[SweptGrasp]
) -> dict[str, np.ndarray]:
    """Return the network's inputs and the labels of `view`, which shows the garment of `world` as `points_m`.

    A cell is `good` if the arm can reach it without a collision, and then grasps one or two layers. `swept_grasps` add
    labels for the displaced cloth.
    """
    is_visible = view.view.point_indices >= 0
    grid_points_m = points_m[view.view.point_indices]
    garment = world.cloth.garment
    tool_pose = compute_side_grasp_poses(view.arm, np.zeros(3))[1]
    probe = GraspProbe(world.cloth.vertices_m, garment.mesh.faces, tool_pose, world.station.jaws)
    targets_m = grid_points_m[is_visible] + get_side_grasp_offset_m(view.arm)
    contacts = [probe.measure_grasp(target_m) for target_m in targets_m]
    is_good = is_visible.copy()
    is_good[is_visible] = [_is_successful_grasp(contact) for contact in contacts]
    measures = np.zeros((*is_visible.shape, MEASURE_COUNT), np.uint8)
    measures[is_visible] = 255 * np.reshape(
        [_compute_contact_metrics(contact) for contact in contacts], (-1, MEASURE_COUNT)
    )

    grasp_classes = np.full(is_visible.shape, -1, np.int8)
    offset_indices = np.zeros(is_visible.shape, np.int8)
    is_intended = np.full(is_visible.shape, -1, np.int8)
    aimed_vertices = find_observed_vertices(world, grid_points_m)
    for cell, offset_index, measurement in swept_grasps:
        grasp_classes[cell] = measurement.grasp
        offset_indices[cell] = offset_index
        is_intended[cell] = holds_intended_fabric(garment, measurement.vertices, aimed_vertices[cell])
    return {
        "depth_m": view.view.depth_m.astype(np.float16),
        "outline_m": view.outline_m.astype(np.float16),
        # On a symmetric station, the mirrored view of the left arm is a view of the right arm.
        "arm": np.array("right" if world.station.is_symmetric else view.arm),
        "good": is_good & view.is_reachable,
        "measures": measures,
        "swept": grasp_classes,
        "offset": offset_indices,
        "intended": is_intended,
    }


def sweep_garment(
    world: World,
    view: ArmView,
    points_m: np.ndarray,
    cell_weights: np.ndarray,
    sweep_count: int,
    rng: np.random.Generator,
) -> Iterator[SweptGrasp]:
    """Push the open jaws into copies of the garment of `world`, and yield the grasp at each cell that they pass.

    `view` shows the garment as `points_m`. `rng` samples up to `sweep_count` different rows and their depth offsets, in
    proportion to the highest of `cell_weights` near the edge.
    """
    grid_points_m = points_m[view.view.point_indices]
    is_visible = view.view.point_indices >= 0
    edge_distances = count_cells_from_edge(view.view.depth_m)
    edge_weights = np.where(view.is_near_edge, cell_weights, 0)
    row_weights = edge_weights.max(1)
    # Sorting by weight over an exponential variate samples without replacement.
    rows = np.argsort(-row_weights / rng.exponential(size=len(row_weights)))[:sweep_count]
    for row in rows[row_weights[rows] > 0]:
        offset_index = CENTRE_OFFSET_INDEX + _OFFSET_SIGMA_STEPS * rng.normal()
        line_m = apply_depth_offset_m(grid_points_m[row, edge_weights[row].argmax()], offset_index)
        # One sweep passes several cells of its row, each at its own depth offset.
        offset_indices = np.round((line_m[1] - grid_points_m[row, :, 1]) / OFFSET_STEP_M) + CENTRE_OFFSET_INDEX
        is_passed = is_visible[row] & (offset_indices >= 0) & (offset_indices < OFFSET_COUNT)
        if rng.random() > _FULL_SWEEP_FRACTION:
            is_passed &= edge_distances[row] <= _SHORT_SWEEP_CELL_COUNT
        columns = np.flatnonzero(is_passed)[::-1]
        if not len(columns):
            continue
        targets_m = [np.array([x_m, *line_m[1:]]) for x_m in grid_points_m[row, columns, 0]]
        edge_m = _compute_garment_extent_m(grid_points_m, is_visible, row, view.arm)
        measurements = _simulate_sweep(world.cloth.copy(), _plan_sweep(targets_m, edge_m, view.arm), world.station.jaws)
        for column, measurement in zip(columns, measurements, strict=True):
            yield SweptGrasp((row, column), int(offset_indices[column]), measurement)


def _is_successful_grasp(contact: GraspMeasurement) -> bool:
    return not contact.is_blocked and contact.grasp == GraspClass.GOOD and contact.coverage >= _MIN_LABEL_COVERAGE


def _compute_garment_extent_m(grid_points_m: np.ndarray, is_visible: np.ndarray, row: int, side: Side) -> float:
    """Return the garment's extent in metres along x towards the arm on `side`, in the grid rows around `row`.

    Points of `grid_points_m` where `is_visible` is False are ignored.
    """
    rows = slice(max(row - _EDGE_ROW_RADIUS, 0), row + _EDGE_ROW_RADIUS + 1)
    return max(get_outward_sign(side) * grid_points_m[rows][is_visible[rows], 0])


def _plan_sweep(targets_m: list[np.ndarray], edge_m: float, side: Side) -> np.ndarray:
    """Return the tool poses of a sweep by the arm on `side`: a start pose, then the grasp pose at each of `targets_m`.

    The start pose is outside `edge_m`, which is the garment's extent along x towards that arm.
    """
    grasp_poses = [compute_side_grasp_poses(side, target_m)[1] for target_m in targets_m]
    start_x_m = get_outward_sign(side) * (edge_m + _APPROACH_DISTANCE_M)
    start_pose = translate_pose(grasp_poses[0], (start_x_m - grasp_poses[0][0, 3], 0, 0))
    return np.array([start_pose, *grasp_poses])


def _simulate_sweep(cloth: Cloth, tool_poses: np.ndarray, jaws: GripperGeometry) -> list[GraspMeasurement]:
    """Move the open `jaws` through `cloth` along `tool_poses`. Return the grasp at each pose but the first."""
    step_m = APPROACH_SPEED_M_S * FRAME_S
    current_pose = tool_poses[0]
    measurements = []
    for target_pose in tool_poses[1:]:
        while (target_pose - current_pose)[:3, 3] @ current_pose[:3, 2] > step_m / 2:
            next_pose = current_pose @ make_pose((0, 0, step_m))
            cloth.step(make_gripper_colliders(jaws, jaws.opening_m, current_pose, next_pose))
            current_pose = next_pose
        probe = GraspProbe(cloth.vertices_m, cloth.garment.mesh.faces, current_pose, jaws)
        measurements.append(probe.measure_grasp(current_pose[:3, 3]))
    return measurements


def _compute_contact_metrics(contact: GraspMeasurement) -> tuple[float, ...]:
    """Return four metrics of `contact`, each from 0 to 1.

    They are the pad's coverage, the fraction of the pad with too many layers, a blocked flag and a blocking score.
    """
    thick_fraction = np.count_nonzero(contact.layers > MAX_LAYERS) / contact.layers.size
    blocking_score = contact.blocking_m2 / (contact.blocking_m2 + _BLOCKING_SCALE_M2)
    return contact.coverage, thick_fraction, float(contact.is_blocked), blocking_score
