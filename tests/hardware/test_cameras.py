"""Test undistortion of a camera driver's images."""

import cv2
import numpy as np
import pytest

from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.lens import LensModel
from foldline.hardware.cameras import Shot


def test_undistort_images_preserves_position_of_point():
    camera = PinholeCamera.from_image_size(np.eye(4), 900, (1280, 720))
    lens = LensModel(camera.size_px, camera.intrinsics, np.array([0.2, -0.1, 0.003, 0, 0]))
    points_m = np.array([[0.5, 0.25, 1]])
    x_px, y_px = lens.project_points(points_m)[0].round().astype(int).tolist()
    depth_m = cv2.circle(np.zeros((720, 1280), np.float32), (x_px, y_px), 5, 1, -1)
    ideal_camera = lens.make_undistorted_camera(np.eye(4), 640)
    frame = Shot(None, depth_m, lens).undistort_images(ideal_camera, lens.compute_undistortion_map(ideal_camera))
    assert ideal_camera.unproject_depth(frame.depth_m)[frame.depth_m > 0].mean(0) == pytest.approx(
        points_m[0], abs=0.002
    )
