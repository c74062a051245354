"""This worker renders one garment and its props with Cycles, configured for minimum render time."""

import uuid
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

# The emission strength of every surface, for indirect rays and for camera rays.
_INDIRECT_EMISSION = 0.33
_CAMERA_EMISSION = 0.02
# Edges with a larger angle are shaded as sharp, because smooth normals would cancel across a seam that is folded flat.
SHARP_EDGE_ANGLE_RAD = 2.2


class CyclesWorker:
    """This worker reuses one Blender scene, and writes its textures and rendered images to `directory`."""

    def __init__(self, directory: Path) -> None:
        import bpy

        bpy.ops.wm.read_factory_settings(use_empty=True)
        self._bpy = bpy
        self._scene = bpy.context.scene
        self._directory = directory
        self._configure_cycles()
        self._camera = self._add_object("camera", bpy.data.cameras.new("camera"))
        self._scene.camera = self._camera
        self._camera.data.sensor_fit = "HORIZONTAL"
        self._sun = self._add_object("sun", bpy.data.lights.new("sun", "SUN"))
        self._sun.data.cycles.use_multiple_importance_sampling = False
        self._sun.data.angle = 0.15
        self._sun.rotation_mode = "QUATERNION"
        self._garment = self._add_object("garment", bpy.data.meshes.new("garment"))
        self._props = self._add_object("props", bpy.data.meshes.new("props"))
        self._sky_cache: dict[str, tuple[Any, Any]] = {}
        self._stale_images: list[Any] = []
        self._create_prop_material()
        self._create_garment_material()
        self._create_world()

    def load_scene(self, request: Any) -> np.ndarray:
        """Replace the meshes, textures and lighting with the arrays in `request`.

        Return whether the scene will render on a GPU, which needs "use_gpu" in `request` and a CUDA device.
        """
        if request["use_gpu"] and self._scene.cycles.device == "CPU":
            self._enable_gpu()
        _set_mesh_geometry(self._garment.data, request["vertices_m"], request["faces"])
        uv = request["corner_xy"] * (1, -1) + (0, 1)
        self._garment.data.uv_layers.new().uv.foreach_set("vector", uv.astype(np.float32).ravel())
        _set_mesh_geometry(self._props.data, request["prop_vertices_m"], request["prop_faces"])
        colours = self._props.data.color_attributes.new("colour", "FLOAT_COLOR", "POINT")
        colours.data.foreach_set("color_srgb", _convert_to_flat_rgba(request["prop_colours"]))

        blurred_sky, sky_image = self._load_environment_map(str(request["sky"]))
        self._sky_node.image = sky_image
        self._set_node_image(self._ambient_node, blurred_sky)
        self._set_node_image(self._garment_texture_node, request["garment_texture"])
        self._set_node_image(self._prop_texture_node, request["prop_texture"])
        self._bump_node.inputs["Distance"].default_value = float(request["height_range_m"])

        for node in (self._ambient_node, self._sky_node):
            node.texture_mapping.rotation[2] = float(request["sky_rotation_rad"])
        for background in self._background_nodes:
            background.inputs["Strength"].default_value = float(request["sky_strength"])
        self._sun.data.energy = float(request["sun_strength"])
        self._sun.location = request["sun_direction"]
        self._sun.rotation_quaternion = self._sun.location.to_track_quat("Z", "Y")
        return np.array(self._scene.cycles.device == "GPU")

    def render_image(self, request: Any) -> None:
        """Render the scene to image.bmp with the camera, sample count and exposure in `request`."""
        width, height = request["size_px"].tolist()
        centre_x, centre_y = request["centre_px"]
        render = self._scene.render
        render.resolution_x = width
        render.resolution_y = height
        self._scene.view_settings.exposure = float(request["exposure_stops"])
        sample_count = int(request["samples"])
        if self._scene.cycles.samples != sample_count:
            self._scene.cycles.samples = sample_count
            # Clear the persistent data, which would retain the noise pattern of a higher sample count.
            render.use_persistent_data = False
            render.use_persistent_data = True
        camera = self._camera.data
        camera.lens = float(request["focal_px"]) * camera.sensor_width / width
        camera.shift_x = ((width - 1) / 2 - centre_x) / width
        camera.shift_y = (centre_y - (height - 1) / 2) / width
        # Blender's cameras point along -z with y up, and Blender reads nested lists in column-major order.
        self._camera.matrix_world = (request["world_from_camera"] * (1, -1, -1, 1)).T.tolist()
        self._bpy.ops.render.render(write_still=True)
        # Cycles identifies an image by its address. If one is freed before a render, its successor can show its pixels.
        while self._stale_images:
            image = self._stale_images.pop()
            Path(image.filepath).unlink()
            self._bpy.data.images.remove(image)

    def _enable_gpu(self) -> None:
        """Render on the visible CUDA device, if there is one."""
        preferences = self._bpy.context.preferences.addons["cycles"].preferences
        # Listing the devices also enables each GPU. Unlike OptiX, CUDA has precompiled kernels for most GPUs.
        if preferences.get_devices_for_type("CUDA"):
            preferences.compute_device_type = "CUDA"
            # Without an active device, Cycles would silently use the CPU.
            if preferences.has_active_device():
                self._scene.cycles.device = "GPU"

    def _configure_cycles(self) -> None:
        render = self._scene.render
        cycles = self._scene.cycles
        render.engine = "CYCLES"
        render.use_persistent_data = True
        # Callers parallelise across processes, so each process uses one thread.
        render.threads_mode = "FIXED"
        render.threads = 1
        render.filepath = str(self._directory / "image.bmp")
        render.image_settings.file_format = "BMP"
        render.dither_intensity = 0
        render.use_compositing = False
        render.use_sequencer = False
        cycles.use_denoising = False
        cycles.use_adaptive_sampling = False
        cycles.use_light_tree = False
        cycles.max_bounces = 0
        cycles.sample_clamp_direct = 4
        cycles.sample_clamp_indirect = 2
        self._scene.view_settings.view_transform = "Standard"

    def _add_object(self, name: str, data: Any) -> Any:
        scene_object = self._bpy.data.objects.new(name, data)
        self._scene.collection.objects.link(scene_object)
        return scene_object

    def _add_diffuse_material(self, scene_object: Any, colour_node_type: str) -> tuple[Any, Any]:
        """Add a diffuse material to `scene_object`, and return its node tree and its colour node.

        The colour node has the type `colour_node_type`.
        """
        material = self._bpy.data.materials.new(scene_object.name)
        scene_object.data.materials.append(material)
        tree = material.node_tree
        colour = tree.nodes.new(colour_node_type)
        diffuse = tree.nodes.new("ShaderNodeBsdfDiffuse")
        tree.links.new(colour.outputs["Color"], diffuse.inputs["Color"])
        # Constant emission approximates multi-bounce light, which would be noisy at low sample counts.
        light_path = tree.nodes.new("ShaderNodeLightPath")
        strength = tree.nodes.new("ShaderNodeMapRange")
        emission = tree.nodes.new("ShaderNodeEmission")
        shader_sum = tree.nodes.new("ShaderNodeAddShader")
        strength.inputs["To Min"].default_value = _INDIRECT_EMISSION
        strength.inputs["To Max"].default_value = _CAMERA_EMISSION
        material.cycles.emission_sampling = "NONE"
        tree.links.new(light_path.outputs["Is Camera Ray"], strength.inputs["Value"])
        tree.links.new(strength.outputs[0], emission.inputs["Strength"])
        tree.links.new(colour.outputs["Color"], emission.inputs["Color"])
        tree.links.new(emission.outputs[0], shader_sum.inputs[0])
        tree.links.new(diffuse.outputs[0], shader_sum.inputs[1])
        tree.links.new(shader_sum.outputs[0], tree.nodes["Material Output"].inputs["Surface"])
        return tree, colour

    def _create_garment_material(self) -> None:
        tree, self._garment_texture_node = self._add_diffuse_material(self._garment, "ShaderNodeTexImage")
        self._bump_node = tree.nodes.new("ShaderNodeBump")
        self._bump_node.inputs["Filter Width"].default_value = 0.7
        tree.links.new(self._garment_texture_node.outputs["Alpha"], self._bump_node.inputs["Height"])
        tree.links.new(self._bump_node.outputs[0], tree.nodes["Diffuse BSDF"].inputs["Normal"])
        # Back-facing surfaces use the lower half of the texture.
        uv_offset = tree.nodes.new("ShaderNodeVectorMath")
        uv_offset.operation = "MULTIPLY_ADD"
        uv_offset.inputs[1].default_value = (0, -0.5, 0)
        tree.links.new(tree.nodes.new("ShaderNodeNewGeometry").outputs["Backfacing"], uv_offset.inputs[0])
        tree.links.new(tree.nodes.new("ShaderNodeTexCoord").outputs["UV"], uv_offset.inputs[2])
        tree.links.new(uv_offset.outputs[0], self._garment_texture_node.inputs["Vector"])

    def _create_prop_material(self) -> None:
        tree, product = self._add_diffuse_material(self._props, "ShaderNodeMixRGB")
        product.blend_type = "MULTIPLY"
        product.inputs[0].default_value = 1
        vertex_colour = tree.nodes.new("ShaderNodeVertexColor")
        texture = tree.nodes.new("ShaderNodeTexImage")
        vertex_colour.layer_name = "colour"
        # An oblique projection lets one texture cover both horizontal and vertical surfaces.
        texture.texture_mapping.rotation = (0.6, 0.6, 0)
        tree.links.new(tree.nodes.new("ShaderNodeNewGeometry").outputs["Position"], texture.inputs["Vector"])
        texture.extension = "MIRROR"
        tree.links.new(vertex_colour.outputs["Color"], product.inputs[1])
        tree.links.new(texture.outputs["Color"], product.inputs[2])
        self._prop_texture_node = texture

    def _create_world(self) -> None:
        world = self._bpy.data.worlds.new("world")
        self._scene.world = world
        # A blurred sky and one sun illuminate the surfaces, which gives little noise at low sample counts.
        world.cycles.sampling_method = "NONE"
        nodes = world.node_tree.nodes
        links = world.node_tree.links
        # With a shader mix, each ray samples only the environment texture that it needs.
        mix = nodes.new("ShaderNodeMixShader")
        self._background_nodes = [nodes.new("ShaderNodeBackground") for _ in range(2)]
        self._ambient_node = nodes.new("ShaderNodeTexEnvironment")
        self._sky_node = nodes.new("ShaderNodeTexEnvironment")
        for texture, background in zip((self._ambient_node, self._sky_node), self._background_nodes, strict=True):
            links.new(texture.outputs[0], background.inputs["Color"])
        for input_index, source in enumerate((nodes.new("ShaderNodeLightPath"), *self._background_nodes)):
            links.new(source.outputs[0], mix.inputs[input_index])
        links.new(mix.outputs[0], nodes["World Output"].inputs["Surface"])

    def _load_environment_map(self, name: str) -> tuple[Any, Any]:
        """Return Blender's built-in environment map `name` as blurred RGB pixels and as a Blender image."""
        if name not in self._sky_cache:
            directory = Path(self._bpy.utils.system_resource("DATAFILES", path="studiolights/world"))
            image = self._bpy.data.images.load(str(directory / f"{name}.exr"))
            width, height = image.size
            pixels = np.empty(width * height * 4, np.float32)
            image.pixels.foreach_get(pixels)
            block_means = np.minimum(pixels, 2).reshape(4, height // 4, 8, width // 8, 4).mean((1, 3))[..., :3]
            blurred = (140 + 115 * block_means[::-1] / block_means.max()).astype(np.uint8)
            self._sky_cache[name] = (blurred, image)
        return self._sky_cache[name]

    def _set_node_image(self, node: Any, pixels: np.ndarray) -> None:
        """Load `pixels` into `node` as a new image, because Cycles ignores changes to an image that it has read."""
        path = self._directory / f"{uuid.uuid4().hex}.tif"
        Image.fromarray(pixels).save(path)
        previous_image = node.image
        node.image = self._bpy.data.images.load(str(path))
        node.image.alpha_mode = "CHANNEL_PACKED"
        if previous_image is not None:
            self._stale_images.append(previous_image)


def _set_mesh_geometry(mesh: Any, vertices_m: np.ndarray, faces: np.ndarray) -> None:
    mesh.clear_geometry()
    mesh.vertices.add(len(vertices_m))
    mesh.loops.add(faces.size)
    mesh.polygons.add(len(faces))
    mesh.attributes["position"].data.foreach_set("vector", vertices_m.astype(np.float32).ravel())
    mesh.attributes[".corner_vert"].data.foreach_set("value", faces.astype(np.int32).ravel())
    mesh.polygons.foreach_set("loop_start", np.arange(0, faces.size, 3, dtype=np.int32))
    mesh.update(calc_edges=True)
    mesh.set_sharp_from_angle(angle=SHARP_EDGE_ANGLE_RAD)


def _convert_to_flat_rgba(rgb: np.ndarray) -> np.ndarray:
    return np.concatenate([rgb, np.ones_like(rgb[..., :1])], axis=-1).astype(np.float32).ravel()
