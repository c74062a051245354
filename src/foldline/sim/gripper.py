"""This module implements a simulated gripper with a tactile sensor.

Closing attaches the cloth between the pads, and a sustained overload releases it.
"""

from functools import cache

import numpy as np

from foldline.cloth.colliders import COLLIDER_MARGIN_M, Collider
from foldline.cloth.grasp_model import PAD_GRID_SHAPE, PALM_HALF_SIZE_M, GraspMeasurement, GraspProbe, is_pointing_down
from foldline.cloth.simulation import FRAME_S, Attachment
from foldline.cloth.solver import Cloth
from foldline.core.geometry.transforms import make_pose, transform_points
from foldline.core.gripper import MIN_COVERAGE, GraspClass, GripperGeometry
from foldline.sim.fingertip_mechanics import Fingertip
from foldline.sim.ridge_relaxation import RidgeRelaxation
from foldline.sim.tactile_sensor import IndentationModel, TactileOptics
from foldline.sim.top_down_grasp import compute_ridge_heights_m, measure_top_down_grasp
from foldline.touch.processing import GelCalibration

# Closing has two phases of this duration: the jaws travel, and then the force rises.
STROKE_DURATION_S = 0.25
# The stroke's values at the boundaries of these phases.
_STROKE_OPEN = 0
_STROKE_CONTACT = 1
_STROKE_FULL_FORCE = 2
_GRIP_FORCE_N = 30.0
# Fabric that covers only the pads' edge slips under far less than a shirt's weight.
_EDGE_GRIP_FRACTION = 0.1
_MAX_OVERLOAD_DURATION_S = 0.1
# Grasped layers keep their order, at this fraction of their spacing.
_LAYER_SPACING_FRACTION = 0.25
_MIN_RENDERED_OPENING_M = 0.004
_PALM_HALF_LENGTH_M = 0.025


