"""Solve the inverse kinematics of six-joint arms with ssik, and select the solution that continues a motion."""

from dataclasses import dataclass
from math import sin
from typing import Any

import numpy as np

ELBOW_JOINT = 2
WRIST_BEND_JOINT = 4


@dataclass(frozen=True)
class AnalyticSolver:
    """This class adapts an `ssik.Manipulator`, whose base and tip frames may differ from ours by fixed transforms."""

    manipulator: Any
    root_from_base: np.ndarray
    flange_from_tip: np.ndarray
    # The joint angles at which the elbow and the wrist are straight. They separate the arm's configurations.
    straight_elbow_rad: float = 0.0
    straight_wrist_rad: float = 0.0

    def list_solutions(self, base_from_flange: np.ndarray) -> list[np.ndarray]:
        """Return the joint angles of each solution for the pose `base_from_flange`, ignoring the joint limits."""
        root_from_tip = self.root_from_base.dot(base_from_flange).dot(self.flange_from_tip)
        try:
            solutions = self.manipulator.solve(root_from_tip, respect_limits=False, allow_rescue=False)
        except ValueError:
            # The matrix is not a finite rigid transform, so no joint angles produce it.
            return []
        return [solution.q for solution in solutions]

    def solve(self, base_from_flange: np.ndarray, near_rad: np.ndarray) -> np.ndarray | None:
        """Return the solution for `base_from_flange` nearest to `near_rad` in the same configuration, or None."""
        configuration = self.get_configuration(near_rad)
        solutions_rad = [
            joints_rad
            for joints_rad in self.list_solutions(base_from_flange)
            if self.get_configuration(joints_rad) == configuration
        ]
        if not solutions_rad:
            return None
        changes_rad = wrap_angles_rad(np.array(solutions_rad) - near_rad)
        return near_rad + changes_rad[np.abs(changes_rad).sum(1).argmin()]

    def get_configuration(self, joints_rad: np.ndarray) -> tuple[bool, bool]:
        """Return whether the elbow and the wrist bend in their positive directions at `joints_rad`."""
        return (
            sin(joints_rad[ELBOW_JOINT] - self.straight_elbow_rad) > 0,
            sin(joints_rad[WRIST_BEND_JOINT] - self.straight_wrist_rad) > 0,
        )


def wrap_angles_rad(angles_rad: np.ndarray) -> np.ndarray:
    """Return the equivalents of `angles_rad` from -pi to pi."""
    return (angles_rad + np.pi) % (2 * np.pi) - np.pi
