"""This module defines solvers for the hand-eye, fingertip, gripper width and table calibrations.

Each solver raises InputError if its input is degenerate or its residual exceeds a limit.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from foldline.cell.calibration.board import BoardDetection
from foldline.cell.station_config import Station
from foldline.core.errors import InputError
from foldline.core.geometry.lens import LensModel
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors, transform_points
from foldline.core.gripper import SIDES, Side

_MAX_REPROJECTION_ERROR_PX = 1.5
_MAX_ARM_TO_ARM_ERROR_M = 0.004
_MAX_PLANE_ERROR_M = 0.003
_MAX_TIP_ERROR_M = 0.002
_MAX_WIDTH_ERROR_M = 0.002
_MAX_TOUCH_ERROR_M = 0.003
# A larger distance from the station file's positions indicates another layout or swapped arms.
_MAX_LAYOUT_DEVIATION_M = 0.1
_MIN_ROTATION_SPREAD_RAD = 0.1
_MIN_POSITION_SPREAD_M = 0.1
_MIN_GAP_RANGE_M = 0.015
_MIN_BOARD_TILT_COSINE = 0.99
Residuals = dict[str, float]


@dataclass(frozen=True)
class HandEyeSample:
    """A sample pairs a flange pose with the detection of the board in that arm's gripper."""

    base_from_flange: np.ndarray
    detection: BoardDetection


def estimate_board_pose(detection: BoardDetection, lens: LensModel) -> np.ndarray:
    """Return the board's 4 x 4 pose in the camera frame, from its `detection` by a camera with `lens`."""
    _, rotation, position_m = cv2.solvePnP(detection.corners_m, detection.pixels, lens.intrinsics, lens.distortion)
    return _decode_pose(np.append(rotation, position_m))


def fit_hand_eye(
    side: Side, samples: Sequence[HandEyeSample], lens: LensModel
) -> tuple[np.ndarray, np.ndarray, Residuals]:
    """Fit the hand-eye calibration of the arm on `side` to `samples` from a camera with `lens`.

    Return the 4 x 4 pose of the arm's base in the camera frame, n x 3 board position errors in metres, and the
    residuals. A position error is the board's centre according to the arm, minus its centre according to the camera.
    """
    flange_poses = np.array([sample.base_from_flange for sample in samples])
    board_poses = np.array([estimate_board_pose(sample.detection, lens) for sample in samples])
    _check_rotation_spread(flange_poses, f"The {side} arm's poses")
    initial_parameters = _initialise_hand_eye(side, flange_poses, board_poses)
    detected_px = np.concatenate([sample.detection.pixels for sample in samples])

    def predict_board_poses(parameters: np.ndarray) -> np.ndarray:
        return _decode_pose(parameters[:6]) @ flange_poses @ _decode_pose(parameters[6:])

    def compute_reprojection_errors_px(parameters: np.ndarray) -> np.ndarray:
        corners_m = [
            transform_points(board_pose, sample.detection.corners_m)
            for board_pose, sample in zip(predict_board_poses(parameters), samples, strict=True)
        ]
        return (lens.project_points(np.concatenate(corners_m)) - detected_px).ravel()

    solution = least_squares(compute_reprojection_errors_px, initial_parameters, x_scale="jac")
    error_px = _compute_rms_length(solution.fun.reshape(-1, 2))
    _check_residual(
        error_px,
        _MAX_REPROJECTION_ERROR_PX,
        f"The {side} arm misses the board's corners by {error_px:.1f} px",
        "Clamp the board so that it cannot slip, and check --square-mm and the arm's model",
    )
    centre_m = np.append(samples[0].detection.corners_m.mean(0), 1)
    errors_m = ((predict_board_poses(solution.x) - board_poses) @ centre_m)[:, :3]
    return _decode_pose(solution.x[:6]), errors_m, {f"{side}_arm_px": error_px}


def fit_layout(
    station: Station,
    samples: Mapping[Side, Sequence[HandEyeSample]],
    table_detections: Sequence[BoardDetection],
    lens: LensModel,
    board_thickness_m: float,
) -> tuple[np.ndarray, dict[Side, np.ndarray], Residuals]:
    """Return the 4 x 4 world poses of the camera and of both bases, and the residuals.

    `samples` holds each arm's hand-eye samples from a camera with `lens`. `table_detections` show the board, which is
    `board_thickness_m` thick, flat on the table. The table defines z = 0, and the bases in `station` define x and y.
    """
    camera_from_base = {}
    arm_errors_m = []
    residuals: Residuals = {}
    for side in SIDES:
        camera_from_base[side], errors_m, arm_residuals = fit_hand_eye(side, samples[side], lens)
        arm_errors_m.append(_compute_rms_length(errors_m))
        residuals |= arm_residuals
    arm_to_arm_error_m = math.hypot(*arm_errors_m)
    _check_residual(
        arm_to_arm_error_m,
        _MAX_ARM_TO_ARM_ERROR_M,
        f"The position error between the arms is {1000 * arm_to_arm_error_m:.1f} mm",
        "Hold the board nearer to the camera, and check --square-mm",
    )

    board_centre_m, normal, plane_error_m = _fit_table_plane(table_detections, lens)
    table_point_m = board_centre_m - board_thickness_m * normal
    world_from_camera = _align_world_frame(station, camera_from_base, table_point_m, normal)
    world_from_base = {side: world_from_camera @ camera_from_base[side] for side in SIDES}

    positions_m = np.array([matrix[:3, 3] for matrix in (*world_from_base.values(), world_from_camera)])
    expected_m = np.array([station.left.base_m, station.right.base_m, station.camera.eye_m])
    deviation_m = float(np.linalg.norm(positions_m - expected_m, axis=1).max())
    _check_residual(
        deviation_m,
        _MAX_LAYOUT_DEVIATION_M,
        f"The bases and the camera are at {positions_m.round(2).tolist()} m, which differs from the station file",
        "Set base_m and eye_m to these positions, or swap the arms' hosts",
    )
    residuals["arm_to_arm_mm"] = 1000 * arm_to_arm_error_m
    residuals["table_mm"] = 1000 * plane_error_m
    residuals["from_station_file_mm"] = 1000 * deviation_m
    return world_from_camera, world_from_base, residuals


