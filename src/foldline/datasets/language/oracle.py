"""Compute oracle picks and places from a garment's ground-truth state, for demonstrations and success criteria only.

Points are in the plane of the table, rotated so that the garment is upright.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from foldline.core.geometry.primitives import fold_points
from foldline.core.geometry.transforms import make_rotation
from foldline.garments.garment import GARMENT_CLASSES, Garment, GarmentSettings, sample_garment
from foldline.language.folds import CORNERS, IDLE_ACTION, OPPOSITE, REFINE, SIDES, Fold, GarmentType

# A corner is the mean of the fabric within about this distance of the outermost vertex.
_CORNER_SMOOTHING_M = 0.004
_MIN_CUFF_OVERHANG_M = 0.015
_MIN_CORRECTION_M = 0.06
_SQUARE_TOWEL_PROBABILITY = 0.25
# An action and the cuff vertices are both ordered left, then right.
_SIDE_INDICES = {"left": 0, "right": 1}


def sample_garment_by_type(garment_type: GarmentType, settings: GarmentSettings, rng: np.random.Generator) -> Garment:
    """Return a garment of `garment_type`, sampled with `rng` from `settings` regardless of their class weights."""
    towel_class = "square" if rng.random() < _SQUARE_TOWEL_PROBABILITY else "rectangle"
    selected_class = {"towel": towel_class, "sleeveless": "shirt"}.get(garment_type, garment_type)
    sections = settings.model_dump()
    for class_name in GARMENT_CLASSES:
        sections[class_name]["share"] = 1.0 if class_name == selected_class else 0.0
    sections["shirt"]["sleeveless_share"] = 1.0 if garment_type == "sleeveless" else 0.0
    return sample_garment(GarmentSettings.model_validate(sections), rng)


def compute_garment_heading_rad(garment: Garment, vertices_m: np.ndarray) -> float:
    """Return the rotation from upright of the flat `garment` whose vertices are at `vertices_m`.

    A towel's top is the edge furthest from the camera.
    """
    pattern_offsets_m = garment.mesh.flat_m - garment.mesh.flat_m.mean(0)
    table_offsets_m = vertices_m[:, :2] - vertices_m[:, :2].mean(0)
    up_x, up_y = np.linalg.lstsq(pattern_offsets_m, table_offsets_m, rcond=None)[0][1]
    heading_rad = float(np.arctan2(-up_x, up_y))
    if GARMENT_CLASSES[garment.class_name].is_single_layer:
        return (heading_rad + np.pi / 4) % (np.pi / 2) - np.pi / 4
    return heading_rad


def rotate_upright(points_m: np.ndarray, heading_rad: float) -> np.ndarray:
    """Return the x and y of `points_m` in the upright frame of a garment that lies at `heading_rad`."""
    return points_m[..., :2] @ make_rotation("z", heading_rad)[:2, :2]


@dataclass(frozen=True)
class FoldOracle:
    """This oracle computes the ideal action of any fold on one garment."""

    torso_mask: np.ndarray
    # The vertices at the centres of the left and the right cuff, or none if there are no sleeves.
    cuff_vertices: tuple[int, ...]

    @classmethod
    def from_garment(cls, garment: Garment, initial_points_m: np.ndarray) -> FoldOracle:
        """Return the oracle for `garment`.

        The upright vertices `initial_points_m` define left and right, regardless of which face is up.
        """
        sleeves = [piece for piece in garment.pattern.pieces if piece.part == "sleeve"]
        cuff_edges = [edge for sleeve in sleeves for edge in sleeve.edges if edge.finish != "seam"]
        cuff_vertices = {garment.find_nearest_vertex(edge.points_m.mean(0)) for edge in cuff_edges}
        return cls(garment.mesh.torso, tuple(sorted(cuff_vertices, key=lambda vertex: initial_points_m[vertex, 0])))

    def compute_action(
        self, fold: Fold, points_m: np.ndarray, previous_goals_m: dict[int, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the action of `fold` on the upright vertices `points_m`, in the layout of `IDLE_ACTION`.

        `previous_goals_m` maps each vertex that the previous fold carried to its intended position.
        """
        action_m = IDLE_ACTION.copy()
        corners_m = self.compute_corners_m(points_m)
        centre_m = np.mean(list(corners_m.values()), axis=0)
        if fold == REFINE:
            moves_m = [(points_m[vertex], goal_m) for vertex, goal_m in (previous_goals_m or {}).items()]
            errors_m = [np.linalg.norm(goal_m - point_m) for point_m, goal_m in moves_m]
            if errors_m and max(errors_m) > _MIN_CORRECTION_M:
                pick_m, place_m = moves_m[np.argmax(errors_m)]
                side = "right" if place_m[0] > centre_m[0] else "left"
                action_m[_SIDE_INDICES[side]] = pick_m, place_m
        elif fold.family == "sleeve":
            side = fold.source.split()[0]
            cuff_m = self._find_overhanging_cuff_m(side, points_m)
            if cuff_m is not None:
                mirrored_x_m = 2 * self._compute_edge_x_m(side, points_m) - cuff_m[0]
                action_m[_SIDE_INDICES[side]] = cuff_m, (mirrored_x_m, cuff_m[1])
        elif fold.family == "corner":
            side = fold.source.split()[1]
            action_m[_SIDE_INDICES[side]] = corners_m[fold.source], corners_m.get(fold.goal, centre_m)
        else:
            action_m[:] = self._compute_side_action(fold, points_m, corners_m)
        return action_m

    def compute_corners_m(self, points_m: np.ndarray) -> dict[str, np.ndarray]:
        """Return the four corners of the torso in the upright vertices `points_m`, keyed by name."""
        torso_m = points_m[self.torso_mask]
        return {
            name: softmax(torso_m @ direction / _CORNER_SMOOTHING_M) @ torso_m for name, direction in CORNERS.items()
        }

    def _compute_side_action(self, fold: Fold, points_m: np.ndarray, corners_m: dict[str, np.ndarray]) -> np.ndarray:
        source_m = np.array([corner_m for name, corner_m in corners_m.items() if fold.source in name])
        opposite_m = np.array([corner_m for name, corner_m in corners_m.items() if OPPOSITE[fold.source] in name])
        goal_m = (source_m + opposite_m) / 2 if fold.goal == "middle" else opposite_m
        picks_m = source_m.copy()
        if fold.source in ("left", "right"):
            cuff_m = self._find_overhanging_cuff_m(fold.source, points_m)
            if cuff_m is not None:
                picks_m[0] = cuff_m
        return np.stack([picks_m, fold_points(picks_m, source_m, goal_m)], axis=1)

    def _compute_edge_x_m(self, side: str, points_m: np.ndarray) -> float:
        return float(np.quantile(points_m[self.torso_mask, 0], 0.98 if side == "right" else 0.02))

    def _find_overhanging_cuff_m(self, side: str, points_m: np.ndarray) -> np.ndarray | None:
        """Return the position of the cuff on `side` among the upright vertices `points_m`.

        Return None if there is no cuff, or if it does not extend beyond that edge of the torso.
        """
        if not self.cuff_vertices:
            return None
        cuff_m = points_m[self.cuff_vertices[_SIDE_INDICES[side]]]
        overhang_m = SIDES[side][0] * (cuff_m[0] - self._compute_edge_x_m(side, points_m))
        return cuff_m if overhang_m > _MIN_CUFF_OVERHANG_M else None
