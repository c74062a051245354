"""This module implements the paper's policy for folding or hanging a shirt from the air."""

from dataclasses import replace

import numpy as np

from foldline.core.gripper import GraspClass
from foldline.perception.grasp_candidates import GraspTarget
from foldline.policies.in_air.base import InAirPolicy, StateResult
from foldline.policies.in_air.grasp_pairs import GraspPair, list_keypoints
from foldline.policies.in_air.grasp_search import BaselineGraspSearch


class BaselinePolicy(InAirPolicy):
    """This policy evaluates each view alone and accepts any grasp pair, without verification or table regrasps."""

    _search_class = BaselineGraspSearch

    def _get_air_pairs(self) -> list[GraspPair]:
        return [pair for pair in self._goal.grasp_pairs if not pair.is_interim]

    def _list_pick_keypoints(self) -> list[str]:
        return list_keypoints(self._get_air_pairs())

    def _confirm_target(self, target: GraspTarget, point_m: np.ndarray | None) -> GraspTarget | None:
        return None if point_m is None else replace(target, point_m=point_m)

    def _accepts_grasp(self, grasp: GraspClass, target: GraspTarget) -> bool:
        return grasp == GraspClass.GOOD

    def _get_max_span_m(self) -> float:
        return np.inf

    def _check_grasps(self) -> StateResult:
        observation = self._observe_garment(colour=False)
        if recovery := self._recover_lost_grasps(observation):
            return recovery
        self._measure_garment(observation)
        return self._accept_pair()