def fit_fingertip(flange_poses: np.ndarray) -> tuple[np.ndarray, Residuals]:
    """Return the point in the flange frame that is stationary across n x 4 x 4 `flange_poses`, and the residuals."""
    _check_rotation_spread(flange_poses, "The poses")
    # Each pose contributes three equations: rotation @ tip - pivot = -translation.
    negative_identities = np.broadcast_to(-np.eye(3), (len(flange_poses), 3, 3))
    coefficients = np.concatenate([flange_poses[:, :3, :3], negative_identities], 2).reshape(-1, 6)
    solution = np.linalg.lstsq(coefficients, -flange_poses[:, :3, 3].ravel(), rcond=None)[0]
    error_m = _compute_rms_length((coefficients @ solution).reshape(-1, 3) + flange_poses[:, :3, 3])
    _check_residual(
        error_m,
        _MAX_TIP_ERROR_M,
        f"The fingertips miss one point by {1000 * error_m:.1f} mm",
        "Touch the same point in every pose",
    )
    return solution[:3], {"tip_mm": 1000 * error_m}


def fit_gripper_width(gaps_m: np.ndarray, positions: np.ndarray) -> tuple[float, float, Residuals]:
    """Fit a line to gripper `positions` at `gaps_m`. Return the position at zero gap, the slope and the residuals."""
    if np.ptp(gaps_m) < _MIN_GAP_RANGE_M or not np.ptp(positions):
        raise InputError("The gaps differ by under 15 mm, or the gripper's position did not change. Open it further.")
    positions_per_m, closed_position = np.polyfit(gaps_m, positions, 1)
    errors_m = (positions - closed_position) / positions_per_m - gaps_m
    error_m = _compute_rms_length(errors_m[:, None])
    _check_residual(
        error_m,
        _MAX_WIDTH_ERROR_M,
        f"The gaps deviate from a straight line by {1000 * error_m:.1f} mm",
        "Measure them again",
    )
    return float(closed_position), float(positions_per_m), {"gap_mm": 1000 * error_m}


def fit_table_homography(
    detection: BoardDetection, corners_m: np.ndarray, touched_m: np.ndarray
) -> tuple[np.ndarray, Residuals]:
    """Return the 3 x 3 homography from pixels to table coordinates in metres, and the residuals.

    `detection` shows the board on the table. `corners_m` are n x 3 corners in the board frame, and `touched_m` are
    their measured world positions.
    """
    rotation, _ = Rotation.align_vectors(touched_m - touched_m.mean(0), corners_m - corners_m.mean(0))
    world_from_board = make_pose(touched_m.mean(0) - rotation.apply(corners_m.mean(0)), rotation.as_matrix())
    touch_error_m = _compute_rms_length(transform_points(world_from_board, corners_m) - touched_m)
    if world_from_board[2, 2] > -_MIN_BOARD_TILT_COSINE:
        raise InputError("The touched corners do not lie face up on a level table. Touch them in the requested order.")
    _check_residual(
        touch_error_m,
        _MAX_TOUCH_ERROR_M,
        f"The touches deviate from the board's corners by {1000 * touch_error_m:.1f} mm",
        "Touch them in the requested order, and check --square-mm",
    )
    table_points_m = transform_points(world_from_board, detection.corners_m)[:, :2]
    homography = cv2.findHomography(detection.pixels, table_points_m)[0]
    mapped_m = cv2.perspectiveTransform(detection.pixels[None], homography)[0]
    map_error_m = _compute_rms_length(mapped_m - table_points_m)
    _check_residual(
        map_error_m,
        _MAX_TOUCH_ERROR_M,
        f"The board's corners deviate from a homography by {1000 * map_error_m:.1f} mm",
        "Lay the board flat",
    )
    return homography, {"touch_mm": 1000 * touch_error_m, "map_mm": 1000 * map_error_m}


