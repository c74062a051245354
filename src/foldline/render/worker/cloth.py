"""This worker steps Blender's cloth solver frame by frame, with a set of pinned vertices that can change."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

_QUALITY_STEPS = 10
# Editing a mesh from Python restarts its simulation, so targets are passed through a point cache file. In that file,
# this offset in z marks a vertex as pinned.
_PIN_MARKER_OFFSET_M = 16.0


class ClothWorker:
    """This worker simulates one garment on a table, and writes its temporary files to `directory`."""

    def __init__(self, directory: Path) -> None:
        import bpy

        bpy.ops.wm.read_factory_settings(use_empty=True)
        self._bpy = bpy
        self._scene = bpy.context.scene
        self._targets_path = directory / "targets.pc2"
        # Callers parallelise across processes, so each process uses one thread.
        self._scene.render.threads_mode = "FIXED"
        self._scene.render.threads = 1
        bpy.ops.mesh.primitive_plane_add(size=8)
        bpy.context.object.modifiers.new("table", "COLLISION")
        self._table_collision = bpy.context.object.collision
        self._garment: Any = None
        self._pin_decoder = self._make_pin_decoder()

    def load_scene(self, request: Any) -> None:
        """Replace the garment with the mesh and the solver settings in `request`, and reset to frame 1."""
        bpy = self._bpy
        if self._garment is not None:
            bpy.data.meshes.remove(self._garment.data)
        mesh = bpy.data.meshes.new("garment")
        mesh.from_pydata(request["vertices_m"].tolist(), [], request["faces"].tolist())
        self._garment = bpy.data.objects.new("garment", mesh)
        self._scene.collection.objects.link(self._garment)
        self._garment.vertex_groups.new(name="pins").add(range(len(mesh.vertices)), 0, "REPLACE")
        self._rest_vertices_m = request["vertices_m"]
        self._write_targets(self._rest_vertices_m)
        cache_modifier = self._garment.modifiers.new("targets", "MESH_CACHE")
        cache_modifier.cache_format = "PC2"
        cache_modifier.filepath = str(self._targets_path)
        self._garment.modifiers.new("pins", "NODES").node_group = self._pin_decoder
        self._add_cloth_modifier(request)
        self._scene.frame_set(1)

    def advance_frame(self, request: Any) -> np.ndarray:
        """Simulate one frame, and return the (n, 3) vertex positions in metres.

        `request` holds the indices `pinned_vertices` and their positions `targets_m`.
        """
        points_m = self._rest_vertices_m.copy()
        points_m[request["pinned_vertices"]] = np.add(request["targets_m"], (0, 0, _PIN_MARKER_OFFSET_M))
        self._write_targets(points_m)
        self._scene.frame_set(self._scene.frame_current + 1)
        evaluated_vertices = self._garment.evaluated_get(self._bpy.context.evaluated_depsgraph_get()).data.vertices
        vertices_m = np.empty((len(evaluated_vertices), 3), np.float32)
        evaluated_vertices.foreach_get("co", vertices_m.ravel())
        return vertices_m

    def _add_cloth_modifier(self, request: Any) -> None:
        modifier = self._garment.modifiers.new("cloth", "CLOTH")
        settings = modifier.settings
        settings.quality = _QUALITY_STEPS
        settings.vertex_group_mass = "pins"
        for name in request.files:
            if name.startswith("cloth_"):
                setattr(settings, name.removeprefix("cloth_"), float(request[name]))
        collision = modifier.collision_settings
        collision.use_self_collision = True
        collision.self_distance_min = float(request["gap_m"]) / 2
        collision.distance_min = self._table_collision.thickness_outer = float(request["table_gap_m"]) / 2
        # Blender's friction coefficients are percentages.
        collision.self_friction = self._table_collision.cloth_friction = 100 * float(request["friction"])
        modifier.point_cache.frame_end = self._scene.frame_end = 100_000

    def _write_targets(self, points_m: np.ndarray) -> None:
        header = struct.pack("<12siiffi", b"POINTCACHE2", 1, len(points_m), 0, 1, 1)
        self._targets_path.write_bytes(header + points_m.astype("<f4").tobytes())

    def _make_pin_decoder(self) -> Any:
        """Return a geometry node tree that pins the marked vertices and removes their marker offset."""
        tree = self._bpy.data.node_groups.new("pin_decoder", "GeometryNodeTree")
        for direction in ("INPUT", "OUTPUT"):
            tree.interface.new_socket("mesh", in_out=direction, socket_type="NodeSocketGeometry")
        group_input = tree.nodes.new("NodeGroupInput")
        position = tree.nodes.new("GeometryNodeInputPosition")
        separate_xyz = tree.nodes.new("ShaderNodeSeparateXYZ")
        is_marked = tree.nodes.new("ShaderNodeMath")
        store_pins = tree.nodes.new("GeometryNodeStoreNamedAttribute")
        remove_offset = tree.nodes.new("GeometryNodeSetPosition")
        group_output = tree.nodes.new("NodeGroupOutput")
        is_marked.operation = "GREATER_THAN"
        is_marked.inputs[1].default_value = _PIN_MARKER_OFFSET_M / 2
        store_pins.inputs["Name"].default_value = "pins"
        remove_offset.inputs["Offset"].default_value = (0, 0, -_PIN_MARKER_OFFSET_M)
        tree.links.new(position.outputs[0], separate_xyz.inputs[0])
        tree.links.new(separate_xyz.outputs["Z"], is_marked.inputs[0])
        tree.links.new(is_marked.outputs[0], store_pins.inputs["Value"])
        tree.links.new(is_marked.outputs[0], remove_offset.inputs["Selection"])
        tree.links.new(group_input.outputs[0], store_pins.inputs[0])
        tree.links.new(store_pins.outputs[0], remove_offset.inputs[0])
        tree.links.new(remove_offset.outputs[0], group_output.inputs[0])
        return tree
