"""This module defines a geometric model that predicts the fabric's positions after each fold of a flat garment."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from foldline.core.geometry.primitives import compute_planar_cross_product, fold_points
from foldline.core.geometry.transforms import fit_planar_transform, normalise_vectors
from foldline.descriptors.template_fit import TemplateFit
from foldline.planning.plan import Plan


@dataclass(frozen=True)
class FoldModelTuning:
    """These settings define the thresholds that classify a fold, and the iteration count of the alignment."""

    # The number of iterative-closest-point iterations.
    alignment_iterations: int = 6
    # A step is stacked if more than this fraction of the fabric that it moves was folded before.
    stacked_fraction: float = 0.25
    # The distance along the crease over which fabric follows one gripper, as a fraction of the step's length.
    following_fraction: float = 0.8
    # The width of the widest strip that springs back, as a fraction of the step's length.
    narrow_strip_fraction: float = 0.22


_TUNING = FoldModelTuning()


@dataclass(frozen=True)
class FoldModel:
    """This class holds a garment's fabric as N x 2 points, and its remaining steps.

    All positions share one unit and plane.
    """

    fabric: np.ndarray
    # Each step is 2 x grippers x 2: its picks, then its places.
    steps: list[np.ndarray]
    # Whether each point of the fabric, or all of it, has been folded over.
    is_folded: np.ndarray | bool = False

    @classmethod
    def from_plan(cls, plan: Plan, layout: TemplateFit) -> FoldModel:
        """Return the model of `plan` on the garment that the template fit `layout` describes, in image pixels.

        Using one fit for all steps makes left and right consistent across them.
        """
        return cls(layout.pixels, [step.locate_action(layout.to_pixels, layout.down_direction) for step in plan.steps])

    @property
    def is_stacked(self) -> bool:
        """Return whether over 25% of the fabric that the next step moves is already folded."""
        is_moved = self._compute_moved_mask()
        return bool((is_moved & self.is_folded).sum() > _TUNING.stacked_fraction * is_moved.sum())

    @property
    def narrow_strip_side(self) -> int:
        """Return on which side of a single gripper's path the next step folds a long, narrow strip.

        The value is 1 for left, -1 for right, and 0 if there is no such strip or the step uses two grippers.
        """
        picks, places = self.steps[0]
        moved_fabric = self.fabric[self._compute_moved_mask()]
        if len(picks) > 1 or not len(moved_fabric):
            return 0
        displacement = places[0] - picks[0]
        direction = normalise_vectors(displacement)
        length = np.linalg.norm(displacement)
        crease_offsets = compute_planar_cross_product(direction, moved_fabric - picks[0])
        is_far = np.abs(crease_offsets) > _TUNING.following_fraction * length
        if not is_far.any():
            return 0
        strip_width = (((picks[0] + places[0]) / 2 - moved_fabric[is_far]) @ direction).max()
        return int(np.sign(crease_offsets[is_far].sum())) if strip_width < _TUNING.narrow_strip_fraction * length else 0

    def map_points(self, function: Callable[[np.ndarray], np.ndarray]) -> FoldModel:
        """Return a copy with `function`, which maps N x 2 points, applied to the fabric and to all steps."""
        steps = [function(step.reshape(-1, 2)).reshape(step.shape) for step in self.steps]
        return replace(self, fabric=function(self.fabric), steps=steps)

    def apply_first_step(self) -> FoldModel:
        """Return the model after its first step, with the remaining steps folded along with the fabric."""
        remainder = FoldModel(self.fabric, self.steps[1:], self._compute_moved_mask() | self.is_folded)
        return remainder.map_points(lambda points: fold_points(points, *self.steps[0]))

    def compute_actions(self) -> list[np.ndarray]:
        """Return each step's picks and places (2 x grippers x 2), transformed by the folds that precede it."""
        return [self.steps[0], *self.apply_first_step().compute_actions()] if self.steps else []

    def align_with_points(self, observed_points: np.ndarray) -> FoldModel:
        """Return the model rigidly aligned with `observed_points` (N x 2), to follow a garment that has shifted."""
        model = self
        observed_tree = KDTree(observed_points)
        for _ in range(_TUNING.alignment_iterations):
            _, observed_indices = observed_tree.query(model.fabric)
            _, model_indices = KDTree(model.fabric).query(observed_points)
            source_points = np.vstack([model.fabric, model.fabric[model_indices]])
            target_points = np.vstack([observed_points[observed_indices], observed_points])
            model = model.map_points(fit_planar_transform(source_points, target_points))
        return model

    def _compute_moved_mask(self) -> np.ndarray:
        return (fold_points(self.fabric, *self.steps[0]) != self.fabric).any(1)