def _initialise_hand_eye(side: Side, flange_poses: np.ndarray, board_poses: np.ndarray) -> np.ndarray:
    """Return closed-form estimates of `camera_from_base` and `flange_from_board`, as 12 pose parameters.

    `flange_poses` in the base frame of the arm on `side` are paired with `board_poses` in the camera frame.
    """
    # The camera is stationary, so the base has the role of OpenCV's gripper.
    flange_from_base = np.linalg.inv(flange_poses)
    rotation, position_m = cv2.calibrateHandEye(
        flange_from_base[:, :3, :3],
        flange_from_base[:, :3, 3],
        board_poses[:, :3, :3],
        board_poses[:, :3, 3],
        method=cv2.CALIB_HAND_EYE_PARK,
    )
    base_from_camera = make_pose(position_m[:, 0], rotation)
    if not np.isfinite(base_from_camera).all():
        raise InputError(f"The {side} arm's poses are inconsistent with the board's. Check that this arm holds it.")
    flange_from_board = flange_from_base[0] @ base_from_camera @ board_poses[0]
    return np.append(_encode_pose(np.linalg.inv(base_from_camera)), _encode_pose(flange_from_board))


def _fit_table_plane(detections: Sequence[BoardDetection], lens: LensModel) -> tuple[np.ndarray, np.ndarray, float]:
    """Fit a plane to the board centres in `detections` from a camera with `lens`.

    Return the mean centre, the normal towards the camera and the RMS error, in metres in the camera frame.
    """
    # A board's centre is measured far more accurately than its tilt.
    centres_m = np.array(
        [
            transform_points(estimate_board_pose(detection, lens), detection.corners_m.mean(0))
            for detection in detections
        ]
    )
    mean_m = centres_m.mean(0)
    _, spreads_m, axes = np.linalg.svd(centres_m - mean_m)
    if spreads_m[1] < _MIN_POSITION_SPREAD_M:
        raise InputError("The board's positions on the table lie on one line. Spread them over the table.")
    error_m = float(spreads_m[2] / np.sqrt(len(detections)))
    _check_residual(
        error_m,
        _MAX_PLANE_ERROR_M,
        f"The board's positions deviate from a plane by {1000 * error_m:.1f} mm",
        "Lay the board flat",
    )
    return mean_m, -axes[2] * np.sign(axes[2] @ mean_m), error_m


def _align_world_frame(
    station: Station, camera_from_base: Mapping[Side, np.ndarray], table_point_m: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    """Return the `world_from_camera` that maps the table to z = 0 and the bases nearest to those of `station`.

    `camera_from_base` holds the measured base poses. `table_point_m` and `normal` define the table plane in the camera
    frame.
    """
    baseline_m = camera_from_base["right"][:3, 3] - camera_from_base["left"][:3, 3]
    x_axis = normalise_vectors(np.cross(np.cross(normal, baseline_m), normal))
    table_from_camera = np.linalg.inv(
        make_pose(table_point_m, np.column_stack([x_axis, np.cross(normal, x_axis), normal]))
    )
    expected_m = np.array([station.left.base_m, station.right.base_m])
    expected_baseline_m = expected_m[1] - expected_m[0]
    yaw_rad = np.arctan2(expected_baseline_m[1], expected_baseline_m[0])
    rotated_from_camera = make_pose((0, 0, 0), make_rotation("z", yaw_rad)) @ table_from_camera
    measured_m = transform_points(rotated_from_camera, [camera_from_base[side][:3, 3] for side in SIDES])
    return make_pose((expected_m - measured_m).mean(0) * (1, 1, 0)) @ rotated_from_camera


def _check_rotation_spread(poses: np.ndarray, subject: str) -> None:
    """Raise InputError unless `poses` vary in orientation about at least two axes. `subject` starts its message."""
    rotations_rad = Rotation.from_matrix(poses[:, :3, :3] @ poses[0, :3, :3].T).as_rotvec()
    _, singular_values, _ = np.linalg.svd(rotations_rad - rotations_rad.mean(0))
    if singular_values[1] / np.sqrt(len(poses)) < _MIN_ROTATION_SPREAD_RAD:
        raise InputError(
            f"{subject} are too alike, and nothing was saved. Tilt the wrist by 20 degrees about each axis."
        )


def _check_residual(residual: float, limit: float, problem: str, remedy: str) -> None:
    """Raise InputError, with `problem` and `remedy` as its message, if `residual` exceeds `limit` or is NaN."""
    if not residual <= limit:
        raise InputError(f"{problem}, so nothing was saved. {remedy}.")


def _compute_rms_length(vectors: np.ndarray) -> float:
    return float(np.sqrt(np.square(vectors).sum(1).mean()))


def _decode_pose(parameters: np.ndarray) -> np.ndarray:
    """Return the 4 x 4 pose for six `parameters`: a rotation vector, then a position."""
    return make_pose(parameters[3:], Rotation.from_rotvec(parameters[:3]).as_matrix())


def _encode_pose(matrix: np.ndarray) -> np.ndarray:
    return np.append(Rotation.from_matrix(matrix[:3, :3]).as_rotvec(), matrix[:3, 3])
