"""Test the training loop."""

import pytest
import torch

from foldline.core.errors import FoldlineError
from foldline.learning.compute import to_tensor
from foldline.learning.loss_history import GPU_READ_INTERVAL_STEPS
from foldline.learning.training import TrainingRun, TrainSettings, train_network


def fit_line(checkpoint, interrupt_at_step=None, error=KeyboardInterrupt):
    run = TrainingRun("line", 3, checkpoint, checkpoint_interval_s=0)
    batches = []
    run.seed_torch()
    network = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Dropout(0.01))

    def compute_batch_loss(rng):
        if len(batches) == interrupt_at_step:
            raise error
        x = to_tensor(rng.normal(size=(16, 1)))
        batches.append(x)
        return (network(x) - 2 * x).square().mean()

    curve = train_network(
        network, compute_batch_loss, dict, TrainSettings(steps=80, learning_rate=0.2, weight_decay=0), run
    )
    return network[0].weight.item(), curve, len(batches)


def test_train_network_resumes_to_identical_result(tmp_path):
    weight, curve, _ = fit_line(tmp_path / "whole")
    assert weight == pytest.approx(2, abs=0.15)
    with pytest.raises(KeyboardInterrupt):
        fit_line(tmp_path / "broken", interrupt_at_step=33)
    assert fit_line(tmp_path / "broken") == (weight, curve, 47)


def test_train_network_saves_no_checkpoint_after_divergence(tmp_path):
    network = torch.nn.Linear(1, 1)
    run = TrainingRun("line", 0, tmp_path / "checkpoint", checkpoint_interval_s=0)
    with pytest.raises(FoldlineError, match="diverged at step 1"):
        train_network(network, lambda _: network.weight.sum() * torch.nan, dict, TrainSettings(), run)
    assert not run.checkpoint_path.exists()


def test_train_network_reports_exhausted_gpu_memory_and_resumes(tmp_path):
    expected_weight, expected_curve, _ = fit_line(tmp_path / "whole")
    error = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
    with pytest.raises(FoldlineError, match=r"'line' exhausted .* batch_size from 16.*FOLDLINE_DEVICE=cpu"):
        fit_line(tmp_path / "broken", interrupt_at_step=33, error=error)
    assert fit_line(tmp_path / "broken") == (expected_weight, expected_curve, 47)


def test_train_network_gives_identical_result_with_deferred_loss_reads(tmp_path, monkeypatch):
    expected = fit_line(tmp_path / "immediate")
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert fit_line(tmp_path / "deferred") == expected


@pytest.mark.parametrize(("last_step", "expected_step_count"), [(5, 5), (500, GPU_READ_INTERVAL_STEPS)])
def test_train_network_names_diverged_step_with_deferred_loss_reads(
    tmp_path, monkeypatch, last_step, expected_step_count
):
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    network = torch.nn.Linear(1, 1)
    losses = []

    def compute_batch_loss(_rng):
        losses.append(network.weight.sum() * (torch.nan if len(losses) == 2 else 1))
        return losses[-1]

    run = TrainingRun("line", 0, tmp_path / "checkpoint", should_stop=lambda: len(losses) == last_step)
    with pytest.raises(FoldlineError, match="diverged at step 3"):
        train_network(network, compute_batch_loss, dict, TrainSettings(), run)
    assert len(losses) == expected_step_count


def test_train_network_applies_learning_rate_scales(tmp_path):
    network = torch.nn.ParameterDict({name: torch.zeros(1) for name in ("fast", "slow")})
    settings = TrainSettings(steps=20, learning_rate=0.01, weight_decay=0)
    train_network(
        network,
        lambda _: sum(network.values()).sum(),
        dict,
        settings,
        TrainingRun("", 0, tmp_path / "end"),
        {"slow": 0.1},
    )
    assert network["slow"].item() == pytest.approx(0.1 * network["fast"].item(), rel=1e-4) and network["fast"] < -0.05
