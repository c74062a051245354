"""These helpers start trials from a small, flat garment, so that a short script can succeed."""

import numpy as np

from foldline.cloth.simulation import laid_flat
from foldline.core.gripper import SIDES
from foldline.policies.custom import Policy
from foldline.skills.manipulator import Manipulator
from foldline.skills.pick_and_place import carry_fabric, release_and_retreat
from foldline.trials import in_air_task
from tests.helpers import ROOT

NAPKIN_PATH = ROOT / "robot_jobs/garments/napkin.yaml"
# The napkin's far corners, and their positions in a half fold.
NAPKIN_PICKS_M = {"left": np.array([-0.21, 0.21]), "right": np.array([0.21, 0.21])}
NAPKIN_PLACES_M = {"left": np.array([-0.21, -0.21]), "right": np.array([0.21, -0.21])}


def start_trials_flat(monkeypatch):
    monkeypatch.setattr(in_air_task, "load_crumpled_vertices_m", lambda garment, rng: laid_flat(garment))


class FoldNapkin(Policy):
    """This policy folds the flat napkin by its far corners, without looking."""

    def run(self):
        manipulator = Manipulator(self.cell, touch=None)
        self.grasp_from_table({side: np.append(pick_m, 0) for side, pick_m in NAPKIN_PICKS_M.items()})
        carry_fabric(manipulator, NAPKIN_PLACES_M, np.array(list(NAPKIN_PICKS_M.values())))
        release_and_retreat(manipulator, SIDES)
