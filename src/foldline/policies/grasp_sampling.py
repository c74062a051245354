"""Choose the cell and depth offset of the next grasp to collect."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.side_view import CENTRE_OFFSET_INDEX, OFFSET_COUNT
from foldline.perception.reachable_cells import ArmView

# Confident grasps need a non-zero sampling weight, or a wrong prediction would never be corrected.
_MIN_UNCERTAINTY = 0.02


class SampledGrasp(NamedTuple):
    """This class holds a `cell` (row, column) and an `offset_index`. If it `explores`, any cell could be chosen."""

    cell: np.ndarray
    offset_index: int
    explores: bool


@dataclass(frozen=True)
class GraspSampling:
    """These settings define the distribution of collected grasps.

    They lie at the edge of the silhouette, where the policy grasps, except for `exploration_fraction` of them.
    """

    exploration_fraction: float = 0.15
    # Whether grasps at the edge use every depth offset. Their outcomes show each tool's depth error.
    varies_offset: bool = True

    def sample_grasp(
        self, view: ArmView, affordance: AffordanceNetwork | None, rng: np.random.Generator
    ) -> SampledGrasp | None:
        """Return a reachable grasp in `view`, sampled with `rng`, or None if there is none.

        Grasps at the edge are weighted by the uncertainty of the network `affordance`, or uniformly if that is None.
        """
        explores = bool(rng.random() < self.exploration_fraction)
        weights = np.zeros((*view.is_reachable.shape, OFFSET_COUNT))
        offsets = slice(None) if self.varies_offset and not explores else CENTRE_OFFSET_INDEX
        weights[view.is_reachable if explores else view.is_near_edge, offsets] = 1
        if affordance is not None and not explores:
            weights *= compute_uncertainty(affordance.predict_success(view.get_network_inputs())[0])
        if not weights.any():
            return None
        index = rng.choice(weights.size, p=weights.ravel() / weights.sum())
        row, column, offset_index = np.unravel_index(index, weights.shape)
        return SampledGrasp(np.array([row, column]), int(offset_index), explores)


# Test grasps are at the central offset. Half of them are at the edge, and half anywhere.
EVALUATION_SAMPLING = GraspSampling(exploration_fraction=0.5, varies_offset=False)


def compute_uncertainty(probability: np.ndarray) -> np.ndarray:
    """Return a sampling weight that is nearly 0 where `probability` is 0 or 1, and about 1 where it is 0.5."""
    return (4 * probability * (1 - probability)) ** 4 + _MIN_UNCERTAINTY
