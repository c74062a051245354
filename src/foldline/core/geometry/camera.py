"""This module defines the pinhole camera model, homographies and pixel grids."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from foldline.core.geometry.transforms import transform_points


def make_pixel_grid(width: int, height: int) -> np.ndarray:
    """Return the (x, y) coordinates of every pixel of an image, as a `height` x `width` x 2 array."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)


@dataclass(frozen=True)
class Homography:
    """A homography is a projective transform between two planes, given by the 3 x 3 `matrix`."""

    matrix: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: ArrayLike) -> Homography:
        """Return the homography of the 3 x 3 array-like `matrix`."""
        return cls(np.asarray(matrix, float))

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Return the ... x 2 `points` transformed by the homography."""
        homogeneous_points = np.asarray(points) @ self.matrix[:, :2].T + self.matrix[:, 2]
        return homogeneous_points[..., :2] / homogeneous_points[..., 2:]

    @property
    def inverse(self) -> Homography:
        """Return the inverse transform."""
        return Homography(np.linalg.inv(self.matrix))


@dataclass(frozen=True)
class PinholeCamera:
    """A pinhole camera has square pixels, no distortion, and the pose `world_from_camera`.

    `focal_px` is its focal length, `centre_px` its principal point, and `size_px` its image's (width, height).
    """

    world_from_camera: np.ndarray
    focal_px: float
    centre_px: tuple[float, float]
    size_px: tuple[int, int]

    @classmethod
    def from_image_size(cls, world_from_camera: np.ndarray, focal_px: float, size_px: tuple[int, int]) -> PinholeCamera:
        """Return a camera whose principal point is the centre of an image of `size_px` (width, height).

        It has the pose `world_from_camera` and the focal length `focal_px`.
        """
        width, height = size_px
        return cls(world_from_camera, focal_px, ((width - 1) / 2, (height - 1) / 2), size_px)

    @property
    def position_m(self) -> np.ndarray:
        """Return the optical centre in the world frame."""
        return self.world_from_camera[:3, 3]

    @property
    def intrinsics(self) -> np.ndarray:
        """Return the 3 x 3 intrinsic matrix."""
        return np.array([[self.focal_px, 0, self.centre_px[0]], [0, self.focal_px, self.centre_px[1]], [0, 0, 1]])

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """Return the height x width x 3 world directions of all pixels' rays, scaled to one metre of depth."""
        return self.compute_rays(make_pixel_grid(*self.size_px)).astype(np.float32)

    @property
    def table_from_pixels(self) -> Homography:
        """Return the homography from pixels to world (x, y) on the plane z = 0."""
        return Homography(self.intrinsics @ np.linalg.inv(self.world_from_camera)[:3, (0, 1, 3)]).inverse

    def project_points(self, points_m: ArrayLike) -> np.ndarray:
        """Return the ... x 2 pixel coordinates of the ... x 3 `points_m`, which are in the world frame."""
        camera_points_m = transform_points(np.linalg.inv(self.world_from_camera), points_m)
        return camera_points_m[..., :2] / camera_points_m[..., 2:] * self.focal_px + self.centre_px

    def contains_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return a mask of the ... x 2 `pixels` that lie inside the image."""
        return ((pixels >= -0.5) & (pixels < np.subtract(self.size_px, 0.5))).all(-1)

    def compute_rays(self, pixels: np.ndarray) -> np.ndarray:
        """Return the world direction of the ray through each of `pixels`, scaled to one metre of depth."""
        rotation = self.world_from_camera[:3, :3]
        return (pixels - self.centre_px) / self.focal_px @ rotation[:, :2].T + rotation[:, 2]

    def unproject_depth(self, depth_m: np.ndarray) -> np.ndarray:
        """Return the height x width x 3 world points, in metres, of the depth image `depth_m`."""
        points_m = np.empty_like(self.pixel_rays)
        for axis, origin_m in enumerate(self.position_m.tolist()):
            points_m[..., axis] = self.pixel_rays[..., axis] * depth_m + origin_m
        return points_m

    def crop_image_region(self, corner_px: ArrayLike, size_px: ArrayLike, scale: float = 1.0) -> PinholeCamera:
        """Return the camera of the image region with top left `corner_px` and `size_px`, magnified by `scale`."""
        width, height = np.round(np.multiply(size_px, scale)).astype(int).tolist()
        x, y = (np.subtract(self.centre_px, corner_px) + 0.5) * scale - 0.5
        return replace(self, focal_px=self.focal_px * scale, centre_px=(x, y), size_px=(width, height))
