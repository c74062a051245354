"""Compute the forward and inverse kinematics of an `ArmDescription`, in the arm's own base frame."""

from functools import cache, cached_property

import numpy as np

from foldline.core.geometry.transforms import make_pose, make_rotation
from foldline.kinematics.analytic_ik import AnalyticSolver, wrap_angles_rad
from foldline.kinematics.arm_description import ArmDescription, are_parallel, find_nearest_axis_point_m
from foldline.kinematics.chain import compute_chain_frames, compute_link_terms

# The distances from the shoulder at which a ready pose is sought, as fractions of the stretched arm's length.
_READY_REACH_FRACTIONS = (0.65, 0.5, 0.8)
# Among solutions with equally high elbows, this cost prefers the one nearest to the middle of the joint ranges.
_JOINT_COST_M_PER_RAD = 0.005


class SerialArm:
    """This class computes the kinematics of `description`."""

    def __init__(self, description: ArmDescription) -> None:
        self._description = description
        self._zero_frames = description.zero_frames
        self._links = np.linalg.inv(self._zero_frames[:-1]) @ self._zero_frames[1:]
        self._link_terms = compute_link_terms(self._links)
        self._origins_m = self._zero_frames[:, :3, 3]
        self._axes = self._zero_frames[:, :3, 2]

    def compute_joint_frames(self, joints_rad: np.ndarray) -> np.ndarray:
        """Return the ... x 6 x 4 x 4 link poses at ... x 6 `joints_rad`. The last is the flange's."""
        return self._zero_frames[0] @ compute_chain_frames(self._link_terms, joints_rad)

    def solve_ik(self, base_from_flange: np.ndarray, near_rad: np.ndarray) -> np.ndarray | None:
        """Return the solution for `base_from_flange` nearest to `near_rad` in the same configuration, or None."""
        return self._solver.solve(base_from_flange, near_rad)

    def find_ready_joints_rad(self, forward: np.ndarray, up: np.ndarray) -> np.ndarray | None:
        """Return elbow-up joint angles with the flange pointing down, or None if the joint limits allow none.

        The flange is in the horizontal direction `forward` from the shoulder. `up` is the vertical. Both are unit
        vectors in the base frame.
        """
        limits_rad = self._description.joint_limits_rad
        middle_rad = limits_rad.mean(axis=1)
        rotation = np.column_stack([forward, np.cross(up, forward), up]) @ make_rotation("y", np.pi)
        length_m = sum(map(np.linalg.norm, self._measure_arm_segments_m()))
        shoulder_m = find_nearest_axis_point_m(self._origins_m[0], self._axes[0], self._origins_m[1], self._axes[1])
        for fraction in _READY_REACH_FRACTIONS:
            base_from_flange = make_pose(shoulder_m + fraction * length_m * forward, rotation)
            solutions_rad = np.reshape(self._solver.list_solutions(base_from_flange), (-1, 6))
            solutions_rad = middle_rad + wrap_angles_rad(solutions_rad - middle_rad)
            solutions_rad[:, -1] = middle_rad[-1]
            is_in_range = ((solutions_rad >= limits_rad[:, 0]) & (solutions_rad <= limits_rad[:, 1])).all(axis=1)
            solutions_rad = solutions_rad[is_in_range]
            if len(solutions_rad):
                elbow_heights_m = self.compute_joint_frames(solutions_rad)[:, 1, :3, 3] @ up
                costs_m = _JOINT_COST_M_PER_RAD * np.abs(solutions_rad - middle_rad).sum(axis=1)
                return solutions_rad[(elbow_heights_m - costs_m).argmax()]
        return None

    @cached_property
    def _solver(self) -> AnalyticSolver:
        import ssik

        if self._description.is_in_catalogue:
            manipulator = ssik.Manipulator.from_prebuilt(self._description.name)
        else:
            manipulator = ssik.Manipulator.from_transforms([self._zero_frames[0], *self._links])
        flange_from_tip = np.linalg.inv(self._zero_frames[-1]) @ manipulator.fk(np.zeros(6))
        upper_arm_m, forearm_m = self._measure_arm_segments_m()
        return AnalyticSolver(
            manipulator,
            np.eye(4),
            flange_from_tip,
            straight_elbow_rad=_measure_angle_rad(forearm_m, upper_arm_m, self._axes[2]),
            straight_wrist_rad=_measure_angle_rad(self._axes[5], self._axes[3], self._axes[4]),
        )

    def _measure_arm_segments_m(self) -> np.ndarray:
        """Return the vectors from shoulder to elbow and from elbow to wrist, in the plane in which the elbow bends."""
        origins_m = self._origins_m
        axes = self._axes
        if are_parallel(axes[2], axes[3]):
            wrist_m = origins_m[3]
        else:
            wrist_m = find_nearest_axis_point_m(origins_m[3], axes[3], origins_m[4], axes[4])
        segments_m = np.diff([origins_m[1], origins_m[2], wrist_m], axis=0)
        return segments_m - np.outer(segments_m @ axes[2], axes[2])


@cache
def get_serial_arm(description: ArmDescription) -> SerialArm:
    """Return the kinematics of `description`. Equal descriptions share one solver."""
    return SerialArm(description)


def _measure_angle_rad(source: np.ndarray, target: np.ndarray, axis: np.ndarray) -> float:
    """Return the rotation about the unit vector `axis` that aligns `source` with `target`, as seen along `axis`."""
    cosine = source @ target - (source @ axis) * (target @ axis)
    return float(np.arctan2(np.cross(source, target) @ axis, cosine))
