"""Test the descriptor network and its trunks."""

import numpy as np
import torch

from foldline.core.seeds import make_rng
from foldline.descriptors.backbone import BackboneSettings
from foldline.descriptors.network import compute_match_logits
from foldline.descriptors.resnet import ResNet
from foldline.descriptors.transformer import Dinov2Trunk, _load_frozen_encoder
from foldline.learning.compute import enable_mixed_precision, get_compute_device, to_tensor


def test_untrained_trunk_matches_hugging_face_dinov2():
    from transformers import Dinov2Model

    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(torch.randn(1, 3, 9, 9), (98, 126), mode="bicubic").to(
        get_compute_device()
    )
    reference = Dinov2Model.from_pretrained("facebook/dinov2-small").to(get_compute_device())
    with torch.no_grad():
        expected = reference(images, output_hidden_states=True).hidden_states[-1]
        with enable_mixed_precision():
            trunk = Dinov2Trunk(BackboneSettings(), 1).to(get_compute_device())
            actual = trunk.compute_hidden_states(images, to_tensor(np.arange(63)[None]))[-1]
    assert (actual - expected).norm() < 0.05 * expected.norm()


def test_initial_weights_are_independent_of_the_frozen_encoder_cache():
    _load_frozen_encoder.cache_clear()
    weights = []
    for _ in range(2):
        torch.manual_seed(0)
        weights.append(Dinov2Trunk(BackboneSettings(), 1).blend.weight)
    assert torch.equal(*weights)


def test_resnet_has_stride_8():
    network = ResNet(BackboneSettings(kind="resnet34"), 5).eval()
    maps, _ = network(torch.zeros(1, 3, 64, 96), None)
    assert maps.shape == (1, 5, 8, 12)


def test_match_logits_give_softmax_of_negative_squared_distances():
    descriptors = to_tensor(make_rng(2).normal(size=(2, 3)))
    template = to_tensor(make_rng(9).normal(size=(9, 3)))
    expected = (-torch.cdist(descriptors, template).square()).softmax(-1)
    assert torch.allclose(compute_match_logits(descriptors, template).softmax(-1), expected, atol=1e-5)
