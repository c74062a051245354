"""Test the upright crop and the headings that orient it."""

import numpy as np
import pytest

from foldline.core.geometry.camera import Homography
from foldline.core.geometry.transforms import make_rotation
from foldline.core.seeds import make_rng
from foldline.datasets.language.oracle import sample_garment_by_type
from foldline.garments.garment import GarmentSettings
from foldline.language.crop import PLANE_FROM_PHOTO, GarmentCrop
from foldline.perception.garment_pose import estimate_towel_heading_rad, estimate_trousers_heading_rad


def test_crop_image_rotates_garment_upright():
    crop = GarmentCrop(np.array([900, -700]), np.pi / 2, 800)
    photo = np.zeros((1500, 2000), np.uint8)
    # After a rotation of 90 degrees anticlockwise, the garment's top left is the photo's bottom left.
    photo[880:921, 680:721] = 255
    image = crop.crop_image(photo, PLANE_FROM_PHOTO, 100).astype(float)
    centroid_px = [(image.sum(axis) @ np.arange(100)) / image.sum() for axis in (0, 1)]
    assert centroid_px == pytest.approx([24.5, 24.5], abs=0.1)
    assert Homography(crop.plane_from_crop.matrix)([0.25, 0.25]) == pytest.approx([700, -900])


@pytest.mark.parametrize("seed", range(8))
def test_heading_estimates_match_rotation_of_trousers_and_towel(seed):
    heading_rad = 0.8 * seed + 0.1
    settings = GarmentSettings(spacing_m=0.03)
    trousers_m = sample_garment_by_type("trousers", settings, make_rng("outline", seed)).mesh.flat_m
    towel_m = sample_garment_by_type("towel", settings, make_rng("outline", seed)).mesh.flat_m
    rotation = make_rotation("z", heading_rad)[:2, :2].T
    assert np.cos(estimate_trousers_heading_rad(trousers_m @ rotation) - heading_rad) > 0.99
    assert estimate_towel_heading_rad(towel_m @ rotation, heading_rad + 0.6) == pytest.approx(heading_rad, abs=0.01)
