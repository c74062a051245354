"""Fold and hang a flat shirt in the simulated cell, with grasp targets from the ground-truth state.

This is not a policy. It shows what the arms, the cloth and the success criteria allow when perception is perfect.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.station_config import Station, get_outward_sign
from foldline.cell.tool_poses import compute_pick_poses, get_fold_pose
from foldline.cloth.simulation import laid_flat
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import make_rotation, normalise_vectors
from foldline.core.gripper import SIDES
from foldline.garments.garment import Garment
from foldline.policies.settings import PolicySettings
from foldline.sim.world import World
from foldline.skills.fold_from_air import fold_from_air, measure_hanging_length_m
from foldline.skills.hang_on_peg import hang_on_peg
from foldline.skills.manipulator import Manipulator
from foldline.skills.tension import tension_garment
from foldline.trials.in_air_criteria import REST_TIMES_S, find_viable_pair, is_folded, is_hung

_GRASP_INSET_M = 0.025
_GRASP_Y_M = -0.1


def scripted_fold(station: Station, garment: Garment, region: str, rng: np.random.Generator) -> tuple[bool, World]:
    """Fold `garment` in a simulation of `station` that `rng` randomises, and return the success and the final world.

    The arms grasp it at the keypoints of `region`, which is "shoulder" or "bottom".
    """
    with _grasp_and_tension(station, garment, region, rng) as (manipulator, world):
        is_viable = find_viable_pair(garment, world.grasped_vertices) == f"{region}_to_{region}"
        length_m = measure_hanging_length_m(manipulator, world.cloth.vertices_m[garment.mesh.torso])
        fold_from_air(
            manipulator, length_m, region == "shoulder", lambda: manipulator.observe_garment(colour=False).points_m
        )
        world.sleep(REST_TIMES_S["fold"])
        return is_viable and is_folded(garment, world.cloth.vertices_m), world


def scripted_hang(station: Station, garment: Garment, rng: np.random.Generator) -> tuple[bool, World]:
    """Hang `garment` by its shoulders on the peg of `station`, and return the success and the final world.

    `rng` randomises the simulation. Raise an InputError if the station has no peg.
    """
    if station.peg is None:
        raise InputError(f"The station '{station.name}' has no peg. Add one to its file.")
    with _grasp_and_tension(station, garment, "shoulder", rng) as (manipulator, world):
        grasped_vertices = world.grasped_vertices
        hang_on_peg(manipulator)
        world.sleep(REST_TIMES_S["hang"])
        return is_hung(garment, grasped_vertices, world.cloth.vertices_m, station.peg), world


@contextmanager
def _grasp_and_tension(
    station: Station, garment: Garment, region: str, rng: np.random.Generator
) -> Iterator[tuple[Manipulator, World]]:
    is_by_shoulders = region == "shoulder"
    vertices_m = laid_flat(garment) @ make_rotation("z", np.pi if is_by_shoulders else 0)
    inset_m = _GRASP_INSET_M * normalise_vectors((-1, -1 if is_by_shoulders else 1))
    grasp_m = vertices_m[garment.find_nearest_vertex(garment.pattern.keypoints_m[f"{region}_right"] + inset_m)]
    vertices_m[:, 1] -= grasp_m[1] - _GRASP_Y_M
    with open_simulated_cell(station, garment, rng, vertices_m) as (cell, world):
        manipulator = Manipulator(cell, None)
        picks_m = {side: np.array([get_outward_sign(side) * abs(grasp_m[0]), _GRASP_Y_M, 0]) for side in SIDES}
        cell.move_tools({side: compute_pick_poses(station, side, picks_m[side]) for side in SIDES})
        manipulator.close_grippers(*SIDES)
        span_m = 2 * picks_m["right"][0]
        cell.move_tools({side: [get_fold_pose(station, side, span_m)] for side in SIDES})
        tension_garment(manipulator, "left", PolicySettings())
        yield manipulator, world
