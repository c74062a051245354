"""Simulate continuous demonstrations, in which two scripted grippers fold a garment with human-like errors."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from foldline.cloth.handling import grasp_vertex, move_attachments, sample_exposed_vertex
from foldline.cloth.simulation import FRAME_S, Attachment, ClothSimulation
from foldline.core.config import Fraction, NonNegative, Settings
from foldline.core.geometry.transforms import make_rotation, normalise_vectors
from foldline.datasets.language.oracle import FoldOracle, rotate_upright
from foldline.language.folds import FOLDS, REFINE, Fold, GarmentType, make_fold_sequence

# Solver steps for each recorded frame, which gives 30 frames a second.
_STEPS_PER_FRAME = 2
_SPEED_M_S = 0.55
# The height of a fold's arc, relative to the distance from pick to place.
_ARC_HEIGHT_RATIO = 0.19
_RELEASE_HEIGHT_M = 0.012
_PLACE_RADIUS_M = 0.04
_STACK_RADIUS_M = 0.028
_SETTLE_DURATION_S = 0.6
_FAMILY_WEIGHTS = {"refine": 0, "sleeve": 8, "side": 4, "corner": 1}


class DemonstratorSettings(Settings):
    """These settings define the distribution of folds and the error rates of the scripted demonstrator."""

    # The fraction of demonstrations that are a standard fold sequence. The rest combine random folds.
    routine_share: Fraction = 0.65
    # The standard deviation of the noise on every pick and place point.
    imprecision_m: Annotated[NonNegative, Field(le=0.1)] = 0.005
    # The fraction of folds in which one gripper places with an error of 5 to 10 cm.
    sloppy_share: Fraction = 0.15
    # The fraction of folds that begin with a grasp that is released again.
    fumble_share: Fraction = 0.1
    # The fraction of inaccurate folds that are corrected.
    corrected_share: Fraction = 0.5
    # Whether a shirt's sleeves lie along its torso, as in most photos. Only one sleeve is then folded.
    drooping: bool = False


@dataclass(frozen=True)
class DemonstrationFrame:
    """A frame records the cloth's vertices, and both grippers' positions and held vertices, at one time step."""

    vertices_m: np.ndarray
    # Both have one entry for each gripper, which is None while that gripper is open.
    held_vertices: tuple[np.ndarray | None, ...]
    gripper_positions_m: tuple[np.ndarray | None, ...]
    # The intended position of each vertex that the previous fold carried.
    previous_goals_m: dict[int, np.ndarray]


class _GripperMove(NamedTuple):
    gripper_index: int
    attachment: Attachment
    initial_targets_m: np.ndarray
    start_m: np.ndarray
    displacement_m: np.ndarray


class Demonstrator:
    """This scripted demonstrator folds `cloth`, which lies at `heading_rad`, and records the motion in `frames`.

    `rng` samples its folds and errors, with the probabilities in `settings`.
    """

    def __init__(
        self, cloth: ClothSimulation, heading_rad: float, settings: DemonstratorSettings, rng: np.random.Generator
    ) -> None:
        self._cloth = cloth
        self.heading_rad = heading_rad
        self._settings = settings
        self._rng = rng
        self.oracle = FoldOracle.from_garment(cloth.garment, self._upright_points_m)
        self._attachments: list[Attachment | None] = [None, None]
        self._gripper_positions_m: list[np.ndarray | None] = [None, None]
        self._previous_goals_m: dict[int, np.ndarray] = {}
        self.frames: list[DemonstrationFrame] = []
        # Labels are derived from `frames`, never from this list.
        self.intended_folds: list[Fold] = []

    def perturb_garment(self) -> None:
        """Add random wrinkles, and rotate the sleeves towards the torso, as when a person lays a garment down.

        The sleeves are always rotated with the `drooping` setting, and otherwise with probability 0.5.
        """
        cloth = self._cloth
        rng = self._rng
        attachments = []
        goals_m = []
        if self._settings.drooping or rng.random() < 0.5:
            for side, cuff_vertex in zip(("left", "right"), self.oracle.cuff_vertices, strict=False):
                attachment = grasp_vertex(cloth, cuff_vertex)
                attachments.append(attachment)
                goals_m.append(self._sample_cuff_goal_m(side, attachment.targets_m.mean(0)))
        for _ in range(rng.integers(3)):
            attachment = grasp_vertex(cloth, sample_exposed_vertex(cloth, rng))
            attachments.append(attachment)
            goals_m.append(attachment.targets_m.mean(0) + rng.uniform((-0.025, -0.025, 0.005), (0.025, 0.025, 0.02)))
        if attachments:
            move_attachments(cloth, attachments, goals_m)
            cloth.attachments.clear()
            cloth.advance_time(0.3)

    def demonstrate_folds(self, garment_type: GarmentType) -> None:
        """Perform and record a random sequence of folds for a garment of `garment_type`."""
        folds = self._sample_folds(garment_type)
        self._run_simulation(4 * _STEPS_PER_FRAME * FRAME_S)
        for fold in folds:
            has_moved = self._perform_fold(fold)
            if has_moved and self._rng.random() < self._settings.corrected_share:
                self._perform_fold(REFINE)

    @property
    def _upright_points_m(self) -> np.ndarray:
        return rotate_upright(self._cloth.vertices_m, self.heading_rad)

    def _sample_folds(self, garment_type: GarmentType) -> list[Fold]:
        standard_folds = make_fold_sequence(garment_type, self._rng)
        if self._settings.drooping:
            return standard_folds[:1]
        if self._rng.random() < self._settings.routine_share:
            return standard_folds
        weights = np.array([_FAMILY_WEIGHTS[fold.family] for fold in FOLDS])
        indices = self._rng.choice(len(FOLDS), 3, replace=False, p=weights / weights.sum())
        candidates = [FOLDS[index] for index in indices]
        return [fold for fold in candidates if fold.family != "sleeve" or self.oracle.cuff_vertices][:2]

    def _sample_cuff_goal_m(self, side: str, cuff_m: np.ndarray) -> np.ndarray:
        """Return the cuff position `cuff_m`, randomly rotated towards the torso about the shoulder on `side`."""
        corners_m = self.oracle.compute_corners_m(self._upright_points_m)
        shoulder_m = self._convert_to_table_m(corners_m[f"top {side}"])
        sleeve_m = (cuff_m - shoulder_m) * (1, 1, 0)
        angle_rad = self._sample_sleeve_rotation_rad(sleeve_m) if self._settings.drooping else self._rng.uniform(0, 0.4)
        rotation = make_rotation("z", angle_rad if side == "left" else -angle_rad)
        return shoulder_m + rotation @ (0.97 * sleeve_m) + (0, 0, 0.015)

    def _sample_sleeve_rotation_rad(self, sleeve_m: np.ndarray) -> float:
        """Return the rotation of the shoulder-to-cuff vector `sleeve_m` that leaves the cuff just outside the torso."""
        outward_m, downward_m = np.abs(rotate_upright(sleeve_m, self.heading_rad))
        length_m = float(np.linalg.norm(sleeve_m))
        clearance_m = self._rng.uniform(0.05, 0.13)
        return float(np.arctan2(outward_m, downward_m) - np.arcsin(min(clearance_m / length_m, 1)))

    def _convert_to_table_m(self, upright_point_m: np.ndarray) -> np.ndarray:
        return np.append(rotate_upright(upright_point_m, -self.heading_rad), 0)

    def _perform_fold(self, fold: Fold) -> bool:
        """Perform `fold` with random errors and return True. If its oracle action is idle, only return False."""
        rng = self._rng
        points_m = self._upright_points_m
        oracle_action_m = self.oracle.compute_action(fold, points_m, self._previous_goals_m)
        gripper_indices = np.flatnonzero(np.isfinite(oracle_action_m[:, 0, 0])).tolist()
        if not gripper_indices:
            return False
        action_m = self._add_action_noise(fold, oracle_action_m, gripper_indices)
        if rng.random() < self._settings.fumble_share:
            first_index = gripper_indices[0]
            self._close_gripper(first_index, fold, action_m[first_index, 0])
            self._run_simulation(rng.uniform(0.05, 0.3))
            self._open_gripper(first_index)
            self._run_simulation(0.15)
        goals_m = {}
        for index in rng.permutation(gripper_indices).tolist():
            vertex = self._close_gripper(index, fold, action_m[index, 0])
            goals_m[vertex] = oracle_action_m[index, 1] + points_m[vertex] - oracle_action_m[index, 0]
            self._run_simulation(rng.uniform(0.03, 0.1))
        moves = self._plan_moves({index: action_m[index, 1] for index in gripper_indices})
        self._execute_moves(moves, _ARC_HEIGHT_RATIO * rng.uniform(0.8, 1.2))
        for index in rng.permutation(gripper_indices).tolist():
            self._open_gripper(index)
            self._run_simulation(rng.uniform(0.03, 0.1))
        if fold != REFINE:
            self._previous_goals_m = goals_m
        self.intended_folds.append(fold)
        self._run_simulation(_SETTLE_DURATION_S)
        return True

    def _add_action_noise(self, fold: Fold, oracle_action_m: np.ndarray, gripper_indices: list[int]) -> np.ndarray:
        rng = self._rng
        action_m = oracle_action_m + rng.normal(0, self._settings.imprecision_m, oracle_action_m.shape)
        if fold != REFINE and rng.random() < self._settings.sloppy_share:
            index = int(rng.choice(gripper_indices))
            undershoot_direction = normalise_vectors(oracle_action_m[index, 0] - oracle_action_m[index, 1])
            action_m[index, 1] += rng.uniform(0.05, 0.1) * normalise_vectors(
                undershoot_direction + rng.normal(0, 0.7, 2)
            )
        return action_m

    def _close_gripper(self, gripper_index: int, fold: Fold, pick_m: np.ndarray) -> int:
        """Close the gripper `gripper_index` at the upright point `pick_m`, and return the nearest grasped vertex.

        For a side or corner `fold`, all layers are grasped. For a sleeve fold or a correction, the layers below the
        vertex are not.
        """
        distances_m = np.linalg.norm(self._upright_points_m - pick_m, axis=1)
        if fold == REFINE:
            vertex = min(self._previous_goals_m, key=lambda candidate: distances_m[candidate])
        else:
            vertex = int(distances_m.argmin())
        if fold.family in ("refine", "sleeve"):
            self._attachments[gripper_index] = grasp_vertex(self._cloth, vertex)
        else:
            radius_m = max(_STACK_RADIUS_M, distances_m[vertex])
            self._attachments[gripper_index] = self._cloth.attach_vertices(np.flatnonzero(distances_m <= radius_m))
        self._gripper_positions_m[gripper_index] = self._convert_to_table_m(pick_m)
        return vertex

    def _open_gripper(self, gripper_index: int) -> None:
        attachment = self._attachments[gripper_index]
        if attachment is not None:
            self._cloth.release_attachment(attachment)
        self._attachments[gripper_index] = None
        self._gripper_positions_m[gripper_index] = None

    def _plan_moves(self, places_m: dict[int, np.ndarray]) -> list[_GripperMove]:
        """Return each gripper's move to just above the fabric at its point in `places_m`, keyed by gripper index."""
        points_m = self._upright_points_m
        heights_m = self._cloth.vertices_m[:, 2]
        moves = []
        for index, place_m in places_m.items():
            attachment = self._attachments[index]
            start_m = self._gripper_positions_m[index]
            if attachment is None or start_m is None:
                continue
            fabric_height_m = heights_m[np.linalg.norm(points_m - place_m, axis=1) < _PLACE_RADIUS_M].max(initial=0)
            rise_m = max(fabric_height_m + _RELEASE_HEIGHT_M - attachment.targets_m[:, 2].min(), 0)
            displacement_m = self._convert_to_table_m(place_m) - start_m + (0, 0, rise_m)
            moves.append(_GripperMove(index, attachment, attachment.targets_m, start_m, displacement_m))
        return moves

    def _execute_moves(self, moves: list[_GripperMove], arc_height_ratio: float) -> None:
        """Run `moves` simultaneously along elliptical arcs, with cosine easing, and record the frames.

        The height of each arc is `arc_height_ratio` times the length of its move.
        """
        duration_s = 0.25 + max(np.linalg.norm(move.displacement_m) for move in moves) / _SPEED_M_S
        frame_count = int(duration_s / FRAME_S / _STEPS_PER_FRAME)
        phases_rad = np.linspace(0, np.pi, frame_count * _STEPS_PER_FRAME + 1)[1:]
        for frame_phases_rad in phases_rad.reshape(frame_count, _STEPS_PER_FRAME):
            for fraction in (1 - np.cos(frame_phases_rad)) / 2:
                arc_profile = np.sqrt(max(fraction * (1 - fraction), 0))
                for move in moves:
                    lift_m = 2 * arc_height_ratio * np.linalg.norm(move.displacement_m) * arc_profile
                    offset_m = fraction * move.displacement_m + (0, 0, lift_m)
                    move.attachment.targets_m = move.initial_targets_m + offset_m
                    self._gripper_positions_m[move.gripper_index] = move.start_m + offset_m
                self._cloth.step()
            self._record_frame()

    def _run_simulation(self, duration_s: float) -> None:
        frame_count = max(round(duration_s / FRAME_S / _STEPS_PER_FRAME), 1)
        for _ in range(frame_count):
            self._cloth.advance_time(_STEPS_PER_FRAME * FRAME_S)
            self._record_frame()

    def _record_frame(self) -> None:
        held_vertices = tuple(None if attachment is None else attachment.vertices for attachment in self._attachments)
        positions_m = tuple(self._gripper_positions_m)
        self.frames.append(
            DemonstrationFrame(self._cloth.vertices_m, held_vertices, positions_m, self._previous_goals_m)
        )
