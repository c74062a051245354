"""Test the segmentation and classification of demonstrated actions."""

from itertools import product

import numpy as np

from foldline.core.seeds import make_rng
from foldline.datasets.language.actions import classify_actions, find_actions
from foldline.datasets.language.demonstrations import DemonstratorSettings
from foldline.datasets.language.episodes import run_demonstration
from foldline.datasets.language.oracle import sample_garment_by_type
from foldline.garments.garment import GarmentSettings
from foldline.language.folds import GARMENT_TYPES, REFINE


def test_classify_actions_recovers_intended_folds():
    garment_settings = GarmentSettings(spacing_m=0.03)
    settings = DemonstratorSettings(routine_share=0.5, sloppy_share=0.5, fumble_share=1.0, corrected_share=1.0)
    fold_pairs = []
    for garment_type, seed in product(GARMENT_TYPES, range(3)):
        rng = make_rng("cutting", garment_type, seed)
        garment = sample_garment_by_type(garment_type, garment_settings, rng)
        demonstrator = run_demonstration(garment, garment_type, settings, rng)
        frames = demonstrator.frames
        folds = classify_actions(find_actions(frames), frames, garment, demonstrator.oracle, demonstrator.heading_rad)
        fold_pairs += zip(folds, demonstrator.intended_folds, strict=True)
        assert folds[0] == demonstrator.intended_folds[0]
    # A gripper that barely moves, or a correction as long as its fold, is classified by its motion, not its intent.
    assert np.mean([actual == expected for actual, expected in fold_pairs]) > 0.85
    assert (REFINE, REFINE) in fold_pairs
