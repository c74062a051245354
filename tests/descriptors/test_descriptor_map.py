"""Test template matching and keypoint detection on synthetic descriptors."""

import numpy as np
import pytest
from scipy.optimize import minimize

from foldline.core.geometry.crops import Crop
from foldline.core.seeds import make_rng
from foldline.descriptors.calibration import ConfidenceCalibration
from foldline.descriptors.descriptor_map import DescriptorMap, compute_geometric_median
from foldline.descriptors.template_grid import get_template_grid
from foldline.garments.classes.shirt import SHIRT


def make_ideal_descriptors(canonical):
    return (30 * canonical * SHIRT.size_m).astype(np.float32)


def test_ideal_descriptors_give_expected_regions_and_keypoints():
    canonical = np.full((16, 16, 2), 0.5)
    canonical[2, 3] = SHIRT.keypoints["collar"]
    canonical[14, 1] = (0.26, 0.98)
    canonical[14, 12] = (0.74, 0.98)
    template_grid = get_template_grid("shirt")
    descriptors = make_ideal_descriptors(canonical)
    template = make_ideal_descriptors(template_grid.cells)
    crop = Crop(np.array([100, 0]), np.array([16, 16]))
    descriptor_map = DescriptorMap(
        crop, np.ones((16, 16)), descriptors, template_grid, template, ConfidenceCalibration()
    )

    matches = descriptor_map.match_cells(descriptor_map.get_cell_indices(np.array([(103, 2), (101, 14), (108, 8)])))
    assert [SHIRT.regions[region] for region in matches.region] == ["collar", "bottom", "body"]
    assert matches.canonical[1] == pytest.approx((0.26, 0.98), abs=0.02)

    candidates = descriptor_map.find_keypoint_candidates(np.ones((16, 16), bool))
    confident = {(candidate.region, *candidate.pixel) for candidate in candidates if candidate.probability > 0.9}
    assert confident == {("collar", 103, 2), ("bottom", 101, 14), ("bottom", 112, 14)}


@pytest.mark.parametrize("seed", range(4))
def test_geometric_median_minimises_sum_of_distances(seed):
    points = make_rng(seed).normal(size=(20, 2))
    points[:6] += 30
    expected = minimize(lambda x: np.linalg.norm(points - x, axis=1).sum(), points.mean(0), method="Nelder-Mead").x
    assert compute_geometric_median(points) == pytest.approx(expected, abs=0.02)
