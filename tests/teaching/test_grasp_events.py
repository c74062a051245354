"""Test hand tracking and grasp detection on synthetic landmarks."""

import numpy as np
import pytest

from foldline.core.seeds import make_rng
from foldline.teaching.grasp_classifier import load_grasp_classifier, sample_synthetic_hand
from foldline.teaching.grasp_events import detect_grasps, group_grasps_into_steps

TIMES_S = np.arange(0, 12, 1 / 12)
PALM_LENGTH_PX = 60
HAND_SPACING_PX = 400


def simulate_detections(grasp_intervals_s, rng, error_probability, dropout_probability=0.15):
    """Return the landmarks of each frame's hands, in pixels and in an order drawn from `rng`.

    `grasp_intervals_s` lists each hand's grasps as (start, end). In each frame, a hand is omitted with
    `dropout_probability`, and has its grasp state inverted with `error_probability`.
    """
    hands_by_frame = []
    for time_s in TIMES_S:
        hands = []
        for hand_index, intervals_s in enumerate(grasp_intervals_s):
            if rng.random() <= dropout_probability:
                continue
            is_grasping = any(start_s <= time_s < end_s for start_s, end_s in intervals_s)
            if rng.random() < error_probability:
                is_grasping = not is_grasping
            offset_px = (HAND_SPACING_PX * hand_index, 0, 0)
            hands.append(PALM_LENGTH_PX * sample_synthetic_hand(is_grasping, rng) + offset_px)
        hands_by_frame.append(rng.permutation(np.reshape(hands, (-1, 21, 3))))
    return hands_by_frame


def get_hand_index(grasp):
    return round(grasp.landmarks[..., 0].mean() / HAND_SPACING_PX)


@pytest.mark.parametrize("seed", range(4))
def test_grasps_are_grouped_into_steps_despite_noisy_detections(seed):
    # The sequence starts and ends during a grasp.
    grasp_intervals_s = [[(0, 2), (3.5, 5), (10, 13)], [(0, 2.2), (6.5, 8.5)]]
    hands_by_frame = simulate_detections(grasp_intervals_s, make_rng("hands", seed), error_probability=0.05)
    steps = group_grasps_into_steps(detect_grasps(TIMES_S, hands_by_frame, load_grasp_classifier(None)))
    assert [len(step) for step in steps] == [2, 1, 1, 1]
    intervals_s = [step[0].times_s[[0, -1]] for step in steps]
    np.testing.assert_allclose(intervals_s, [(0, 2), (3.5, 5), (6.5, 8.5), (10, 12)], atol=0.45)
    assert [get_hand_index(step[0]) for step in steps[1:]] == [0, 1, 0]


def test_is_moving_is_false_for_stationary_third_hand():
    rng = make_rng("idle hand")
    poses = [PALM_LENGTH_PX * sample_synthetic_hand(True, rng) for _ in range(3)]
    hands_by_frame = []
    for time_s in TIMES_S[:36]:
        offsets_px = [(0, 100 * time_s, 0), (HAND_SPACING_PX, 100 * time_s, 0), (2 * HAND_SPACING_PX, 0, 0)]
        hands = [
            pose + offset_px + rng.normal(0, 1.5, (21, 3)) for pose, offset_px in zip(poses, offsets_px, strict=True)
        ]
        detected_count = 2 if rng.random() < 0.2 else 3
        hands_by_frame.append(rng.permutation(hands[:detected_count]))
    grasps = detect_grasps(TIMES_S[:36], hands_by_frame, load_grasp_classifier(None))
    assert {get_hand_index(grasp): grasp.is_moving for grasp in grasps} == {0: True, 1: True, 2: False}
