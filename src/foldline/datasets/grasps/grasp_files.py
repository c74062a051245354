"""Convert a collected grasp to the arrays of its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from foldline.core.geometry.crops import Crop
from foldline.datasets.grasps.batches import UNKNOWN_LABEL, write_grasp
from foldline.policies.grasp_collection import CollectedGrasp
from foldline.touch.processing import TactileSequence


def write_collected_grasp(
    path: Path, collected: CollectedGrasp, sequence: TactileSequence, fields: Mapping[str, Any]
) -> None:
    """Write the grasp `collected` to `path`, with its tactile `sequence` and the values in `fields`."""
    view = collected.view
    label = collected.grasp_result.grasp
    grasp_fields = {
        "depth_m": view.view.depth_m.astype(np.float16),
        "outline_m": view.outline_m.astype(np.float16),
        "cell": collected.grasp.cell,
        "offset": collected.grasp.offset_index,
        "explores": collected.grasp.explores,
        "arm": view.arm,
        "grasp": UNKNOWN_LABEL if label is None else int(label),
        "seen_error_m": collected.seen_error_m,
    }
    write_grasp(path, sequence, collected.photo, {**fields, **grasp_fields, **_encode_colour_view(collected)})


def _encode_colour_view(collected: CollectedGrasp) -> dict[str, np.ndarray]:
    """Return a JPEG of the garment in the observation of `collected`, and each side view cell's pixel in it."""
    observation = collected.observation
    crop = Crop.from_pixels(observation.pixels)
    corner_px = np.maximum(crop.corner_px, 0)
    right, bottom = crop.corner_px + crop.size_px
    image = np.asarray(observation.frame.colour)[corner_px[1] : bottom, corner_px[0] : right]
    point_indices = collected.view.view.point_indices
    cell_px = np.where(point_indices[..., None] >= 0, observation.pixels[point_indices] - corner_px, -1)
    return {"colour": cv2.imencode(".jpg", image[..., ::-1])[1], "cell_px": cell_px.astype(np.int16)}
