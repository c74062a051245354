"""Test board detection, and the hand-eye, fingertip and gripper width fits."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from foldline import api
from foldline.bringup.scripted_operator import render_board
from foldline.cell.calibration import solvers
from foldline.cell.calibration.board import SQUARE_SIZE_M, BoardDetection, detect_board, draw_board
from foldline.core.errors import InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.lens import LensModel
from foldline.core.geometry.transforms import make_look_at_pose, make_pose, make_rotation, transform_points
from foldline.core.seeds import make_rng

CAMERA = PinholeCamera.from_image_size(make_look_at_pose((0, -0.6, 0.9), (0, 0, 0)), 900, (1280, 720))
LENS = LensModel(CAMERA.size_px, CAMERA.intrinsics, np.zeros(8))
WORLD_FROM_BOARD = make_pose((-0.17, 0.12, 0), make_rotation("x", np.pi))


@pytest.fixture(scope="module")
def board_view():
    return detect_board(render_board(CAMERA, WORLD_FROM_BOARD, make_rng("board")), SQUARE_SIZE_M)


def test_print_board_writes_pdf_at_true_scale(tmp_path):
    pdf = (tmp_path / api.print_board(tmp_path)["saved"][0]["file"]).read_bytes()
    width_pt = float(pdf.split(b"/MediaBox [ 0 0 ")[1].split()[0])
    assert width_pt / 72 * 0.0254 == pytest.approx(SQUARE_SIZE_M * draw_board(60).shape[1] / 60, abs=1e-4)


def test_detect_board_locates_corners_with_subpixel_accuracy(board_view):
    expected_pixels = CAMERA.project_points(transform_points(WORLD_FROM_BOARD, board_view.corners_m))
    assert np.abs(board_view.pixels - expected_pixels).max() < 0.2


def test_fit_hand_eye_recovers_camera_pose_and_rejects_slip_and_similar_poses(board_view):
    rng = make_rng("slip")

    def sample_observations(tilt_rad, slip_m):
        observations = []
        for index in range(8):
            position_m = rng.uniform(-0.1, 0.1, 3)
            flange_pose = make_pose(position_m, Rotation.from_rotvec(rng.normal(0, tilt_rad, 3)).as_matrix())
            slip = make_pose((slip_m if index > 3 else 0, 0, 0))
            pixels = CAMERA.project_points(
                transform_points(flange_pose @ slip @ WORLD_FROM_BOARD, board_view.corners_m)
            )
            observations.append(solvers.HandEyeSample(flange_pose, BoardDetection(board_view.corners_m, pixels)))
        return observations

    camera_from_base = solvers.fit_hand_eye("left", sample_observations(0.25, 0), LENS)[0]
    assert np.linalg.inv(camera_from_base) == pytest.approx(CAMERA.world_from_camera, abs=1e-5)
    with pytest.raises(InputError, match="misses the board's corners"):
        solvers.fit_hand_eye("left", sample_observations(0.25, 0.01), LENS)
    with pytest.raises(InputError, match="too alike"):
        solvers.fit_hand_eye("left", sample_observations(0.01, 0), LENS)


def test_fit_fingertip_recovers_offset_and_rejects_outlier():
    tip_m = np.array([0.002, -0.001, 0.2])
    rotations = Rotation.from_rotvec(make_rng("tip").normal(0, 0.4, (6, 3))).as_matrix()
    flange_poses = np.array([make_pose((0.4, 0.1, 0.2) - rotation @ tip_m, rotation) for rotation in rotations])
    assert solvers.fit_fingertip(flange_poses)[0] == pytest.approx(tip_m)
    flange_poses[0, 2, 3] += 0.01
    with pytest.raises(InputError, match="miss one point"):
        solvers.fit_fingertip(flange_poses)


def test_fit_gripper_width_recovers_line_and_rejects_nonlinear_samples():
    positions = np.array([200, 150, 75])
    assert solvers.fit_gripper_width(np.array([0, 0.02, 0.05]), positions)[:2] == pytest.approx((200, -2500))
    with pytest.raises(InputError, match="straight line"):
        solvers.fit_gripper_width(np.array([0, 0.002, 0.05]), positions)
