"""Render tactile measurements as images."""

import cv2
import numpy as np

from foldline.touch.processing import TactileContact, TactileProcessor

_ARROW_SCALE = 3
_MIN_DEPTH_RANGE_MM = 0.3
_VISIBLE_MARKER_COLOUR = (255, 255, 0)
_LOST_MARKER_COLOUR = (160, 160, 160)
_CONTOUR_COLOUR = (255, 255, 255)


def colourise_depth(depth_mm: np.ndarray, size_px: tuple[int, ...]) -> np.ndarray:
    """Return `depth_mm` as an RGB image of `size_px` (width, height), in the viridis colour map."""
    depth_mm = cv2.resize(depth_mm.astype(np.float32), size_px)
    levels = 255 * (depth_mm - depth_mm.min()) / max(np.ptp(depth_mm), _MIN_DEPTH_RANGE_MM)
    return np.ascontiguousarray(cv2.applyColorMap(levels.astype(np.uint8), cv2.COLORMAP_VIRIDIS)[..., ::-1])


def render_tactile_frame(processor: TactileProcessor, contact: TactileContact | None) -> np.ndarray:
    """Return the current frame of `processor` with an arrow for each marker's magnified displacement.

    The arrows of undetected markers are grey. With `contact`, its depth map and outline are appended on the right.
    """
    image = processor.frame.copy()
    markers = processor.markers
    arrows_px = np.stack([markers.rest_px, markers.rest_px + _ARROW_SCALE * markers.displacements_px], axis=1)
    for (start_px, end_px), is_visible in zip(arrows_px.round().astype(int).tolist(), markers.is_visible, strict=True):
        colour = _VISIBLE_MARKER_COLOUR if is_visible else _LOST_MARKER_COLOUR
        cv2.arrowedLine(image, start_px, end_px, colour, 1, cv2.LINE_AA, tipLength=0.3)
    if contact is None:
        return image
    size_px = image.shape[1::-1]
    depth_image = colourise_depth(contact.depth_mm, size_px)
    contact_mask = cv2.resize(contact.mask.astype(np.uint8), size_px)
    contours, _ = cv2.findContours(contact_mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(depth_image, contours, -1, _CONTOUR_COLOUR)
    return np.hstack([image, depth_image])
