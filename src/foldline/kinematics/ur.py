"""This module defines forward and inverse kinematics of the UR5 and UR5e, in the arm's own base frame."""

from functools import cache
from itertools import accumulate
from typing import Literal

import numpy as np

from foldline.core.config import Settings
from foldline.core.geometry.transforms import make_pose, make_rotation, normalise_vectors
from foldline.kinematics.analytic_ik import AnalyticSolver
from foldline.kinematics.chain import compute_chain_frames, compute_link_terms

Model = Literal["ur5", "ur5e"]
MODELS: tuple[Model, ...] = ("ur5", "ur5e")
JointValues = tuple[float, float, float, float, float, float]
# The lower and upper limit of each joint.
JOINT_LIMITS_RAD = np.outer([2, 2, 1, 2, 2, 2], (-np.pi, np.pi))
MAX_JOINT_SPEED_RAD_S = np.pi
# Elbow up, wrist down.
READY_RAD = np.array([0, -1, 1, -1, -1, 0]) * np.pi / 2

_MAX_NEWTON_ITERATIONS = 10
# In metres for the position, and in radians for the orientation.
_NEWTON_TOLERANCE = 1e-8


class DHParameters(Settings):
    """These are standard Denavit-Hartenberg parameters, with one value per joint.

    In a factory calibration, the shoulder, elbow and wrist 1 axes are only nearly parallel. Their common normals are
    far from the arm, so `d_m` can be hundreds of metres and `theta_rad` several radians.
    """

    theta_rad: JointValues
    a_m: JointValues
    d_m: JointValues
    alpha_rad: JointValues


_NOMINAL_ALPHA_RAD = (np.pi / 2, 0, 0, np.pi / 2, -np.pi / 2, 0)
# These are the values that Universal Robots publishes.
NOMINAL_PARAMETERS: dict[Model, DHParameters] = {
    "ur5": DHParameters(
        theta_rad=(0, 0, 0, 0, 0, 0),
        a_m=(0, -0.425, -0.39225, 0, 0, 0),
        d_m=(0.089159, 0, 0, 0.10915, 0.09465, 0.0823),
        alpha_rad=_NOMINAL_ALPHA_RAD,
    ),
    "ur5e": DHParameters(
        theta_rad=(0, 0, 0, 0, 0, 0),
        a_m=(0, -0.425, -0.3922, 0, 0, 0),
        d_m=(0.1625, 0, 0, 0.1333, 0.0997, 0.0996),
        alpha_rad=_NOMINAL_ALPHA_RAD,
    ),
}


def compute_joint_frames(
    model: Model, joints_rad: np.ndarray, factory_kinematics: DHParameters | None = None
) -> np.ndarray:
    """Return the ... x 6 x 4 x 4 link poses of a `model` arm at ... x 6 `joints_rad`. The last is the flange's.

    With `factory_kinematics`, each pose lies on the calibrated joint axis, next to the nominal link pose.
    """
    return compute_chain_frames(_compute_link_terms(model, factory_kinematics), joints_rad)


def solve_ik(
    model: Model, base_from_flange: np.ndarray, near_rad: np.ndarray, factory_kinematics: DHParameters | None = None
) -> np.ndarray | None:
    """Return the joint angles of a `model` arm for the pose `base_from_flange`, or None if it is out of reach.

    The solution is the nearest to `near_rad` with the same elbow and wrist configuration. If `factory_kinematics` is
    given, the nominal solution is refined for those parameters.
    """
    nominal_rad = _make_solver(model).solve(base_from_flange, near_rad)
    if nominal_rad is None or factory_kinematics is None:
        return nominal_rad
    return _refine_solution(model, factory_kinematics, base_from_flange, nominal_rad)


def compute_max_deviation_m(model: Model, parameters: DHParameters, reference: DHParameters | None = None) -> float:
    """Return the largest distance between the flange positions that `parameters` and `reference` predict.

    `reference` defaults to the nominal parameters of `model`. The maximum is over a fixed set of joint angles.
    """
    joints_rad = np.random.default_rng(0).uniform(-np.pi, np.pi, (2000, 6))
    differences = compute_joint_frames(model, joints_rad, parameters) - compute_joint_frames(
        model, joints_rad, reference
    )
    return float(np.linalg.norm(differences[:, -1, :3, 3], axis=1).max())


