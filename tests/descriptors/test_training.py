"""Test training the descriptor model."""

import itertools
import multiprocessing
from copy import deepcopy

import pytest
import torch

from foldline.core.errors import InputError
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.training import DescriptorSettings, DescriptorTrainer
from foldline.learning.training import TrainingRun, TrainSettings, train_on_batches
from tests.compatibility.helpers import RELEASED_DIRECTORY
from tests.learning.helpers import write_descriptor_training_data


@pytest.fixture
def data_directory(tmp_path):
    return write_descriptor_training_data(tmp_path)


@pytest.mark.long
@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA's backward kernels are not deterministic.")
def test_training_resumes_to_identical_weights_with_another_worker_count(data_directory, tmp_path):
    settings = DescriptorSettings(image_px=70, train=TrainSettings(steps=4, batch_size=2))
    trainer = DescriptorTrainer(data_directory, settings, 5)
    network = trainer.model.network
    initial_state = deepcopy(network.state_dict())

    def train(checkpoint_name, worker_count, should_stop=lambda: False):
        network.load_state_dict(initial_state)
        run = TrainingRun("descriptors", 5, tmp_path / checkpoint_name, 0, should_stop)
        curve = train_on_batches(
            network, trainer.sampler.sample_batch, trainer.compute_loss, dict, settings.train, run, None, worker_count
        )
        return curve, torch.nn.utils.parameters_to_vector(network.parameters()).cpu()

    expected_curve, expected_weights = train("uninterrupted", 0)
    children = set(multiprocessing.active_children())
    step_counter = itertools.count(1)
    train("resumed", 1, lambda: next(step_counter) == 2)
    assert set(multiprocessing.active_children()) == children
    curve, weights = train("resumed", 2)
    assert curve == expected_curve
    assert torch.equal(weights, expected_weights)


def test_training_starts_from_the_weights_of_a_bundle_with_other_classes(data_directory):
    bundle = RELEASED_DIRECTORY / "descriptors"
    settings = DescriptorSettings(backbone={"frozen_blocks": 12}, start_from=str(bundle), image_px=70)
    trainer = DescriptorTrainer(data_directory, settings, 0)
    network = trainer.model.network
    source = DescriptorModel.load(bundle, trainable=True).network
    assert torch.equal(network.trunk.blend.weight.cpu(), source.trunk.blend.weight.cpu())
    [class_name] = network.template_rows
    assert torch.equal(network.template.cpu(), source.template[source.template_rows[class_name]].cpu())
    with pytest.raises(InputError, match="start_from has the size 32, but the settings have 16"):
        DescriptorTrainer(data_directory, settings.model_copy(update={"size": 16}), 0)
