"""Draw captions that are legible on any background."""

from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np

_OUTLINE_COLOUR = (0, 0, 0)
_THICKNESS_PX = 2


def draw_outlined_text(
    image: np.ndarray, text: str, origin_px: tuple[int, int], scale: float, colour: Sequence[int] = (255, 255, 255)
) -> None:
    """Draw `text` in `colour` with a black outline into `image`, with its bottom left corner at `origin_px`.

    `scale` is OpenCV's font scale.
    """
    x, y = origin_px
    # OpenCV's thicker text is also wider, so the outline consists of shifted copies.
    outline_px = round(scale + 0.6)
    for dx, dy in product((-outline_px, 0, outline_px), repeat=2):
        cv2.putText(image, text, (x + dx, y + dy), cv2.FONT_HERSHEY_SIMPLEX, scale, _OUTLINE_COLOUR, _THICKNESS_PX)
    cv2.putText(image, text, origin_px, cv2.FONT_HERSHEY_SIMPLEX, scale, colour, _THICKNESS_PX)
