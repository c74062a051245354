"""Test the conversion of episodes to training examples."""

import numpy as np
import pytest
import torch

from foldline.core.seeds import make_rng
from foldline.datasets.language.demonstrations import DemonstratorSettings
from foldline.datasets.language.episodes import EpisodeSettings, make_episode
from foldline.garments.garment import GarmentSettings
from foldline.language.encoders import EncoderSettings
from foldline.language.episodes import Episode
from foldline.language.examples import make_examples, read_examples
from foldline.language.folds import FOLDS, HALF_FOLDS, SLEEVE_FOLDS


def test_make_examples_aligns_labels_with_mask_in_mirrored_copies(station, tmp_path):
    settings = EpisodeSettings(
        garments=GarmentSettings(spacing_m=0.03), hands=DemonstratorSettings(routine_share=1.0), samples=1
    )
    episode_path = tmp_path / "episode.npz"
    make_episode("shirt", station, settings, make_rng("episode"), episode_path)
    make_examples(episode_path, EncoderSettings(frozen_layers=0), 2, make_rng(0), tmp_path / "examples")
    examples = read_examples([tmp_path / "examples"] * 2)
    first_keyframe_rows = torch.nonzero(examples["upright"] & (examples["kind"] >= 0))[:, 0]
    for row in first_keyframe_rows:
        oracle_actions = examples["aims"][row]
        mask = examples["masks"][examples["picture"][row]] > 127
        mask_xs = np.flatnonzero(mask.any(0)) / len(mask)
        mask_ys = np.flatnonzero(mask.any(1)) / len(mask)
        left_cuff_pick = oracle_actions[FOLDS.index(SLEEVE_FOLDS[0]), 0, 0]
        right_cuff_pick = oracle_actions[FOLDS.index(SLEEVE_FOLDS[1]), 1, 0]
        left_hem_pick, right_hem_pick = oracle_actions[FOLDS.index(HALF_FOLDS["bottom"]), :, 0]
        assert left_cuff_pick[0] == pytest.approx(mask_xs[0], abs=0.08)
        assert right_cuff_pick[0] == pytest.approx(mask_xs[-1], abs=0.08)
        assert left_hem_pick[0] < right_hem_pick[0]
        assert max(left_hem_pick[1], right_hem_pick[1]) == pytest.approx(mask_ys[-1], abs=0.05)
        assert examples["keyframes"][row + 2].tolist() == [examples["picture"][row + 1], examples["picture"][row], -1]
        demonstrated_action = examples["points"][row, :, :, 0]
        pick_errors = (demonstrated_action - oracle_actions[examples["fold"][row]]).nan_to_num()[:, 0]
        assert pick_errors.abs().max() < 0.03
    keyframe_count = len(Episode.load(episode_path).aims_m)
    assert examples["upright"].sum() == 4 * keyframe_count
