"""These fixtures provide test data that the core tests share."""

import numpy as np
import pytest
from PIL import Image


@pytest.fixture(scope="module")
def gradient_image():
    x, y = np.meshgrid(np.linspace(0, 255, 96), np.linspace(0, 255, 64))
    return Image.fromarray(np.dstack([x, y, 255 - x / 2]).astype(np.uint8))