@cache
def compute_gripper_boxes(jaws: GripperGeometry, opening_m: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the centres and half sizes, in metres in the tool frame, of both fingers and then the palm.

    `jaws` is the gripper's geometry, and `opening_m` is the distance between its pads.
    """
    finger_half_size_m = np.array([jaws.pad_width_m, jaws.finger_thickness_m, jaws.finger_length_m]) / 2
    finger_y_m = opening_m / 2 + finger_half_size_m[1]
    finger_z_m = jaws.fingertip_offset_m - finger_half_size_m[2]
    palm_z_m = jaws.fingertip_offset_m - jaws.finger_length_m - _PALM_HALF_LENGTH_M
    return [
        (np.array([0, finger_y_m, finger_z_m]), finger_half_size_m),
        (np.array([0, -finger_y_m, finger_z_m]), finger_half_size_m),
        (np.array([0, 0, palm_z_m]), np.array([*PALM_HALF_SIZE_M, _PALM_HALF_LENGTH_M])),
    ]


def make_gripper_colliders(
    jaws: GripperGeometry, opening_m: float, previous_world_from_tool: np.ndarray, world_from_tool: np.ndarray
) -> list[Collider]:
    """Return the colliders of both fingers and then the palm, for the geometry `jaws` opened to `opening_m`.

    They are at the tool pose `world_from_tool`, and include their displacement since `previous_world_from_tool`.
    """
    colliders = []
    for centre_m, half_size_m in compute_gripper_boxes(jaws, opening_m):
        displacement_m = transform_points(world_from_tool - previous_world_from_tool, centre_m)
        colliders.append(
            Collider(world_from_tool @ make_pose(centre_m), half_size_m - (0, 0, COLLIDER_MARGIN_M), displacement_m)
        )
    return colliders


class SimulatedGripper:
    """This class implements the `Gripper` and `TactileSensor` interfaces on a simulated `cloth`.

    The gripper has the geometry `jaws` and starts at the pose `world_from_tool`. `optics` renders its tactile frames,
    with noise from `rng`.
    """

    def __init__(
        self,
        jaws: GripperGeometry,
        optics: TactileOptics,
        cloth: Cloth,
        world_from_tool: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.optics = optics
        self.attachment: Attachment | None = None
        # The ground-truth class and vertex indices of the last grasp.
        self.grasp = GraspClass.TOO_LITTLE
        self.grasped_vertices = np.zeros(0, int)
        # An injected fault, which makes the next grasp miss.
        self.misses_next_grasp = False
        self._jaws = jaws
        self._cloth = cloth
        self._world_from_tool = world_from_tool
        self._rng = rng
        self._stroke = 0.0
        self._target_stroke = 0.0
        self._overload_duration_s = 0.0
        self._layer_counts = np.zeros(PAD_GRID_SHAPE, np.uint8)
        self._imprint: IndentationModel | None = None
        self._is_ridge_grasp = False
        self._relaxation: RidgeRelaxation | None = None
        self._colliders: list[Collider] = []
        self._are_colliders_stationary = False

    @property
    def calibration(self) -> GelCalibration:
        """Return the tactile sensor's calibration."""
        return self.optics.calibration

    @property
    def load_n(self) -> np.ndarray:
        """Return the cloth's force vector on the pads in the world frame, limited by the pads' friction."""
        load_n = np.zeros(3) if self.attachment is None else self.attachment.load_n
        return load_n * min(1, _GRIP_FORCE_N / float(np.linalg.norm(load_n) + 1e-9))

    @property
    def gap_m(self) -> float:
        """Return the distance between the pads."""
        return self._jaws.opening_m * max(_STROKE_CONTACT - self._stroke, 0)

    @property
    def closure(self) -> float:
        """Return the position of the jaws, from 0 (open) to 1 (closed)."""
        return 1 - self.gap_m / self._jaws.opening_m

    @property
    def opening_m(self) -> float:
        """Return the rendered distance between the pads, which leaves space for grasped fabric."""
        return max(self.gap_m, _MIN_RENDERED_OPENING_M)

    @property
    def is_closed(self) -> bool:
        """Return whether the jaws are closed with full force."""
        return self._stroke == _STROKE_FULL_FORCE

    def open(self) -> None:
        """Release the cloth and start opening the jaws."""
        self._stroke = min(self._stroke, _STROKE_CONTACT)
        self._target_stroke = _STROKE_OPEN
        attachment = self.attachment
        self.release_cloth()
        if attachment is not None and self._is_ridge_grasp:
            open_targets_m = transform_points(self._world_from_tool, self._open_offsets_m)
            self._relaxation = RidgeRelaxation(self._cloth, attachment.vertices, open_targets_m, STROKE_DURATION_S)

    def close(self) -> None:
        """Start closing the jaws. If they are fully open, attach the cloth between the pads."""
        if self._stroke == _STROKE_OPEN:
            self._attach_cloth(self._measure_grasp())
            self.misses_next_grasp = False
        self._target_stroke = _STROKE_FULL_FORCE

    def moving(self) -> bool:
        """Return whether the jaws are opening or closing."""
        return self._stroke != self._target_stroke

    def stop(self) -> None:
        """Stop the jaws at their current position."""
        self._target_stroke = self._stroke

    def read(self) -> bytes:
        """Return the current tactile frame as JPEG."""
        if self._stroke <= _STROKE_CONTACT:
            return self.optics.render_frame(None, np.zeros(2), self._rng)
        if self._imprint is None:
            self._imprint = IndentationModel(self._layer_counts, self._cloth.garment.fabric, self._rng)
        tool_load_n = self.load_n @ self._world_from_tool[:3, :3]
        depth_mm = self._imprint.compute_depth_mm(self._stroke - _STROKE_CONTACT)
        return self.optics.render_frame(depth_mm, tool_load_n[[2, 0]], self._rng)

    def read_ball_press(self, centre_mm: tuple[float, float], indentation_mm: float) -> bytes:
        """Return a JPEG of the calibration ball pressed `indentation_mm` into the gel at `centre_mm`."""
        return self.optics.render_ball_press(np.array(centre_mm), indentation_mm, self._rng)

    def advance_frame(self, world_from_tool: np.ndarray) -> list[Collider]:
        """Advance by one simulation frame to the pose `world_from_tool`, and return the gripper's colliders."""
        previous_pose = self._world_from_tool
        self._world_from_tool = world_from_tool
        is_stationary = previous_pose is world_from_tool and not self.moving()
        self._advance_stroke()
        if self._relaxation is not None and not self._relaxation.advance_frame():
            self._relaxation = None
        if self.attachment is not None:
            self._update_attachment(self.attachment)
        if not (is_stationary and self._are_colliders_stationary):
            colliders = make_gripper_colliders(self._jaws, self.opening_m, previous_pose, world_from_tool)
            # Closing fingers are nearer together than the mesh can resolve, so only the palm collides then.
            self._colliders = colliders if self._stroke == _STROKE_OPEN else colliders[2:]
            self._are_colliders_stationary = is_stationary
        return self._colliders

    def release_cloth(self) -> None:
        """Release the attached cloth without moving the jaws."""
        if self.attachment is not None:
            self._cloth.release_attachment(self.attachment)
        self.attachment = None
        self._layer_counts = np.zeros(PAD_GRID_SHAPE, np.uint8)
        self._imprint = None

    def _measure_grasp(self) -> GraspMeasurement:
        """Return the measurement of the fabric that the jaws take if they close at the current pose."""
        if self.misses_next_grasp:
            return GraspMeasurement(np.zeros(PAD_GRID_SHAPE, np.uint8), 0.0, np.zeros(0, int))
        garment = self._cloth.garment
        vertices_m = self._cloth.vertices_m
        if is_pointing_down(self._world_from_tool):
            return measure_top_down_grasp(garment, vertices_m, self._world_from_tool, self._jaws, Fingertip())
        probe = GraspProbe(vertices_m, garment.mesh.faces, self._world_from_tool, self._jaws)
        return probe.measure_grasp(self._world_from_tool[:3, 3])

    def _advance_stroke(self) -> None:
        remaining_stroke = self._target_stroke - self._stroke
        if abs(remaining_stroke) <= FRAME_S / STROKE_DURATION_S + 1e-9:
            self._stroke = self._target_stroke
        else:
            self._stroke += np.sign(remaining_stroke) * FRAME_S / STROKE_DURATION_S

    def _update_attachment(self, attachment: Attachment) -> None:
        """Move the targets of `attachment` with the pads, and release it after a sustained overload."""
        closed_fraction = min(self._stroke, _STROKE_CONTACT)
        offsets_m = (1 - closed_fraction) * self._open_offsets_m + closed_fraction * self._closed_offsets_m
        attachment.targets_m = transform_points(self._world_from_tool, offsets_m)
        if np.linalg.norm(attachment.load_n) > self._max_load_n and self.is_closed:
            self._overload_duration_s += FRAME_S
        else:
            self._overload_duration_s = 0
        if self._overload_duration_s > _MAX_OVERLOAD_DURATION_S:
            self.release_cloth()

    def _attach_cloth(self, contact: GraspMeasurement) -> None:
        self._layer_counts = contact.layers
        self.grasp = contact.grasp
        self.grasped_vertices = contact.vertices
        if contact.coverage == 0 or not len(contact.vertices):
            return
        self.attachment = self._cloth.attach_vertices(contact.vertices)
        self._open_offsets_m = transform_points(np.linalg.inv(self._world_from_tool), self.attachment.targets_m)
        self._closed_offsets_m = self._open_offsets_m * (1, _LAYER_SPACING_FRACTION, 1)
        self._is_ridge_grasp = is_pointing_down(self._world_from_tool)
        if self._is_ridge_grasp:
            self._closed_offsets_m[:, 2] -= compute_ridge_heights_m(
                self._cloth.vertices_m,
                self._cloth.garment.mesh.faces,
                contact.vertices,
                self._world_from_tool,
                self._jaws,
            )
        grip_fraction = 1 if contact.coverage >= MIN_COVERAGE else _EDGE_GRIP_FRACTION
        self._max_load_n = _GRIP_FORCE_N * contact.coverage * grip_fraction
