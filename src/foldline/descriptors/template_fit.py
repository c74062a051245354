"""Implement the mapping between a photo of a roughly flat garment and its template, with left and right disambiguated.

Descriptors cannot distinguish symmetric points. One fit over the whole garment assigns a side to all points at once.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from scipy.special import softmax

from foldline.core.errors import InputError
from foldline.core.geometry.transforms import normalise_vectors
from foldline.descriptors.categories import UnsupportedObjectError
from foldline.descriptors.photo import DescribedPhoto
from foldline.garments.garment_class import GarmentClass

_MIN_CELL_COUNT = 30
_MAX_CELL_COUNT = 900
_HEADING_COUNT = 12
_ITERATION_COUNT = 8
# The error on the template at which a match has half weight.
_OUTLIER_SCALE_M = 0.06
# The width on the template of the Gaussian kernel that interpolates the affine fit's residuals.
_KERNEL_SIGMA_M = 0.025


@dataclass(frozen=True)
class TemplateFit:
    """This class is an affine fit of a template to a photo, with point correspondences that correct it locally."""

    garment_class: GarmentClass
    # Points of the image, and their canonical coordinates.
    pixels: np.ndarray
    canonical: np.ndarray
    # 3 x 2, from homogeneous canonical coordinates to pixels.
    affine: np.ndarray

    @staticmethod
    def check_photo(photo: DescribedPhoto) -> None:
        """Raise InputError if `photo` shows an unsupported object, or too few garment cells to fit."""
        if photo.rejection_reason is not None:
            raise UnsupportedObjectError(photo.rejection_reason)
        if photo.garment_mask.sum() < _MIN_CELL_COUNT:
            raise InputError("No garment was found. Show all of it, on a plain surface.")

    @classmethod
    def from_photo(cls, photo: DescribedPhoto) -> TemplateFit:
        """Return the fit of the template to the garment in `photo`, assuming that its front faces the camera."""
        cls.check_photo(photo)
        descriptor_map = photo.descriptor_map
        garment_class = descriptor_map.template_grid.garment_class
        pixels = descriptor_map.grid_px[photo.garment_mask]
        if garment_class.is_single_layer:
            # The interior of a plain sheet has no features, so its outline is fitted instead.
            corners_px = cv2.boxPoints(cv2.minAreaRect(pixels.astype(np.float32)))
            affine = _fit_affine(np.array([(0, 0), (1, 0), (1, 1), (0, 1)]), corners_px, np.ones(4))
            return cls(garment_class, pixels, _apply_inverse_affine(affine, pixels), affine)
        stride = len(pixels) // _MAX_CELL_COUNT + 1
        pixels = pixels[::stride]
        symmetric_points = np.array(
            garment_class.get_symmetric_points(descriptor_map.match_cells(photo.garment_mask).canonical[::stride])
        )
        headings_rad = [np.pi * index / _HEADING_COUNT for index in range(_HEADING_COUNT)]
        assignments = [_assign_sides(garment_class, pixels, symmetric_points, heading) for heading in headings_rad]
        best = max(assignments, key=lambda assignment: assignment.score)
        template_fit = cls(garment_class, pixels, best.canonical, best.affine)
        is_front_view = np.linalg.det(best.affine[:2]) > 0
        return template_fit if is_front_view else template_fit.get_symmetric_fits()[1]

    @property
    def down_direction(self) -> np.ndarray:
        """Return the unit vector in the image from the garment's top to its bottom."""
        return normalise_vectors(self.affine[1])

    def get_symmetric_fits(self) -> list[TemplateFit]:
        """Return one equivalent fit for each symmetry of the garment class."""
        fits = []
        for symmetry, canonical in zip(
            self.garment_class.symmetries, self.garment_class.get_symmetric_points(self.canonical), strict=True
        ):
            linear = symmetry @ self.affine[:2]
            translation = self.affine[2] + np.full(2, 0.5) @ (self.affine[:2] - linear)
            fits.append(replace(self, canonical=canonical, affine=np.vstack([linear, translation])))
        return fits

    def to_pixels(self, canonical: ArrayLike) -> np.ndarray:
        """Return the n x 2 image pixels of the template points `canonical`.

        The residuals of nearby correspondences correct the affine fit, because sleeve angles vary.
        """
        points = np.reshape(canonical, (-1, 2))
        residuals_px = self.pixels - _apply_affine(self.affine, self.canonical)
        return _apply_affine(self.affine, points) + self._compute_kernel_weights(points, self.canonical) @ residuals_px

    def to_canonical(self, pixels: ArrayLike) -> np.ndarray:
        """Return the n x 2 canonical coordinates of the image `pixels`, clipped to the unit square."""
        estimates = _apply_inverse_affine(self.affine, np.reshape(pixels, (-1, 2)))
        anchors = _apply_inverse_affine(self.affine, np.reshape(self.pixels, (-1, 2)))
        corrections = self._compute_kernel_weights(estimates, anchors) @ (self.canonical - anchors)
        return np.clip(estimates + corrections, 0, 1)

    def _compute_kernel_weights(self, points: np.ndarray, anchors: np.ndarray) -> np.ndarray:
        squared_distances_m2 = cdist(
            points * self.garment_class.size_m, anchors * self.garment_class.size_m, "sqeuclidean"
        )
        return softmax(-squared_distances_m2 / (2 * _KERNEL_SIGMA_M**2), axis=1)


class _SideAssignment(NamedTuple):
    score: float
    canonical: np.ndarray
    affine: np.ndarray


def _assign_sides(
    garment_class: GarmentClass, pixels: np.ndarray, symmetric_points: np.ndarray, heading_rad: float
) -> _SideAssignment:
    """Return the choice of one of `symmetric_points` for each of `pixels`, with its affine fit and its score.

    The fit uses iteratively reweighted least squares, with errors measured on the template of `garment_class`.
    Initially, the pixels in the direction `heading_rad` from the centroid are assigned to the garment's left.
    """
    is_left = (pixels - pixels.mean(0)) @ (np.cos(heading_rad), np.sin(heading_rad)) > 0
    pixel_indices = np.arange(len(pixels))
    weights = np.ones(len(pixels))
    u = symmetric_points[..., 0]
    canonical = symmetric_points[np.where(is_left, u.argmin(0), u.argmax(0)), pixel_indices]
    for _ in range(_ITERATION_COUNT):
        predicted = _apply_affine(_fit_affine(pixels, canonical, weights), pixels)
        errors_m = np.linalg.norm((symmetric_points - predicted) * garment_class.size_m, axis=-1)
        canonical = symmetric_points[errors_m.argmin(0), pixel_indices]
        weights = 1 / (1 + (errors_m.min(0) / _OUTLIER_SCALE_M) ** 2)
    return _SideAssignment(float(weights.mean()), canonical, _fit_affine(canonical, pixels, weights))


def _fit_affine(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    homogeneous = np.column_stack([sources, np.ones(len(sources))])
    return np.linalg.lstsq(homogeneous * weights[:, None], targets * weights[:, None], rcond=None)[0]


def _apply_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ affine[:2] + affine[2]


def _apply_inverse_affine(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (points - affine[2]) @ np.linalg.pinv(affine[:2])
