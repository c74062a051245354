"""This module defines the model of a physical camera with lens distortion."""

from dataclasses import dataclass

import cv2
import numpy as np

from foldline.core.geometry.camera import PinholeCamera


@dataclass(frozen=True)
class LensModel:
    """A lens model describes the projection of a camera whose images have `size_px` (width, height).

    `intrinsics` is the 3 x 3 intrinsic matrix, and `distortion` holds the coefficients in OpenCV's order.
    """

    size_px: tuple[int, int]
    intrinsics: np.ndarray
    distortion: np.ndarray

    def project_points(self, points_m: np.ndarray) -> np.ndarray:
        """Return the n x 2 distorted pixel coordinates of the n x 3 `points_m`, which are in the camera frame."""
        return cv2.projectPoints(points_m, np.zeros(3), np.zeros(3), self.intrinsics, self.distortion)[0][:, 0]

    def make_undistorted_camera(self, world_from_camera: np.ndarray, width_px: int) -> PinholeCamera:
        """Return the undistorted pinhole camera at the pose `world_from_camera`, with an image `width_px` wide."""
        (focal_px, _, centre_x), (_, _, centre_y), _ = self.intrinsics.tolist()
        full_size_camera = PinholeCamera(world_from_camera, focal_px, (centre_x, centre_y), self.size_px)
        return full_size_camera.crop_image_region((0, 0), self.size_px, width_px / self.size_px[0])

    def compute_undistortion_map(self, camera: PinholeCamera) -> np.ndarray:
        """Return the distorted (x, y) for each pixel of the undistorted `camera`, as a map for `cv2.remap`."""
        return cv2.initUndistortRectifyMap(
            self.intrinsics, self.distortion, None, camera.intrinsics, camera.size_px, cv2.CV_32FC2
        )[0]
