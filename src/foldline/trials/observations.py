"""Read the fixed-rate observations that recordings and Gymnasium environments share."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np

from foldline.cell.action_layout import pack_joint_vector, pack_tool_poses
from foldline.cell.cell import Cell
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.gripper import SIDES
from foldline.render.flat_shading import render_flat_colour
from foldline.render.renderers import get_renderer
from foldline.sim.camera import SimulatedCamera
from foldline.sim.world import World
from foldline.touch.processing import decode_tactile_frame

ObservationRendererName = Literal["rasteriser", "fast", "blender"]
CAMERA_IMAGE_NAME = "camera"
TOUCH_IMAGE_NAMES = {side: f"touch_{side}" for side in SIDES}
_BLENDER_SAMPLE_COUNT = 16


def read_joint_vector(cell: Cell) -> np.ndarray:
    """Return the measured joint angles and gripper closures of `cell`, laid out as `JOINT_VECTOR_NAMES`."""
    return pack_joint_vector(cell.get_joints_rad(), {side: cell.get_gripper_closure(side) for side in SIDES})


def read_tool_poses(cell: Cell) -> np.ndarray:
    """Return the calibrated tool poses of `cell`, laid out as `TOOL_POSE_NAMES`."""
    return pack_tool_poses({side: cell.get_tool_pose(side) for side in SIDES})


def read_touch_images(cell: Cell, size_px: int) -> dict[str, np.ndarray]:
    """Return the RGB image of each tactile sensor of `cell` by name, stretched to a square of `size_px`."""
    return {
        TOUCH_IMAGE_NAMES[side]: _resize_to_square(decode_tactile_frame(sensor.read()), size_px)
        for side, sensor in cell.tactile_sensors.items()
    }


def crop_square_image(image: np.ndarray, size_px: int) -> np.ndarray:
    """Return the largest central square of `image`, resized to `size_px`."""
    height_px, width_px = image.shape[:2]
    side_px = min(height_px, width_px)
    top_px = (height_px - side_px) // 2
    left_px = (width_px - side_px) // 2
    return _resize_to_square(image[top_px : top_px + side_px, left_px : left_px + side_px], size_px)


def crop_square_camera(camera: PinholeCamera, size_px: int) -> PinholeCamera:
    """Return the model of the images that `crop_square_image` makes of those of `camera`, for `size_px`."""
    side_px = min(camera.size_px)
    corner_px = np.subtract(camera.size_px, side_px) // 2
    return camera.crop_image_region(corner_px, (side_px, side_px), size_px / side_px)


class SimulatedObservationCamera:
    """This camera renders the central square of the camera of `world` at `size_px`, with `renderer` and no latency.

    `rng` samples the sensor noise, so rendering changes nothing in `world`.
    """

    def __init__(self, world: World, size_px: int, renderer: ObservationRendererName, rng: np.random.Generator) -> None:
        variation = world.variation.camera
        self._world = world
        self._renderer = renderer
        self._channel_gains = variation.channel_gains
        self._pinhole = crop_square_camera(variation.pinhole, size_px)
        self._sensor = SimulatedCamera(world.station, replace(variation, pinhole=self._pinhole), rng)

    def render_colour(self) -> np.ndarray:
        """Return the RGB uint8 image of the current state."""
        scene = self._world.build_scene(self._world.take_snapshot())
        if self._renderer == "rasteriser":
            return self._sensor.render_colour(scene)
        if self._renderer == "fast":
            return render_flat_colour(scene, self._pinhole, self._channel_gains)
        blender = get_renderer("blender")
        blender.load_scene(scene)
        return blender.render_image(self._pinhole, _BLENDER_SAMPLE_COUNT, float(np.log2(self._channel_gains.mean())))

    def render_depth_m(self) -> np.ndarray:
        """Return the noisy depth image of the current state, with 0 where the sensor has no measurement."""
        return self._sensor.render_depth_m(self._world.build_scene(self._world.take_snapshot()))


def _resize_to_square(image: np.ndarray, size_px: int) -> np.ndarray:
    return cv2.resize(image, (size_px, size_px), interpolation=cv2.INTER_AREA)
