"""Define the model's input: a square top view, in which the garment is upright before the first fold."""

from dataclasses import dataclass

import cv2
import numpy as np

from foldline.core.geometry.camera import Homography
from foldline.core.geometry.transforms import make_rotation

# The side of a crop, relative to the garment's larger extent.
_CROP_SCALE = 1.2
# Above this many source pixels for each output pixel, fine stripes alias unless the image is downsampled first.
_MAX_SAMPLING_STEP_PX = 1.3
# This maps a photo's pixels to a plane with y up.
PLANE_FROM_PHOTO = Homography.from_matrix(np.diag([1, -1, 1]))


@dataclass(frozen=True)
class GarmentCrop:
    """A garment crop is a rotated square on a plane whose y axis points up, in any unit of length.

    Crop coordinates run from 0 to 1, with the origin at the square's top left corner.
    """

    centre: np.ndarray
    heading_rad: float
    side_length: float

    @classmethod
    def from_points(cls, points: np.ndarray, heading_rad: float) -> GarmentCrop:
        """Return the crop at `heading_rad` that contains the n x 2 `points`, with a margin."""
        rotation = make_rotation("z", heading_rad)[:2, :2]
        upright_points = points @ rotation
        min_corner = upright_points.min(0)
        max_corner = upright_points.max(0)
        centre = rotation @ (min_corner + max_corner) / 2
        return cls(centre, heading_rad, _CROP_SCALE * float((max_corner - min_corner).max()))

    @property
    def plane_from_crop(self) -> Homography:
        """Return the homography from crop coordinates to the plane."""
        linear_part = make_rotation("z", self.heading_rad)[:2, :2] * (self.side_length, -self.side_length)
        origin = self.centre - linear_part.sum(1) / 2
        return Homography(np.vstack([np.column_stack([linear_part, origin]), (0, 0, 1)]))

    def crop_image(self, image: np.ndarray, plane_from_pixels: Homography, side_px: int) -> np.ndarray:
        """Return this crop of `image`, resampled to `side_px` x `side_px`.

        `plane_from_pixels` maps the image's pixels to the crop's plane.
        """
        pixels_from_crop = Homography(plane_from_pixels.inverse.matrix @ self.plane_from_crop.matrix)
        return warp_to_square(image, pixels_from_crop, side_px)


def warp_to_square(image: np.ndarray, pixels_from_crop: Homography, side_px: int) -> np.ndarray:
    """Return a region of `image`, resampled to `side_px` x `side_px` with replicated borders.

    `pixels_from_crop` defines the region by mapping the unit square to the image's pixels.
    """
    axes_px = pixels_from_crop([(0, 0.5), (0.5, 0)]) - pixels_from_crop([(1, 0.5), (0.5, 1)])
    step_px = np.linalg.norm(axes_px, axis=1).min() / side_px
    matrix = pixels_from_crop.matrix @ [(1, 0, 0.5), (0, 1, 0.5), (0, 0, side_px)]
    if step_px > _MAX_SAMPLING_STEP_PX:
        image = cv2.resize(image, None, fx=1 / step_px, fy=1 / step_px, interpolation=cv2.INTER_AREA)
        offset_px = (1 - step_px) / 2
        matrix = [(1, 0, offset_px), (0, 1, offset_px), (0, 0, step_px)] @ matrix
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpPerspective(image, matrix, (side_px, side_px), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def compute_cell_centres(mask: np.ndarray) -> np.ndarray:
    """Return the centres of the nonzero cells of the square `mask`, as n x 2 crop coordinates."""
    return (np.argwhere(mask)[:, ::-1] + 0.5) / len(mask)
