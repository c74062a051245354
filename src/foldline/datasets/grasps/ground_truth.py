"""Find, from the simulator's state, the fabric that a grasp was aimed at, and whether the grasp took it."""

import numpy as np
from scipy.spatial import KDTree

from foldline.core.geometry.transforms import transform_points
from foldline.core.gripper import Side
from foldline.garments.garment import Garment
from foldline.sim.world import World

# A grasp holds the intended fabric if all its vertices are within this flat-pattern distance of the aimed one.
INTENDED_FABRIC_RADIUS_M = 0.07


class GraspGroundTruth:
    """This class labels each executed grasp from the state of `world`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._aimed_vertex = 0

    def record_aim(self, point_m: np.ndarray) -> None:
        """Store the fabric that the camera sees at `point_m` as the target of the next grasp."""
        self._aimed_vertex = int(find_observed_vertices(self._world, point_m))

    def get_labels(self, side: Side) -> dict[str, int]:
        """Return the class of the last grasp of the arm `side`, and whether it took the intended fabric."""
        gripper = self._world.grippers[side]
        is_intended = holds_intended_fabric(self._world.cloth.garment, gripper.grasped_vertices, self._aimed_vertex)
        return {"true_grasp": int(gripper.grasp), "true_intended": int(is_intended)}


def find_observed_vertices(world: World, points_m: np.ndarray) -> np.ndarray:
    """Return the cloth vertex of `world` that the camera sees at each of `points_m`, in the calibrated world frame."""
    calibrated_pose = world.station.camera.pinhole.world_from_camera
    true_from_calibrated = world.camera.ground_truth.world_from_camera @ np.linalg.inv(calibrated_pose)
    return KDTree(world.cloth.vertices_m).query(transform_points(true_from_calibrated, points_m))[1]


def holds_intended_fabric(garment: Garment, grasped_vertices: np.ndarray, aimed_vertex: int) -> bool:
    """Return whether there are `grasped_vertices` of `garment`, and all of them are near `aimed_vertex`."""
    flat_m = garment.mesh.flat_m
    distances_m = np.linalg.norm(flat_m[grasped_vertices] - flat_m[aimed_vertex], axis=1)
    return bool(len(distances_m)) and bool(distances_m.max() <= INTENDED_FABRIC_RADIUS_M)
