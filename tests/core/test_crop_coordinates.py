"""These tests check that a crop's pixels agree with its coordinate grid."""

import numpy as np
import pytest

from foldline.core.geometry.crops import Crop


def test_crop_grid_matches_cropped_image():
    image = np.zeros((300, 400, 3), np.uint8)
    image[118:123, 28:33] = 255
    crop = Crop.from_pixels([(5, 20), (60, 280)])

    weights = crop.extract_square(image, 224)[..., 0].ravel()

    assert np.average(crop.make_grid(224).reshape(-1, 2), 0, weights) == pytest.approx((30, 120), abs=0.1)
    assert crop.normalise_pixels(crop.make_grid(4)[1, 3]) == pytest.approx((3.5 / 4, 1.5 / 4))
