"""Render small images quickly, with one colour for each triangle and no shadows."""

import numpy as np
from numpy.typing import ArrayLike

from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.primitives import compute_face_normals
from foldline.core.geometry.transforms import normalise_vectors
from foldline.render.raster_kernels import rasterise_triangles
from foldline.render.scene import Scene

_GAMMA = 2.2
# The diffuse light at a sky strength of 1, and the light that is independent of the sky, as in the rasteriser.
_SKY_RADIANCE = 0.29
_INDIRECT_RADIANCE = 0.02
_GRAIN_SUBSAMPLE = np.s_[::16, ::16, 0]


def render_flat_colour(scene: Scene, camera: PinholeCamera, channel_gains: ArrayLike = 1.0) -> np.ndarray:
    """Return an RGB uint8 image of `scene` from `camera`. `channel_gains` multiplies the linear colour.

    A garment's triangle shows the texel at its centre, which is enough while it covers few pixels.
    """
    vertices_m = np.concatenate([scene.vertices_m, scene.props.vertices_m]) - camera.position_m
    faces = np.concatenate([scene.faces, scene.props.faces + len(scene.vertices_m)], dtype=np.int64)
    homogeneous_px = vertices_m @ (camera.world_from_camera[:3, :3] @ camera.intrinsics.T)
    face_image, _ = rasterise_triangles(homogeneous_px, np.ones(len(vertices_m)), faces, *camera.size_px)
    # The background has the index -1, which selects the extra last element of these arrays.
    is_visible = np.zeros(len(faces) + 1, bool)
    is_visible[face_image] = True
    face_indices = np.flatnonzero(is_visible[:-1])

    visible_faces = faces[face_indices]
    normals = normalise_vectors(compute_face_normals(vertices_m, visible_faces))
    is_back_face = np.vecdot(normals, vertices_m[visible_faces[:, 0]]) > 0
    normals[is_back_face] *= -1
    light = scene.light
    sky_radiance = _SKY_RADIANCE * light.sky_strength
    sun_cosines = np.maximum(normals @ normalise_vectors(np.array(light.sun_direction)), 0)
    radiances = light.sun_strength / np.pi * sun_cosines + sky_radiance + _INDIRECT_RADIANCE

    linear_colours = _sample_face_colours(scene, face_indices, is_back_face) ** _GAMMA * radiances[:, None]
    linear_colours = np.vstack([linear_colours, np.full(3, sky_radiance)]) * channel_gains
    palette = np.zeros((len(is_visible), 3), np.uint8)
    palette[np.append(face_indices, -1)] = np.rint(255 * np.minimum(linear_colours, 1) ** (1 / _GAMMA))
    return palette.take(face_image, axis=0)


def _sample_face_colours(scene: Scene, face_indices: np.ndarray, is_back_face: np.ndarray) -> np.ndarray:
    """Return the sRGB colours in [0, 1] of the sorted `face_indices`, which count the garment's faces first."""
    is_garment = face_indices < len(scene.faces)
    texture = scene.material.image
    centres_xy = scene.material.corner_xy[face_indices[is_garment]].mean(axis=1)
    # Back faces show the lower half of the texture.
    centres_xy[:, 1] += 0.5 * is_back_face[is_garment]
    texture_size_px = np.array(texture.shape[1::-1])
    columns, rows = np.clip((centres_xy * texture_size_px).astype(int), 0, texture_size_px - 1).T
    prop_faces = scene.props.faces[face_indices[~is_garment] - len(scene.faces)]
    mean_grain = scene.grain[_GRAIN_SUBSAMPLE].mean() / 255
    return np.vstack([texture[rows, columns, :3] / 255, scene.props.colours[prop_faces[:, 0]] * mean_grain])
