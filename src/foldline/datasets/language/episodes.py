"""Generate episodes for the language model: simulate a demonstration, segment it, render it and label it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from foldline.cell.station_config import Station
from foldline.cell.tool_poses import get_home_pose, solve_standard_ik
from foldline.cloth.handling import sample_flat_vertices
from foldline.cloth.solver import Cloth
from foldline.core.config import Count, Fraction, Settings
from foldline.core.errors import SolverError
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.transforms import make_look_at_pose, make_rotation
from foldline.core.gripper import SIDES
from foldline.datasets.language.actions import TARGET_POINT_COUNT, classify_actions, find_actions
from foldline.datasets.language.demonstrations import DemonstrationFrame, Demonstrator, DemonstratorSettings
from foldline.datasets.language.oracle import compute_garment_heading_rad, rotate_upright, sample_garment_by_type
from foldline.garments.classes.shirt.shape import has_valid_sleeves
from foldline.garments.garment import Garment, GarmentSettings
from foldline.language.episodes import CONTEXT_FRAME_COUNT, Episode
from foldline.language.folds import FOLDS, GARMENT_TYPES, GarmentType
from foldline.render.blender import get_shared_renderer
from foldline.render.domain_randomization import sample_lighting, sample_prop_texture, sample_room
from foldline.render.raycast import RayCaster
from foldline.render.scene import Lighting, Scene, merge_props
from foldline.render.textures.garment_material import sample_garment_material
from foldline.sim.scene_geometry import WorldSnapshot, build_scene_geometry

# Shirts occur twice, because they have the most folds and the most shapes.
_GARMENT_TYPE_CYCLE: tuple[GarmentType, ...] = ("shirt", "trousers", "towel", "shirt", "sleeveless")
_MAX_ATTEMPTS = 4
_CROP_MARGIN_M = 0.05
_SLIM_SHIRT_PROBABILITY = 0.8
# A frame is rendered only if the mean vertex displacement exceeds this, which is a quarter of a pixel.
_MIN_RENDERED_MOTION_M = 0.001


class EpisodeSettings(Settings):
    """These settings define the garments, demonstrator and cameras of generated episodes."""

    garments: GarmentSettings = GarmentSettings()
    hands: DemonstratorSettings = DemonstratorSettings()
    # The fraction of episodes that use the station's camera. The rest use an overhead camera in a random room.
    station_share: Fraction = 0.45
    # The garment's length in an overhead image.
    photo_px: Annotated[int, Field(ge=1, le=4096, strict=True)] = 210
    samples: Count = 2


def get_episode_garment_type(episode_index: int) -> GarmentType:
    """Return the garment type of the episode at `episode_index`."""
    return _GARMENT_TYPE_CYCLE[episode_index % len(_GARMENT_TYPE_CYCLE)]


def make_drooping_settings(settings: EpisodeSettings) -> EpisodeSettings:
    """Return a copy of `settings` for one-fold episodes of shirts with sleeves along the torso, as in photos."""
    demonstrator_settings = settings.hands.model_copy(update={"drooping": True, "corrected_share": 0.0})
    return settings.model_copy(update={"hands": demonstrator_settings, "station_share": 0.0})


def make_episode(
    garment_type: GarmentType, station: Station, settings: EpisodeSettings, rng: np.random.Generator, output_path: Path
) -> None:
    """Generate one episode on a random garment of `garment_type`, and write it to `output_path`.

    `rng` samples the garment, the demonstration and the scene according to `settings`. The images come from the camera
    of `station` or from an overhead camera in a random room.
    """
    garment = sample_garment_by_type(garment_type, settings.garments, rng)
    if settings.hands.drooping and rng.random() < _SLIM_SHIRT_PROBABILITY:
        garment = _sample_slim_shirt(garment, settings.garments.spacing_m, rng)
    demonstrator = run_demonstration(garment, garment_type, settings.hands, rng)
    frames = demonstrator.frames
    heading_rad = demonstrator.heading_rad
    actions = find_actions(frames)
    folds = classify_actions(actions, frames, garment, demonstrator.oracle, heading_rad)

    keyframe_indices = [min(grasp.first_frame_index for grasp in grasps) - 1 for grasps in actions]
    keyframe_indices.append(len(frames) - 1)
    rendered_indices, consecutive_indices = _select_rendered_frames(frames, keyframe_indices)
    states_m = [frames[index].vertices_m for index in rendered_indices]
    camera, images, masks = _render_states(garment, states_m, station, settings, rng)

    points_m = np.full((len(actions), 2, 2, TARGET_POINT_COUNT, 2), np.nan)
    for index, grasps in enumerate(actions):
        for grasp in grasps:
            points_m[index, grasp.gripper_index] = _apply_parallax(grasp.points_m, states_m[index], camera)
    oracle_actions_m = [
        _apply_parallax(_compute_oracle_actions_m(demonstrator, frames[index]), frames[index].vertices_m, camera)
        for index in keyframe_indices
    ]
    episode = Episode(
        kind_index=GARMENT_TYPES.index(garment_type),
        heading_rad=heading_rad,
        table_from_pixels=camera.table_from_pixels.matrix,
        pictures=images,
        masks=masks,
        consecutive=consecutive_indices,
        folds=np.array([FOLDS.index(fold) for fold in folds], int),
        points_m=points_m,
        aims_m=np.array(oracle_actions_m),
    )
    episode.save(output_path)


def run_demonstration(
    garment: Garment, garment_type: GarmentType, settings: DemonstratorSettings, rng: np.random.Generator
) -> Demonstrator:
    """Return a demonstrator that has recorded at least one action on `garment`, retrying failed attempts.

    `garment_type` and `settings` determine the folds and faults, which are sampled with `rng`. Raise a SolverError if
    every attempt fails.
    """
    for _ in range(_MAX_ATTEMPTS):
        vertices_m = sample_flat_vertices(garment, rng)
        demonstrator = Demonstrator(
            Cloth(garment, vertices_m), compute_garment_heading_rad(garment, vertices_m), settings, rng
        )
        try:
            demonstrator.perturb_garment()
            demonstrator.demonstrate_folds(garment_type)
        except SolverError:
            continue
        if find_actions(demonstrator.frames):
            return demonstrator
    raise SolverError(
        f"No demonstration succeeded in {_MAX_ATTEMPTS} attempts. Set demonstrations.garments closer to its defaults."
    )


def _compute_oracle_actions_m(demonstrator: Demonstrator, frame: DemonstrationFrame) -> np.ndarray:
    """Return the action of every fold at `frame` according to the oracle of `demonstrator`, in table coordinates."""
    points_m = rotate_upright(frame.vertices_m, demonstrator.heading_rad)
    actions_m = [demonstrator.oracle.compute_action(fold, points_m, frame.previous_goals_m) for fold in FOLDS]
    return rotate_upright(np.array(actions_m), -demonstrator.heading_rad)


def _apply_parallax(points_m: np.ndarray, vertices_m: np.ndarray, camera: PinholeCamera) -> np.ndarray:
    """Return `points_m` projected onto the table along the rays of `camera`, from the mean height of `vertices_m`."""
    camera_m = camera.position_m
    return camera_m[:2] + (points_m - camera_m[:2]) * camera_m[2] / (camera_m[2] - vertices_m[:, 2].mean())


def _sample_slim_shirt(shirt: Garment, spacing_m: float, rng: np.random.Generator) -> Garment:
    """Return a longer variant of `shirt` with steep sleeves, sampled with `rng` and meshed at `spacing_m`.

    The slope must be in the pattern, because a short sleeve springs back if it is only pushed down.
    """
    size_scale = shirt.shape.size_scale
    while True:
        sleeve_length_m = rng.uniform(0.12, 0.26) if rng.random() < 0.6 else rng.uniform(0.3, 0.62)
        shape = replace(
            shirt.shape,
            length_m=shirt.shape.width_m * rng.uniform(1.2, 1.65),
            sleeve_slope_rad=rng.uniform(0.6, 1.1),
            sleeve_length_m=size_scale * sleeve_length_m,
            shoulder_width_m=shirt.shape.width_m * rng.uniform(0.88, 1),
            cuff_width_m=size_scale * rng.uniform(0.08, 0.15),
            cap_underarm_m=0.0,
        )
        if has_valid_sleeves(shape):
            return Garment.from_shape("shirt", shape, shirt.fabric, spacing_m)


def _select_rendered_frames(
    frames: list[DemonstrationFrame], keyframe_indices: list[int]
) -> tuple[list[int], np.ndarray]:
    """Return the indices of the `frames` to render, and the image indices of the three frames before each keyframe.

    The rendered frames start with `keyframe_indices`. A frame with negligible motion reuses the next frame's image.
    """
    rendered_indices = list(keyframe_indices)
    image_indices = []
    for image_index, keyframe_index in enumerate(keyframe_indices):
        for frame_index in range(keyframe_index - 1, keyframe_index - 1 - CONTEXT_FRAME_COUNT, -1):
            displacements_m = frames[frame_index].vertices_m - frames[rendered_indices[image_index]].vertices_m
            if np.linalg.norm(displacements_m, axis=1).mean() > _MIN_RENDERED_MOTION_M:
                image_index = len(rendered_indices)
                rendered_indices.append(frame_index)
            image_indices.append(image_index)
    return rendered_indices, np.reshape(image_indices, (-1, CONTEXT_FRAME_COUNT))


def _render_states(
    garment: Garment, states_m: list[np.ndarray], station: Station, settings: EpisodeSettings, rng: np.random.Generator
) -> tuple[PinholeCamera, np.ndarray, np.ndarray]:
    """Render `garment` at each vertex array in `states_m`, and return the camera, the images and the garment masks.

    `rng` samples the scene, which is `station` with probability `settings.station_share` and otherwise a random room.
    """
    if rng.random() < settings.station_share:
        joints_rad = {side: solve_standard_ik(station, side, get_home_pose(station, side)) for side in SIDES}
        openings_m = dict.fromkeys(SIDES, station.jaws.opening_m)
        props = build_scene_geometry(station, WorldSnapshot(0, states_m[0], joints_rad, openings_m))
        camera = station.camera.pinhole
        light = Lighting()
        exposure_stops = 0.0
        optional_grain = []
    else:
        camera = _sample_overhead_camera(garment, settings.photo_px, rng)
        props = merge_props(sample_room(rng))
        light = sample_lighting(rng)
        exposure_stops = rng.normal(0.1, 0.3)
        optional_grain = [sample_prop_texture(rng)]
    camera = _crop_camera(camera, states_m)
    material = sample_garment_material(garment, rng)
    faces = garment.mesh.faces
    images = []
    masks = []
    for vertices_m in states_m:
        get_shared_renderer().load_scene(Scene(vertices_m, faces, material, props, light, *optional_grain))
        images.append(get_shared_renderer().render_image(camera, settings.samples, exposure_stops))
        masks.append(RayCaster(vertices_m, faces).render_depth_m(camera) > 0)
    return camera, np.array(images), np.array(masks)


def _sample_overhead_camera(garment: Garment, garment_length_px: int, rng: np.random.Generator) -> PinholeCamera:
    distance_m = rng.uniform(1.0, 1.6)
    position_m = make_rotation("x", rng.uniform(0.02, 0.6)) @ (0, 0, distance_m)
    focal_length_px = garment_length_px * distance_m / np.ptp(garment.mesh.flat_m, axis=0).max()
    return PinholeCamera.from_image_size(make_look_at_pose(position_m, (0, 0, 0)), focal_length_px, (1, 1))


def _crop_camera(camera: PinholeCamera, states_m: list[np.ndarray]) -> PinholeCamera:
    """Return `camera` cropped to the bounding box of all `states_m`, with a margin."""
    offsets_m = _CROP_MARGIN_M * np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)])
    padded_points_m = np.concatenate(states_m)[::5, None] + offsets_m
    pixels = camera.project_points(padded_points_m.reshape(-1, 3))
    return camera.crop_image_region(pixels.min(0).round(), np.ptp(pixels, axis=0).round())
