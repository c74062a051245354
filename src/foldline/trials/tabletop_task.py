"""This module defines the initial states and properties that the tasks on flat garments share."""

import numpy as np

from foldline.cloth.handling import grasp_vertex, move_attachments, sample_exposed_vertex, sample_flat_vertices
from foldline.cloth.solver import Cloth
from foldline.core.geometry.transforms import normalise_vectors
from foldline.garments.garment import Garment
from foldline.policies.failures import Failure, FailureType
from foldline.trials.in_air_criteria import REST_TIMES_S
from foldline.trials.tabletop_criteria import compute_coverage
from foldline.trials.video import OVERHEAD_CAMERA

_MAX_CENTRE_OFFSET_M = 0.05
# The last pull overshoots this, which leaves a coverage of about 0.7.
_RUMPLED_COVERAGE = 0.74
_PULL_DISTANCE_RANGE_M = (0.05, 0.12)
_PULL_DIRECTION_NOISE = 0.6
# The fraction of the pull's distance, and the height, at each waypoint.
_PULL_WAYPOINTS = ((0.5, 0.05), (1, 0.03))


class TabletopTask:
    """This base class defines the properties of every task that starts from a garment spread on the table."""

    # Records, real stations and flows use one name for plans and for instructions.
    name = "imitate"
    starts_crumpled = False
    rest_time_s = REST_TIMES_S["fold"]
    snapshot_states = ("placing",)
    final_camera = OVERHEAD_CAMERA


def label_fault(abort: Failure) -> Failure:
    """Return `abort` as a `FAULT` failure with the message prefix "fault", if a device or the solver caused it.

    Any other failure is returned unchanged.
    """
    if abort.type in (FailureType.FAULT, FailureType.SOLVER_DIVERGED):
        return Failure.from_type(FailureType.FAULT, abort.message)
    return abort


def sample_flat_placement_m(garment: Garment, rng: np.random.Generator) -> np.ndarray:
    """Return the (n, 3) vertices of `garment` lying flat near the table's centre, at a yaw and offset from `rng`."""
    vertices_m = sample_flat_vertices(garment, rng)
    offset_m = rng.uniform(-_MAX_CENTRE_OFFSET_M, _MAX_CENTRE_OFFSET_M, 2)
    return vertices_m + np.append(offset_m, 0)


def wrinkle_garment(garment: Garment, vertices_m: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the (n, 3) vertices of `garment` in metres, after wrinkling it from the flat positions `vertices_m`.

    Points that `rng` samples are pulled inwards until the garment covers about 70% of its flat area.
    """
    cloth = Cloth(garment, vertices_m)
    while compute_coverage(garment, cloth.vertices_m) > _RUMPLED_COVERAGE:
        attachment = grasp_vertex(cloth, sample_exposed_vertex(cloth, rng))
        start_m = attachment.targets_m.mean(0)
        distance_m = rng.uniform(*_PULL_DISTANCE_RANGE_M)
        direction = normalise_vectors(cloth.vertices_m.mean(0) - start_m) + rng.normal(0, _PULL_DIRECTION_NOISE, 3)
        displacement_m = distance_m * normalise_vectors(direction * (1, 1, 0))
        for fraction, height_m in _PULL_WAYPOINTS:
            move_attachments(cloth, [attachment], [start_m + fraction * displacement_m + (0, 0, height_m)])
        cloth.release_attachment(attachment)
        cloth.advance_time(0.3)
    cloth.advance_time(0.5)
    return cloth.vertices_m
