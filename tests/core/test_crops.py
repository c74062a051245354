"""Test image crops."""

import numpy as np
import pytest

from foldline.core.geometry.crops import Crop


@pytest.mark.parametrize("corner_px", [(10, 10), (-20, -5), (80, 50), (-90, 0), (200, 200)])
def test_extract_square_pads_with_black_outside_image(gradient_image, corner_px):
    cropped = Crop(np.array(corner_px), np.array([40, 40])).extract_square(np.asarray(gradient_image), 40)
    np.testing.assert_equal(cropped, np.asarray(gradient_image.crop((*corner_px, *np.add(corner_px, 40).tolist()))))


@pytest.mark.parametrize("corner_px", [(101, 52), (-500, -301)])
def test_extract_square_matches_grid_for_subsampled_crop(corner_px):
    y, x = np.ogrid[:4000, :4200]
    photo = (127 + 60 * np.sin(x / 90) + 60 * np.cos(y / 70)).astype(np.uint8)
    crop = Crop(np.array(corner_px), np.array([3502, 3301]))
    x, y = np.moveaxis(crop.make_grid(224).round().astype(int), -1, 0)
    cropped = crop.extract_square(photo, 224)
    inside = (x > 20) & (y > 20)
    np.testing.assert_allclose(cropped[inside], photo[y[inside], x[inside]], atol=4)
    assert not cropped[(x < -20) | (y < -20)].any()
