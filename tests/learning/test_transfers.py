"""Test that a training step never waits for the compute device.

Torch's meta device replaces a GPU. It holds no values, so any read from it raises an error.
"""

from contextlib import contextmanager, nullcontext
from functools import cache

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from foldline.descriptors import transformer
from foldline.descriptors.training import DescriptorSettings, DescriptorTrainer
from foldline.language import encoders
from foldline.language import network as language_network
from foldline.language.folds import FOLDS
from foldline.language.training import LanguageTrainingSettings, _TokenDataset
from foldline.learning import compute
from foldline.learning.device_selection import DeviceSelection
from foldline.touch import training as touch_training
from foldline.touch.classifier import TouchNet
from foldline.touch.processing import SEQUENCE_FRAME_COUNT
from tests.learning.helpers import write_descriptor_training_data

META = torch.device("meta")


class BlockingCopyDetector(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        options = options or {}
        if function is torch.ops.aten._to_copy.default and arguments[0].is_cpu and options.get("device") == META:
            assert options.get("non_blocking"), "blocking transfer"
        return function(*arguments, **options)


class ImplicitCopyDetector(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        if function is torch.Tensor.__getitem__ and arguments[0].is_meta:
            indices = arguments[1] if isinstance(arguments[1], tuple) else arguments[1:]
            for index in indices:
                assert not isinstance(index, list | np.ndarray), "blocking transfer of indices"
                assert not isinstance(index, torch.Tensor) or index.is_meta, "blocking transfer of indices"
        result = function(*arguments, **options or {})
        assert function is not torch.tensor or not result.is_meta, "blocking transfer of values"
        return result


@contextmanager
def reject_blocking_transfers():
    with ImplicitCopyDetector(), BlockingCopyDetector():
        yield


@pytest.fixture(autouse=True)
def use_meta_device(monkeypatch):
    monkeypatch.setattr(compute, "select_device", lambda _: DeviceSelection(META, ""))
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    # Separate caches keep the backbones of other tests on their own device.
    monkeypatch.setattr(transformer, "_load_frozen_encoder", cache(transformer._load_frozen_encoder.__wrapped__))
    load_backbone = cache(encoders.SiglipBackbone)
    for module in (encoders, language_network):
        monkeypatch.setattr(module, "load_backbone", load_backbone)


def make_language_examples(count):
    return {
        "picture": torch.arange(count),
        "keyframes": torch.tensor([[0, 1, -1]] * count),
        "kind": torch.arange(count) % 2 - 1,
        "upright": torch.ones(count, dtype=torch.bool),
        "fold": torch.arange(count) - 1,
        "points": torch.rand(count, 2, 2, 3, 2),
        "aims": torch.rand(count, len(FOLDS), 2, 2, 2),
        "pixels": torch.randint(256, (count, 112, 112, 3), dtype=torch.uint8),
        "masks": torch.randint(256, (count, 56, 56), dtype=torch.uint8),
        "tokens": torch.randn(count, 196, 768).bfloat16(),
    }


@pytest.mark.parametrize(
    "transfer",
    [lambda: torch.ones(2).to(META), lambda: torch.tensor([1], device=META), lambda: torch.ones(2, device=META)[[0]]],
)
def test_detectors_reject_blocking_transfer(transfer):
    with pytest.raises(AssertionError, match="blocking transfer"), reject_blocking_transfers():
        transfer()


def test_descriptor_step_has_no_blocking_transfer(tmp_path):
    settings = DescriptorSettings(image_px=70, train={"batch_size": 2})
    trainer = DescriptorTrainer(write_descriptor_training_data(tmp_path), settings, 0)
    trainer.model.network.to(META)
    batch = trainer.sampler.sample_batch(np.random.default_rng(0))
    assert batch.labelled_cells
    with reject_blocking_transfers():
        trainer.compute_loss(batch).backward()
    assert trainer.model.network.template.grad.is_meta


def test_language_step_has_no_blocking_transfer():
    network = language_network.FoldNet({"frozen_layers": 0}, {"width": 32, "layers": 1}).to(META)
    meaning_indices = np.arange(len(FOLDS))
    sentence_tokens = [torch.randn(3 + index % 4, 768).bfloat16() for index in meaning_indices]
    examples = make_language_examples(4)
    dataset = _TokenDataset(network, examples, sentence_tokens, meaning_indices, LanguageTrainingSettings())
    with reject_blocking_transfers():
        dataset.compute_loss(np.random.default_rng(0), 2, ["keyframes"]).backward()
    assert network.leads.grad.is_meta


def test_touch_step_has_no_blocking_transfer(monkeypatch):
    def run_one_step(_network, compute_batch_loss, *_):
        with reject_blocking_transfers():
            compute_batch_loss(np.random.default_rng(0)).backward()

    grasps = {
        "touch_mm": np.zeros((2, SEQUENCE_FRAME_COUNT, 96, 128), np.float16),
        "grasp": np.zeros(2, np.int8),
        "layers": np.zeros((2, 12, 16), np.int8),
        "thickness_m": np.full(2, 0.001),
    }
    network = TouchNet().to(META)
    monkeypatch.setattr(touch_training, "train_network", run_one_step)
    touch_training._fit_network(network, grasps, grasps, touch_training.TrainSettings(batch_size=2), None)
    assert network.layers.weight.grad.is_meta
