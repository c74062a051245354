"""This module defines the labelled views of one scene, and their file format, which docs/dataset.md describes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import cv2
import numpy as np

from foldline.core.errors import InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.crops import Crop
from foldline.core.io.files import Arrays, find_shards, read_arrays, write_arrays

FORMAT = "foldline.views/1"
NO_GARMENT = -1
_JPEG_OPTIONS = (cv2.IMWRITE_JPEG_QUALITY, 93)
# Canonical coordinates and vertex pixels are stored as integers, multiplied by these factors.
_CANONICAL_SCALE = 4095
_VERTEX_PIXEL_SCALE = 16
_MAX_INT16 = 32767
_ARRAY_NAMES = ("colour", "depth", "labels", "vertex_px", "vertex_visible", "world_from_camera", "intrinsics", "box")


@dataclass(frozen=True)
class SceneInfo:
    """The metadata of a scene is stored in the file's `info` entry, with these field names as its keys."""

    kind: str
    garment_class: str
    regions: tuple[str, ...]
    # The vertex index of each of the class's keypoints, or -1 if this garment lacks it.
    keypoints: dict[str, int]
    cameras: int


@dataclass(frozen=True)
class View:
    """A view is one camera's image of a scene, with its per-pixel and per-vertex labels."""

    camera: PinholeCamera
    # A loose bounding box of the garment. In a cropped view it is the whole image.
    box: Crop
    colour: np.ndarray
    # Depth is 0 where the ray hits no geometry.
    depth_m: np.ndarray
    canonical: np.ndarray
    region: np.ndarray
    vertex_px: np.ndarray
    vertex_visible: np.ndarray

    @property
    def mask(self) -> np.ndarray:
        """Return the boolean mask of the garment's pixels."""
        return self.region != NO_GARMENT

    def get_keypoints(self, vertex_indices: np.ndarray) -> np.ndarray:
        """Return a row of (x, y, state) for each of `vertex_indices`, where state 2 is visible and 1 is occluded.

        The row is (0, 0, 0) for a negative index, and for a vertex outside the image.
        """
        states = np.where(self.vertex_visible[vertex_indices], 2, 1)
        rows = np.column_stack([self.vertex_px[vertex_indices], states]).astype(np.float32)
        is_labelled = (vertex_indices >= 0) & self.camera.contains_pixels(rows[:, :2])
        return rows * is_labelled[:, None]

    def crop_to_square(self, colour_side_px: int, label_side_px: int) -> Arrays:
        """Return the colour, depth and label images inside `box`, resized to squares and keyed by field name.

        The colour image has sides of `colour_side_px`. The others have sides of `label_side_px`, and use
        nearest-neighbour sampling.
        """
        x, y = np.round(self.box.make_grid(label_side_px)).astype(int).transpose(2, 0, 1)
        return {
            "colour": self.box.extract_square(self.colour, colour_side_px),
            "depth_m": self.depth_m[y, x],
            "canonical": self.canonical[y, x],
            "region": self.region[y, x],
        }


def write_views(path: Path, info: SceneInfo, views: Sequence[View]) -> None:
    """Write a scene's `info` and its `views`, one per camera, to `path`."""
    arrays: dict[str, object] = {"info": json.dumps(asdict(info))}
    for camera_index, view in enumerate(views):
        arrays |= {f"{name}_{camera_index}": array for name, array in _encode_view(view).items()}
    write_arrays(path, FORMAT, arrays)


def _encode_view(view: View) -> Arrays:
    labels = np.dstack([view.region + 1, np.round(view.canonical[..., ::-1] * _CANONICAL_SCALE)])
    scaled_vertex_px = np.round(view.vertex_px * _VERTEX_PIXEL_SCALE)
    return {
        "colour": cv2.imencode(".jpg", view.colour[..., ::-1], _JPEG_OPTIONS)[1],
        "depth": cv2.imencode(".png", np.round(1000 * view.depth_m).astype(np.uint16))[1],
        "labels": cv2.imencode(".png", labels.astype(np.uint16))[1],
        "vertex_px": np.clip(scaled_vertex_px, -_MAX_INT16, _MAX_INT16).astype(np.int16),
        "vertex_visible": view.vertex_visible,
        "world_from_camera": view.camera.world_from_camera,
        "intrinsics": view.camera.intrinsics,
        "box": np.array([view.box.corner_px, view.box.size_px]),
    }


def read_scene_info(path: Path) -> SceneInfo:
    """Return the metadata of the scene at `path`, without decoding its images."""
    fields = json.loads(str(read_arrays(path, FORMAT, ["info"])["info"]))
    fields["regions"] = tuple(fields["regions"])
    return SceneInfo(**fields)


def read_jpeg(path: Path, camera_index: int) -> bytes:
    """Return the encoded colour image of camera `camera_index` in the scene at `path`."""
    name = f"colour_{camera_index}"
    return read_arrays(path, FORMAT, [name])[name].tobytes()


def read_view(path: Path, camera_index: int) -> View:
    """Return the decoded view of camera `camera_index` in the scene at `path`."""
    stored_arrays = read_arrays(path, FORMAT, [f"{name}_{camera_index}" for name in _ARRAY_NAMES])
    arrays = dict(zip(_ARRAY_NAMES, stored_arrays.values(), strict=True))
    labels = cv2.imdecode(arrays["labels"], cv2.IMREAD_UNCHANGED)
    intrinsics = arrays["intrinsics"]
    centre_px = (intrinsics[0, 2], intrinsics[1, 2])
    return View(
        camera=PinholeCamera(arrays["world_from_camera"], intrinsics[0, 0], centre_px, labels.shape[1::-1]),
        box=Crop(*arrays["box"]),
        colour=cv2.imdecode(arrays["colour"], cv2.IMREAD_COLOR_RGB),
        depth_m=cv2.imdecode(arrays["depth"], cv2.IMREAD_UNCHANGED) / np.float32(1000),
        canonical=labels[..., :0:-1] / np.float32(_CANONICAL_SCALE),
        region=labels[..., 0].astype(np.int8) - 1,
        vertex_px=arrays["vertex_px"] / np.float32(_VERTEX_PIXEL_SCALE),
        vertex_visible=arrays["vertex_visible"],
    )


def read_views(path: Path) -> list[View]:
    """Return the decoded views of all cameras in the scene at `path`."""
    return [read_view(path, camera_index) for camera_index in range(read_scene_info(path).cameras)]


def find_scenes(directory: Path, garment_class: str | None = None) -> dict[Path, SceneInfo]:
    """Return the metadata of the scenes below `directory` by path, optionally only those of `garment_class`.

    Raise InputError if there are none.
    """
    scenes = {path: read_scene_info(path) for path in find_shards(directory)}
    matching_scenes = {path: info for path, info in scenes.items() if garment_class in (None, info.garment_class)}
    if matching_scenes:
        return matching_scenes
    if available_classes := ", ".join(sorted({info.garment_class for info in scenes.values()})):
        remedy = f"It has: {available_classes}."
    else:
        remedy = "Give a directory such as data/views/train, after 'dvc repro render'."
    raise InputError(f"{directory} holds no views of any {garment_class or 'garment'}. {remedy}")
