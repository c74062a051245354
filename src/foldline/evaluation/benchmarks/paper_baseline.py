"""Implement the in-air manipulation paper's descriptor network and training, as the baseline of benchmarks.

A step encodes one masked 960 x 540 frame and the canonical image, and matches 50 pixels of the former against every
pixel of the latter.
"""

from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import torch

from foldline.core.geometry.camera import make_pixel_grid
from foldline.core.geometry.crops import find_mask_pixels
from foldline.core.seeds import make_rng
from foldline.core.views import View, find_scenes, read_view
from foldline.datasets.scenes.views import FRAME_SIZE_PX
from foldline.descriptors.backbone import BackboneSettings
from foldline.descriptors.calibration import ConfidenceCalibration
from foldline.descriptors.descriptor_map import DescriptorMap
from foldline.descriptors.loss import compute_distributional_loss, compute_squared_distances
from foldline.descriptors.network import compute_match_logits, normalise_images
from foldline.descriptors.resnet import ResNet
from foldline.descriptors.template_grid import get_template_grid
from foldline.garments.classes.shirt import SHIRT, ShirtShape
from foldline.garments.fabric import Fabric
from foldline.garments.garment import Garment
from foldline.garments.pattern import FRONT
from foldline.learning.compute import enable_mixed_precision, get_compute_device, to_tensor
from foldline.learning.training import TrainSettings
from foldline.render.textures.garment_material import sample_garment_material

# The paper names no optimiser. These settings are those of the Dense Object Nets that it builds on.
PAPER_TRAIN_SETTINGS = TrainSettings(batch_size=1, learning_rate=0.0001, weight_decay=0.0001)
# The middle of the values that the paper tried.
_SIGMA_PX = 10
_DESCRIPTOR_SIZE = 16
_QUERY_COUNT = 50
_GRID_SIDE = 64


class PaperNetwork(torch.nn.Module):
    """This network is a ResNet34 whose output is upsampled to one descriptor for each pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = ResNet(BackboneSettings(kind="resnet34"), _DESCRIPTOR_SIZE).to(get_compute_device())

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Return the (n, height, width, 16) descriptors of `frames`, which are uint8 RGB images."""
        features = self.trunk(normalise_images(frames), None)[0].float()
        return torch.nn.functional.interpolate(features, frames.shape[1:3], mode="bilinear").permute(0, 2, 3, 1)


class PaperTrainer:
    """This trainer implements the paper's loss on the training scenes in `data_directory`, and its inference."""

    def __init__(self, data_directory: Path) -> None:
        scenes = find_scenes(data_directory / "views" / "train", "shirt")
        self._views = [(path, camera) for path, info in scenes.items() for camera in range(info.cameras)]
        self.network = PaperNetwork()
        front_image = _render_canonical_front()
        self._size_px = np.array(front_image.shape[1::-1])
        self._corner_px = (FRAME_SIZE_PX - self._size_px) // 2
        self._canonical_frame = _paste_into_frame(front_image, self._corner_px)

    def compute_batch_loss(self, rng: np.random.Generator) -> torch.Tensor:
        """Return the mean distributional loss of 50 garment pixels of one view, all sampled with `rng`."""
        view = self._sample_view(rng)
        frame, corner_px = _make_masked_frame(view)
        with enable_mixed_precision():
            descriptors, canonical_descriptors = self.network(to_tensor(np.stack([frame, self._canonical_frame])))
        x, y = rng.choice(find_mask_pixels(view.mask), _QUERY_COUNT).T
        queries = descriptors[y + corner_px[1], x + corner_px[0]]
        log_probabilities = compute_match_logits(queries, canonical_descriptors.flatten(0, 1)).log_softmax(-1)
        modes_px = [self._convert_to_pixels(mode) for mode in SHIRT.get_symmetric_points(view.canonical[y, x])]
        squared_distances_px2 = compute_squared_distances(
            modes_px, make_pixel_grid(*FRAME_SIZE_PX).reshape(-1, 2).astype(float)
        )
        return compute_distributional_loss(log_probabilities, squared_distances_px2, _SIGMA_PX).mean()

    def compute_view_descriptors(self, view: View) -> DescriptorMap:
        """Return the descriptors of `view`. Call it only after training, as the canonical image is encoded once."""
        frame, corner_px = _make_masked_frame(view)
        descriptors = self._compute_descriptors(frame, view.box.make_grid(_GRID_SIDE) + corner_px)
        mask = np.ones((_GRID_SIDE, _GRID_SIDE))
        return DescriptorMap(
            view.box, mask, descriptors, get_template_grid("shirt"), self._template_descriptors, ConfidenceCalibration()
        )

    @cached_property
    def _template_descriptors(self) -> np.ndarray:
        return self._compute_descriptors(
            self._canonical_frame, self._convert_to_pixels(get_template_grid("shirt").cells)
        )

    def _sample_view(self, rng: np.random.Generator) -> View:
        while True:
            view = read_view(*self._views[rng.integers(len(self._views))])
            if view.mask.any():
                return view

    def _convert_to_pixels(self, canonical: np.ndarray) -> np.ndarray:
        return canonical * self._size_px + self._corner_px - 0.5

    def _compute_descriptors(self, frame: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        x, y = np.moveaxis(np.round(pixels).astype(int), -1, 0)
        with torch.no_grad(), enable_mixed_precision():
            return self.network(to_tensor(frame[None]))[0, y, x].cpu().numpy()


def _render_canonical_front() -> np.ndarray:
    """Return the front of the template shirt on black, cropped to its bounding box."""
    shirt = Garment.from_shape("shirt", ShirtShape(), Fabric())
    material = sample_garment_material(shirt, make_rng("canonical"))
    front_px = material.corner_xy[shirt.mesh.face_side == FRONT].reshape(-1, 2) * material.image.shape[1::-1]
    x0, y0 = front_px.min(0).astype(int)
    x1, y1 = front_px.max(0).astype(int)
    size_px = (x1 - x0, y1 - y0)
    is_fabric = SHIRT.contains_points(((make_pixel_grid(*size_px) + 0.5) / size_px).reshape(-1, 2))
    return np.where(is_fabric.reshape(*size_px[::-1], 1), material.image[y0:y1, x0:x1, :3], 0)


def _make_masked_frame(view: View) -> tuple[np.ndarray, np.ndarray]:
    """Return the garment of `view` in a full, black frame, and the position of the view's corner in that frame."""
    corner_px = np.round(np.subtract(FRAME_SIZE_PX, 1) / 2 - view.camera.centre_px).astype(int)
    return _paste_into_frame(np.where(view.mask[..., None], view.colour, 0), corner_px), corner_px


def _paste_into_frame(image: np.ndarray, corner_px: np.ndarray) -> np.ndarray:
    return cv2.warpAffine(image, np.column_stack([np.eye(2), corner_px]), FRAME_SIZE_PX)
