"""Compute the side view of a hanging garment, with the part that the grasping arm can reach."""

from dataclasses import dataclass

import numpy as np

from foldline.affordance.side_view import SideView, count_cells_from_edge, make_side_view
from foldline.cell.reachability import can_side_grasp
from foldline.cell.station_config import Station, get_other_side, get_outward_sign
from foldline.cell.tool_poses import get_hang_pose
from foldline.core.gripper import Side
from foldline.core.io.files import Arrays
from foldline.perception.depth_segmentation import GarmentObservation

# Beyond this many cells from the silhouette's edge, a grasp mostly takes fabric that the jaws pushed ahead.
MAX_EDGE_DISTANCE_CELLS = 2


@dataclass(frozen=True)
class ArmView:
    """This class holds the side `view` of a hanging garment for the grasping `arm`, with maps of its cells."""

    arm: Side
    view: SideView
    # The estimated distance to the pattern's outline, or NaN.
    outline_m: np.ndarray
    is_reachable: np.ndarray

    @property
    def is_near_edge(self) -> np.ndarray:
        """Return a mask of the reachable cells at the edge of the silhouette that faces the arm."""
        return self.select_near_edge(MAX_EDGE_DISTANCE_CELLS)

    def select_near_edge(self, max_distance_cells: int) -> np.ndarray:
        """Return a mask of the reachable cells that are among the first `max_distance_cells` on the arm's approach."""
        return self.is_reachable & (count_cells_from_edge(self.view.depth_m) <= max_distance_cells)

    def get_network_inputs(self) -> Arrays:
        """Return this view as a batch of one for the affordance network."""
        return {"depth_m": self.view.depth_m[None], "outline_m": self.outline_m[None], "arm": np.array([self.arm])}


def make_arm_view(
    station: Station, side: Side, observation: GarmentObservation, outline_distances_m: np.ndarray
) -> ArmView:
    """Return the view of the hanging garment in `observation` for the grasping arm `side` of `station`.

    `outline_distances_m` has an entry for each point of `observation`.
    """
    hang_point_m = get_hang_pose(station, get_other_side(side))[:3, 3]
    view = make_side_view(observation.points_m, hang_point_m, get_outward_sign(side))
    is_reachable = view.point_indices >= 0
    is_reachable[is_reachable] = can_side_grasp(station, side, observation.points_m[view.point_indices[is_reachable]])
    return ArmView(side, view, view.sample_points(outline_distances_m), is_reachable)
