"""Encode the images that are stored with each policy decision in a trial's record."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

# Policies import torch, which reading a record does not need.
if TYPE_CHECKING:
    from foldline.perception.depth_segmentation import GarmentObservation
    from foldline.perception.grasp_candidates import GraspCandidates
    from foldline.policies.decision import DebugObservation

# One for each keypoint that the policy searches for, in its order.
HEAT_COLOURS = np.array([(255, 60, 60), (60, 140, 255), (60, 255, 90), (255, 80, 255)])
AFFORDANCE_COLOUR = (255, 220, 0)
TARGET_COLOUR = (255, 255, 255)
_JPEG_QUALITY = 85


def encode_decision_images(debug_observation: DebugObservation) -> dict[str, bytes]:
    """Return the JPEG images of `debug_observation`, keyed by type, omitting those for which it has no data.

    "touch" is the last tactile frame, "frame" is the colour image, and "heat" is the keypoint heatmap.
    """
    images = {}
    if debug_observation.grasp_result is not None and debug_observation.grasp_result.tactile_sequence is not None:
        images["touch"] = debug_observation.grasp_result.tactile_sequence.frames[-1]
    observation = debug_observation.observation
    if observation is not None and observation.frame.colour is not None:
        images["frame"] = _encode_jpeg(observation.frame.colour)
        if debug_observation.candidates is not None:
            images["heat"] = _encode_jpeg(_draw_heatmap(debug_observation, observation, debug_observation.candidates))
    return images


def _draw_heatmap(
    debug_observation: DebugObservation, observation: GarmentObservation, detections: GraspCandidates
) -> np.ndarray:
    camera = observation.frame.camera
    heatmap = np.asarray(observation.frame.colour) // 3
    x, y = observation.pixels.T
    probabilities = np.column_stack(list(detections.keypoint_probabilities.values()))
    heatmap[y, x] = np.minimum(heatmap[y, x] + probabilities @ HEAT_COLOURS[: probabilities.shape[1]], 255)
    if debug_observation.reachable_candidates is not None:
        x, y = camera.project_points(debug_observation.reachable_candidates.points_m).round().astype(int).T
        heatmap[y, x] = np.outer(debug_observation.reachable_candidates.affordance, AFFORDANCE_COLOUR)
    if debug_observation.target is not None:
        target_px = camera.project_points(debug_observation.target.point_m).round().astype(int).tolist()
        cv2.circle(heatmap, target_px, 7, TARGET_COLOUR, 1, cv2.LINE_AA)
    return heatmap


def _encode_jpeg(image: np.ndarray) -> bytes:
    bgr_image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr_image, (cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY))[1].tobytes()
