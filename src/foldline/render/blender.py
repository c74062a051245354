"""This module renders colour images with Blender's Cycles engine."""

import warnings
from functools import cache, partial

import cv2
import numpy as np

from foldline.core.errors import FoldlineError, InputError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.process.device_setting import DEVICE_VARIABLE, VISIBLE_GPUS_VARIABLE, get_device_setting
from foldline.render.blender_process import BlenderProcess
from foldline.render.scene import Scene
from foldline.render.textures.canvas import HEIGHT_RANGE_M
from foldline.render.worker.cycles import CyclesWorker

# With fewer samples, a bilateral filter removes the noise. Blender's denoiser takes several times the render time.
_MIN_UNFILTERED_SAMPLES = 32


class BlenderRenderer:
    """This renderer sends scenes to a Blender subprocess and reads back the images.

    It follows the `device` setting. With "auto", it continues on the CPU after any failure on the GPU.
    """

    _scene: Scene

    def __init__(self) -> None:
        self._setting = get_device_setting()
        # Cycles orders GPUs differently from CUDA, so it sees only the selected one.
        gpu_identifier = self._setting.get_gpu_identifier()
        self._use_gpu = bool(gpu_identifier)
        self._process = BlenderProcess(CyclesWorker, {VISIBLE_GPUS_VARIABLE: gpu_identifier})

    def load_scene(self, scene: Scene) -> None:
        """Load `scene` for subsequent calls to `render_image`. Raise InputError if a required GPU is absent."""
        self._scene = scene
        try:
            self._send_scene()
        except FoldlineError as error:
            self._fall_back_to_cpu(error)
        if self._setting.requires_gpu and not self._use_gpu:
            raise InputError(
                f"Cannot use the device '{self._setting.value}'. Blender does not find that GPU, or does not support "
                f"its driver. To use the CPU, set {DEVICE_VARIABLE}=cpu."
            )

    def _send_scene(self) -> None:
        scene = self._scene
        self._process.load_scene(
            use_gpu=self._use_gpu,
            vertices_m=scene.vertices_m,
            faces=scene.faces,
            garment_texture=scene.material.image,
            corner_xy=scene.material.corner_xy,
            height_range_m=HEIGHT_RANGE_M,
            prop_vertices_m=scene.props.vertices_m,
            prop_faces=scene.props.faces,
            prop_colours=scene.props.colours,
            prop_texture=scene.grain,
            sky=scene.light.sky,
            sky_strength=scene.light.sky_strength,
            sky_rotation_rad=scene.light.sky_rotation_rad,
            sun_direction=scene.light.sun_direction,
            sun_strength=scene.light.sun_strength,
        )
        self._use_gpu = bool(self._process.read_response())

    def _fall_back_to_cpu(self, error: FoldlineError) -> None:
        """Load the scene into a new subprocess on the CPU. Raise `error` unless it may come from an optional GPU."""
        if not self._use_gpu or self._setting.requires_gpu:
            raise error
        self._use_gpu = False
        self._process.stop()
        self._send_scene()
        warnings.warn(f"Rendering on the CPU, because the GPU failed. {error}", RuntimeWarning, stacklevel=1)

    def render_image(self, camera: PinholeCamera, samples: int, exposure_stops: float = 0.0) -> np.ndarray:
        """Return an RGB uint8 image of the loaded scene from `camera`, rendered with `samples` samples per pixel.

        Each unit of `exposure_stops` doubles the exposure.
        """
        request_image = partial(
            self._process.call_method,
            "render_image",
            samples=samples,
            exposure_stops=exposure_stops,
            world_from_camera=camera.world_from_camera,
            focal_px=camera.focal_px,
            centre_px=camera.centre_px,
            size_px=camera.size_px,
        )
        try:
            request_image()
        except FoldlineError as error:
            self._fall_back_to_cpu(error)
            request_image()
        image = cv2.imdecode(np.fromfile(self._process.directory / "image.bmp", np.uint8), cv2.IMREAD_COLOR_RGB)
        return cv2.bilateralFilter(image, 5, 30, 1.0) if samples < _MIN_UNFILTERED_SAMPLES else image


@cache
def get_shared_renderer() -> BlenderRenderer:
    """Return this process's single Blender renderer, creating it on the first call."""
    return BlenderRenderer()
