"""Build the environments' observations, with the keys that LeRobot expects."""

from typing import Any

import numpy as np
from gymnasium import spaces

from foldline.cell.action_layout import TOOL_POSE_NAMES
from foldline.cell.station_config import Station
from foldline.cloth.simulation import MAX_EXTENT_M
from foldline.core.seeds import make_rng
from foldline.envs.continuous_control import make_joint_vector_space
from foldline.envs.options import EnvOptions
from foldline.trials.observations import (
    CAMERA_IMAGE_NAME,
    TOUCH_IMAGE_NAMES,
    SimulatedObservationCamera,
    read_joint_vector,
    read_tool_poses,
    read_touch_images,
)
from foldline.trials.simulated_environment import SimulatedEnvironment

# Meshes differ in size, so the ground truth has this many of a mesh's vertices.
GROUND_TRUTH_POINT_COUNT = 256
# A station's coordinates, and any measured depth, are within this many metres.
_MAX_DISTANCE_M = 10


def make_observation_space(options: EnvOptions, station: Station) -> spaces.Dict:
    """Return the space of the observations that `options` select on `station`."""
    size_px = options.image_size_px
    touch_names = TOUCH_IMAGE_NAMES.values() if options.touch and station.gels else ()
    image_spaces: dict[str, spaces.Space[Any]] = {
        name: spaces.Box(0, 255, (size_px, size_px, 3), np.uint8) for name in (CAMERA_IMAGE_NAME, *touch_names)
    }
    subspaces: dict[str, spaces.Space[Any]] = {
        "pixels": spaces.Dict(image_spaces),
        "agent_pos": make_joint_vector_space(station),
        "tool_poses": spaces.Box(-_MAX_DISTANCE_M, _MAX_DISTANCE_M, (len(TOOL_POSE_NAMES),), np.float32),
    }
    if options.depth:
        subspaces["depth_m"] = spaces.Box(0, _MAX_DISTANCE_M, (size_px, size_px), np.float32)
    if options.ground_truth:
        for name, dimension in (("ground_truth_points_m", 3), ("ground_truth_pattern_m", 2)):
            subspaces[name] = spaces.Box(-MAX_EXTENT_M, MAX_EXTENT_M, (GROUND_TRUTH_POINT_COUNT, dimension), np.float32)
    return spaces.Dict(subspaces)


class Observer:
    """This class reads the observations that `options` select from `environment`. `seed` determines their noise."""

    def __init__(self, options: EnvOptions, environment: SimulatedEnvironment, seed: int) -> None:
        self._options = options
        self._cell = environment.cell
        self._cloth = environment.world.cloth
        rng = make_rng("observation", seed)
        self._camera = SimulatedObservationCamera(environment.world, options.image_size_px, options.renderer, rng)
        vertex_count = len(self._cloth.garment.mesh.flat_m)
        self._vertex_indices = np.linspace(0, vertex_count - 1, GROUND_TRUTH_POINT_COUNT).astype(int)

    def read_observation(self) -> dict[str, Any]:
        """Return the current observation."""
        options = self._options
        images = {CAMERA_IMAGE_NAME: self._camera.render_colour()}
        if options.touch:
            images |= read_touch_images(self._cell, options.image_size_px)
        observation: dict[str, Any] = {
            "pixels": images,
            "agent_pos": read_joint_vector(self._cell),
            "tool_poses": read_tool_poses(self._cell),
        }
        if options.depth:
            observation["depth_m"] = self._camera.render_depth_m().astype(np.float32)
        if options.ground_truth:
            flat_m = self._cloth.garment.mesh.flat_m
            observation["ground_truth_points_m"] = self._cloth.vertices_m[self._vertex_indices].astype(np.float32)
            observation["ground_truth_pattern_m"] = flat_m[self._vertex_indices].astype(np.float32)
        return observation