@cache
def _make_solver(model: Model) -> AnalyticSolver:
    """Return the solver of `model`. It uses the URDF frames, whose base is half a turn from the controller's."""
    import ssik

    manipulator = ssik.Manipulator.from_prebuilt(model)
    root_from_base = np.diag((-1.0, -1.0, 1.0, 1.0))
    root_from_flange = root_from_base @ compute_joint_frames(model, np.zeros(6))[-1]
    return AnalyticSolver(manipulator, root_from_base, np.linalg.inv(root_from_flange) @ manipulator.fk(np.zeros(6)))


def _refine_solution(
    model: Model, factory_kinematics: DHParameters, base_from_flange: np.ndarray, nominal_rad: np.ndarray
) -> np.ndarray | None:
    """Return the joint angles for `base_from_flange` of a `model` arm with `factory_kinematics`.

    Newton's method starts from `nominal_rad`. Return None if it does not converge near that solution.
    """
    joints_rad = nominal_rad
    for _ in range(_MAX_NEWTON_ITERATIONS):
        frames = compute_joint_frames(model, joints_rad, factory_kinematics)
        flange = frames[-1]
        rotation_error = base_from_flange[:3, :3] @ flange[:3, :3].T
        rotation_vector = (rotation_error - rotation_error.T)[(2, 0, 1), (1, 2, 0)] / 2
        error = np.append(base_from_flange[:3, 3] - flange[:3, 3], rotation_vector)
        if np.abs(error).max() < _NEWTON_TOLERANCE:
            is_nearby = np.abs(joints_rad - nominal_rad).max() < np.pi / 4
            solver = _make_solver(model)
            is_same_configuration = solver.get_configuration(joints_rad) == solver.get_configuration(nominal_rad)
            return joints_rad if is_nearby and is_same_configuration else None
        axes = np.vstack([(0, 0, 1), frames[:-1, :3, 2]])
        origins_m = np.vstack([(0, 0, 0), frames[:-1, :3, 3]])
        jacobian = np.hstack([np.cross(axes, flange[:3, 3] - origins_m), axes]).T
        joints_rad = joints_rad + np.linalg.lstsq(jacobian, error)[0]
    return None


@cache
def _compute_link_terms(model: Model, factory_kinematics: DHParameters | None) -> np.ndarray:
    """Return the `compute_link_terms` of `factory_kinematics`, or of the nominal `model` if that is None."""
    links = _compute_links(NOMINAL_PARAMETERS[model])
    if factory_kinematics is not None:
        links = _align_links(_compute_links(factory_kinematics), links)
    return compute_link_terms(links)


def _compute_links(parameters: DHParameters) -> np.ndarray:
    """Return each link's pose in the previous link's frame, for the DH `parameters` and a joint angle of zero."""
    rows = zip(parameters.theta_rad, parameters.a_m, parameters.d_m, parameters.alpha_rad, strict=True)
    return np.array(
        [
            make_pose(rotation=make_rotation("z", theta)) @ make_pose((a, 0, d), make_rotation("x", alpha))
            for theta, a, d, alpha in rows
        ]
    )


def _align_links(factory_links: np.ndarray, nominal_links: np.ndarray) -> np.ndarray:
    """Return `factory_links` with each frame translated along and rotated about its z axis, towards `nominal_links`.

    The joint axes and the flange pose are unchanged, and the frames become usable as collision geometry.
    """
    factory_frames = list(accumulate(factory_links, np.matmul))
    nominal_frames = list(accumulate(nominal_links, np.matmul))
    frames = [np.eye(4)]
    for factory, nominal in zip(factory_frames[:-1], nominal_frames[:-1], strict=True):
        z_axis = factory[:3, 2]
        y_axis = normalise_vectors(np.cross(z_axis, nominal[:3, 0]))
        origin_m = factory[:3, 3] + z_axis * (z_axis @ (nominal[:3, 3] - factory[:3, 3]))
        frames.append(make_pose(origin_m, np.column_stack([np.cross(y_axis, z_axis), y_axis, z_axis])))
    frames.append(factory_frames[-1])
    return np.linalg.inv(frames[:-1]) @ frames[1:]
