"""Compute the affordance network's input, a horizontal depth map of a hanging garment.

The map is oriented with the grasping arm on the right.
"""

from dataclasses import dataclass

import numpy as np

ROW_COUNT = 96
COLUMN_COUNT = 48
CELL_SIZE_M = 0.01
# The jaws close at one of these depth offsets from a cell's fabric. A higher index is further from the camera.
OFFSET_COUNT = 7
OFFSET_STEP_M = 0.008
CENTRE_OFFSET_INDEX = OFFSET_COUNT // 2


@dataclass(frozen=True)
class SideView:
    """This class is an orthographic depth map of ROW_COUNT x COLUMN_COUNT cells."""

    # The distance of each cell's fabric behind the hanging axis, or NaN for an empty cell.
    depth_m: np.ndarray
    # The index of each cell's representative point, or -1 for an empty cell.
    point_indices: np.ndarray

    def sample_points(self, values: np.ndarray) -> np.ndarray:
        """Return the entry of the per-point `values` for each cell, or NaN for an empty cell."""
        cell_values = values[self.point_indices].astype(np.float32)
        cell_values[self.point_indices < 0] = np.nan
        return cell_values


def count_cells_from_edge(depth_m: np.ndarray) -> np.ndarray:
    """Return how many fabric cells of the side view `depth_m` the gripper enters to reach each cell, including it."""
    return np.isfinite(depth_m)[..., ::-1].cumsum(-1)[..., ::-1]


def apply_depth_offset_m(points_m: np.ndarray, offset_indices: np.ndarray | float) -> np.ndarray:
    """Return the world positions `points_m`, moved away from the camera by the depth offsets of `offset_indices`."""
    offsets_m = (np.asarray(offset_indices) - CENTRE_OFFSET_INDEX) * OFFSET_STEP_M
    return points_m + offsets_m[..., None] * (0, 1, 0)


def make_side_view(points_m: np.ndarray, hang_point_m: np.ndarray, arm_x_sign: int) -> SideView:
    """Return the side view of the n x 3 garment `points_m`, with `hang_point_m` at the centre of its top edge.

    `arm_x_sign` is the grasping arm's direction along x. It mirrors the view, so that one network serves both arms.
    """
    x, y, z = (points_m - hang_point_m).T
    rows = np.floor(-z / CELL_SIZE_M).astype(int)
    columns = np.floor(x * arm_x_sign / CELL_SIZE_M + COLUMN_COUNT / 2).astype(int)
    cells = rows * COLUMN_COUNT + columns
    inside_indices = np.flatnonzero((rows >= 0) & (rows < ROW_COUNT) & (columns >= 0) & (columns < COLUMN_COUNT))
    sorted_indices = inside_indices[np.lexsort((y[inside_indices], cells[inside_indices]))]
    occupied_cells, starts, counts = np.unique(cells[sorted_indices], return_index=True, return_counts=True)
    # The median is an actual point even where a cell straddles two surfaces.
    median_indices = sorted_indices[starts + counts // 2]
    point_indices = np.full(ROW_COUNT * COLUMN_COUNT, -1)
    point_indices[occupied_cells] = median_indices
    depth_m = np.full(ROW_COUNT * COLUMN_COUNT, np.nan, np.float32)
    depth_m[occupied_cells] = y[median_indices]
    return SideView(depth_m.reshape(ROW_COUNT, COLUMN_COUNT), point_indices.reshape(ROW_COUNT, COLUMN_COUNT))
