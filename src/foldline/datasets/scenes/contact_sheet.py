"""Draw a contact sheet of rendered views, each with an inset of its canonical coordinates."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from foldline.core.io.captions import draw_outlined_text
from foldline.core.views import read_scene_info, read_view

_MAX_WIDTH_PX = 1600
_ROW_HEIGHT_PX = 230
_GAP_PX = 4


def draw_contact_sheet(scene_paths: Sequence[Path], every_camera: bool = False) -> np.ndarray:
    """Return an RGB image that tiles the first view of each of `scene_paths`, or all views with `every_camera`."""
    rows: list[list[np.ndarray]] = [[]]
    for path in scene_paths:
        camera_count = read_scene_info(path).cameras if every_camera else 1
        for camera_index in range(camera_count):
            tile = _draw_tile(path, camera_index)
            row_width_px = sum(row_tile.shape[1] for row_tile in rows[-1])
            if rows[-1] and row_width_px + tile.shape[1] > _MAX_WIDTH_PX:
                rows.append([])
            rows[-1].append(tile)
    strips = [np.hstack(row) for row in rows]
    width_px = max(strip.shape[1] for strip in strips)
    return np.vstack([_pad_image(strip, 0, width_px - strip.shape[1]) for strip in strips])


def _draw_tile(scene_path: Path, camera_index: int) -> np.ndarray:
    view = read_view(scene_path, camera_index)
    width_px = round(_ROW_HEIGHT_PX * view.colour.shape[1] / view.colour.shape[0])
    tile = cv2.resize(view.colour, (width_px, _ROW_HEIGHT_PX), interpolation=cv2.INTER_AREA)
    label_image = np.dstack([view.canonical, 0.6 * view.mask]) * 255
    inset = cv2.resize(label_image.astype(np.uint8), (width_px // 4, _ROW_HEIGHT_PX // 4), interpolation=cv2.INTER_AREA)
    tile[: inset.shape[0], : inset.shape[1]] = inset
    draw_outlined_text(tile, read_scene_info(scene_path).kind, (3, _ROW_HEIGHT_PX - 5), 0.4)
    return _pad_image(tile, _GAP_PX, _GAP_PX)


def _pad_image(image: np.ndarray, bottom_px: int, right_px: int) -> np.ndarray:
    return np.pad(image, ((0, bottom_px), (0, right_px), (0, 0)), constant_values=255)
