"""Track hands across frames, and detect their grasps and releases."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import median_filter
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logit

from foldline.teaching.grasp_classifier import GraspClassifier
from foldline.teaching.hand_landmarks import compute_grasp_point_px, compute_palm_length_px

# A transition between open and grasping costs this duration at `_MAX_CONFIDENCE`, to which probabilities are clipped.
_STATE_CHANGE_COST_S = 0.15
_MAX_CONFIDENCE = 0.9
_MIN_GRASP_DURATION_S = 0.3
_TRACK_TIMEOUT_S = 1.5
_DUPLICATE_DISTANCE_PALMS = 0.5
# A detection continues a track within this distance, plus the maximum speed times the time since its last detection.
_TRACK_GATE_PALMS = 1.0
_MAX_SPEED_PALMS_S = 20.0
# A recently detected hand is a more probable match than one that has left the image.
_AGE_COST_PALMS_S = 3
_UNREACHABLE_COST = 1e6
_MIN_TRAVEL_PALMS = 0.7

# A timestamp in seconds, and one hand's 21 x 3 landmarks.
_Detection = tuple[float, np.ndarray]


@dataclass(frozen=True)
class HandTrack:
    """This class holds one hand's detections: n timestamps, and n x 21 x 3 landmarks in pixels."""

    times_s: np.ndarray
    landmarks: np.ndarray

    @property
    def is_moving(self) -> bool:
        """Return whether the grasp point moves more than _MIN_TRAVEL_PALMS palm lengths from its initial position.

        A median filter removes single-frame outliers.
        """
        positions_px = median_filter(compute_grasp_point_px(self.landmarks), size=(3, 1), mode="mirror")
        travel_px = np.linalg.norm(positions_px - positions_px[0], axis=1).max()
        return bool(travel_px > _MIN_TRAVEL_PALMS * np.median(compute_palm_length_px(self.landmarks)))


def detect_grasps(
    times_s: Sequence[float], hands_by_frame: Sequence[np.ndarray], classifier: GraspClassifier
) -> list[HandTrack]:
    """Return one track for each grasp, up to its release, in order of start time.

    `hands_by_frame` holds the landmarks detected at each timestamp in `times_s`, and `classifier` predicts whether a
    hand is grasping. A grasp may begin in the first frame or end in the last.
    """
    grasps = []
    for track in _track_hands(times_s, hands_by_frame):
        durations_s = np.minimum(np.diff(track.times_s, append=np.inf), np.median(np.diff(times_s)))
        probabilities = np.clip(
            classifier.predict_grasp_probabilities(track.landmarks), 1 - _MAX_CONFIDENCE, _MAX_CONFIDENCE
        )
        states = _decode_grasp_states(durations_s * logit(probabilities) / logit(_MAX_CONFIDENCE))
        is_boundary = (np.diff(states) != 0) | (np.diff(track.times_s) > _TRACK_TIMEOUT_S)
        for indices in np.split(np.arange(len(states)), np.flatnonzero(is_boundary) + 1):
            if states[indices[0]] and durations_s[indices].sum() >= _MIN_GRASP_DURATION_S:
                grasps.append(HandTrack(track.times_s[indices], track.landmarks[indices]))
    return sorted(grasps, key=lambda grasp: grasp.times_s[0])


def group_grasps_into_steps(grasps: Sequence[HandTrack]) -> list[list[HandTrack]]:
    """Return the time-ordered `grasps` grouped into steps, each of one grasp or two concurrent grasps."""
    steps: list[list[HandTrack]] = []
    for grasp in grasps:
        if steps and len(steps[-1]) == 1 and _are_concurrent(steps[-1][0], grasp):
            steps[-1].append(grasp)
        else:
            steps.append([grasp])
    return steps


def _are_concurrent(earlier: HandTrack, later: HandTrack) -> bool:
    """Return whether the grasps `earlier` and `later` overlap for more than half of the shorter one's duration."""
    overlap_s = min(earlier.times_s[-1], later.times_s[-1]) - later.times_s[0]
    return bool(overlap_s > min(np.ptp(earlier.times_s), np.ptp(later.times_s)) / 2)


def _track_hands(times_s: Sequence[float], hands_by_frame: Sequence[np.ndarray]) -> list[HandTrack]:
    """Return one track for each hand that is detected more than once in `hands_by_frame`, at the timestamps `times_s`.

    Detections are associated by position, because handedness labels are unreliable for the back of a hand.
    """
    tracks: list[list[_Detection]] = []
    active_tracks: list[list[_Detection]] = []
    for time_s, detections in zip(times_s, hands_by_frame, strict=True):
        hands = _remove_duplicates(detections)
        active_tracks = [track for track in active_tracks if time_s - track[-1][0] <= _TRACK_TIMEOUT_S]
        matches = _match_hands(active_tracks, hands, time_s)
        for hand_index, hand in enumerate(hands):
            if hand_index in matches:
                active_tracks[matches[hand_index]].append((time_s, hand))
            else:
                tracks.append([(time_s, hand)])
                active_tracks.append(tracks[-1])
    return [HandTrack(*map(np.array, zip(*track, strict=True))) for track in tracks if len(track) > 1]


def _remove_duplicates(hands: np.ndarray) -> np.ndarray:
    """Return `hands` without duplicate detections, because MediaPipe sometimes reports one hand twice."""
    distances_px = np.linalg.norm(hands[:, None] - hands, axis=-1).mean(-1)
    is_duplicate = np.tril(distances_px < _DUPLICATE_DISTANCE_PALMS * compute_palm_length_px(hands), -1).any(1)
    return hands[~is_duplicate]


def _match_hands(tracks: list[list[_Detection]], hands: np.ndarray, time_s: float) -> dict[int, int]:
    """Return a mapping from each matched index in `hands`, detected at `time_s`, to its index in `tracks`."""
    if not tracks or not len(hands):
        return {}
    ages_s = np.array([[time_s - track[-1][0]] for track in tracks])
    distances_palms = cdist([track[-1][1].mean(0) for track in tracks], hands.mean(1)) / compute_palm_length_px(hands)
    is_reachable = distances_palms <= _TRACK_GATE_PALMS + _MAX_SPEED_PALMS_S * ages_s
    costs = np.where(is_reachable, distances_palms + _AGE_COST_PALMS_S * ages_s, _UNREACHABLE_COST)
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return {hand_index: track_index for track_index, hand_index in pairs if is_reachable[track_index, hand_index]}


def _decode_grasp_states(scores_s: np.ndarray) -> np.ndarray:
    """Return the Viterbi path over the states open (0) and grasping (1). Positive `scores_s` favour grasping."""
    # A margin is the score of the best path that ends grasping, minus that of the best path that ends open.
    margins_s = np.zeros(len(scores_s))
    margin_s = 0.0
    for index, score_s in enumerate(scores_s):
        margin_s = np.clip(margin_s, -_STATE_CHANGE_COST_S, _STATE_CHANGE_COST_S) + score_s
        margins_s[index] = margin_s
    states = (margins_s > 0).astype(int)
    for index in reversed(range(len(states) - 1)):
        if abs(margins_s[index]) <= _STATE_CHANGE_COST_S:
            states[index] = states[index + 1]
    return states
