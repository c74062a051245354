"""Test the augmentation of training views."""

import numpy as np
import pytest
from PIL import Image

from foldline.core.geometry.camera import PinholeCamera, make_pixel_grid
from foldline.core.geometry.crops import Crop
from foldline.core.seeds import make_rng
from foldline.core.views import View
from foldline.descriptors.network import TABLE_SCENE
from foldline.descriptors.samples import ViewAugmenter


def make_rectangle_view():
    """Return a view of a rectangular garment whose depth increases with the canonical coordinate v."""
    camera = PinholeCamera.from_image_size(np.eye(4), 100, (120, 200))
    canonical = ((make_pixel_grid(120, 200) - 20) / (80, 160)).astype(np.float32)
    mask = (np.abs(canonical - 0.5) < 0.5).all(-1)
    depth_m = mask * (1 + 0.3 * canonical[..., 1])
    box = Crop(np.zeros(2, int), np.array([120, 200]))
    return View(camera, box, np.zeros((200, 120, 3), np.uint8), depth_m, canonical, mask - np.int8(1), None, None)


@pytest.mark.parametrize("seed", range(12))
def test_sample_labels_match_augmented_image_and_rotation(seed):
    is_in_air = seed > 1
    is_distant = seed == 5
    augmenter = ViewAugmenter([], use_depth=True)
    sample = augmenter.make_garment_sample(make_rectangle_view(), is_in_air, is_distant, 112, make_rng(seed))
    grey = np.array(Image.fromarray(sample.image[..., 0]).resize((32, 32), Image.Resampling.NEAREST))
    garment_mask = sample.region == 0
    assert ((grey > 50) == garment_mask).mean() > 0.93
    assert np.median(np.abs(231 - 110 * sample.canonical[..., 1] - grey)[garment_mask]) < 4
    assert (sample.scene_label != TABLE_SCENE) == is_in_air
    if is_in_air:
        upright_rows = np.rot90(make_pixel_grid(32, 32)[..., 1], -sample.scene_label)
        assert np.corrcoef(upright_rows[garment_mask], sample.canonical[garment_mask, 1])[0, 1] > 0.6
