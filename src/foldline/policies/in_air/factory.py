"""Select the in-air policy class from the settings."""

import numpy as np

from foldline.cell.cell import Cell
from foldline.perception.models import PolicyModels
from foldline.policies.in_air.base import InAirPolicy
from foldline.policies.in_air.baseline_policy import BaselinePolicy
from foldline.policies.in_air.grasp_pairs import InAirGoal
from foldline.policies.in_air.policy import SurveyPolicy
from foldline.policies.settings import PolicySettings


def create_in_air_policy(
    cell: Cell, models: PolicyModels, settings: PolicySettings, goal: InAirGoal, rng: np.random.Generator
) -> InAirPolicy:
    """Return the policy that controls `cell` to achieve `goal`, using the trained `models`.

    It is the paper's baseline if `settings.plain` is set, and the survey policy otherwise. `rng` samples its fallback
    pick points.
    """
    policy_class = BaselinePolicy if settings.plain else SurveyPolicy
    return policy_class(cell, models, settings, goal, rng)
