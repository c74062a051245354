"""Simulate cloth states: garments that hang from one point, are held at two, or lie on the table."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from foldline.cloth.handling import (
    crumple_cloth,
    grasp_vertex,
    hang,
    move_attachments,
    sample_exposed_vertex,
    sample_flat_vertices,
)
from foldline.cloth.quality import compute_self_intersection_fraction
from foldline.cloth.simulation import ClothSimulation
from foldline.cloth.solver import Cloth
from foldline.core.config import Fraction, NonNegative, Positive, Settings
from foldline.core.errors import SolverError
from foldline.core.geometry.transforms import normalise_vectors
from foldline.core.io.files import read_arrays, write_arrays
from foldline.garments.garment import Garment
from foldline.render.blender_cloth import BlenderCloth

FORMAT = "foldline.state/1"
HANG_HEIGHT_M = 0.95
SOLVERS: dict[str, Callable[[Garment, np.ndarray], ClothSimulation]] = {"foldline": Cloth, "blender": BlenderCloth}
_MAX_ATTEMPTS = 8
_MIN_HELD_SPAN_M = 0.15
_MAX_HELD_SPAN_M = 0.7
_SECOND_FOLD_PROBABILITY = 0.25
# The distance that a fold moves its keypoints, relative to the garment's extent in that direction.
_FOLD_LENGTH_FRACTIONS = (0.15, 0.75)
_INVERSE_GOLDEN_RATIO = 0.6180339887


class StateTypeWeights(Settings):
    """These weights are the relative frequencies of the cloth state types."""

    # The affordance and touch models train on hanging scenes, so this weight must be positive.
    hanging: Positive = 0.6
    held: NonNegative = 0.1
    flat: NonNegative = 0.05
    moved: NonNegative = 0.1
    pinned: NonNegative = 0.05
    heap: NonNegative = 0.1
    folded: NonNegative = 0.0


class SelfIntersectionLimits(Settings):
    """These limits are the maximum fraction of edges that may intersect the fabric, for each solver.

    A state that exceeds its solver's limit is simulated again.
    """

    foldline: Fraction = 0.005
    blender: Fraction = 0.03


class StateSettings(Settings):
    """These settings define the solver and the distribution of simulated cloth states."""

    solver: Literal["foldline", "blender"] = "foldline"
    shares: StateTypeWeights = StateTypeWeights()
    # These are fractions of the hanging scenes. A cell usually holds a shirt at a keypoint or its last lowest point.
    keypoint_share: Fraction = 0.5
    regrasp_share: Fraction = 0.15
    # A cell lifts a garment from a heap, so it hangs bunched.
    from_heap_share: Fraction = 0.0
    # A shirt that is held by only its front or back layer hangs open.
    one_layer_share: Fraction = 0.4
    max_crossed_share: SelfIntersectionLimits = SelfIntersectionLimits()


@dataclass(frozen=True)
class ClothState:
    """A cloth state is one simulated configuration of a garment. Its field names are the keys of the stored file."""

    kind: str
    vertices_m: np.ndarray
    # The positions at which grippers hold the garment.
    grips_m: np.ndarray
    # The fraction of edges that intersect the fabric.
    crossed_share: float
    # The rejection reason of each earlier attempt.
    replaced: list[str]


def get_state_type(settings: StateSettings, scene_index: int) -> str:
    """Return the state type of the scene at `scene_index`, according to the weights in `settings`.

    A low-discrepancy sequence matches the weights even with few scenes.
    """
    weights = settings.shares.model_dump()
    cumulative_weights = np.cumsum(list(weights.values()))
    quantile = (scene_index * _INVERSE_GOLDEN_RATIO) % 1
    return list(weights)[np.searchsorted(cumulative_weights, quantile * cumulative_weights[-1], "right")]


def make_state(
    garment_path: Path, state_type: str, settings: StateSettings, rng: np.random.Generator, output_path: Path
) -> None:
    """Simulate a state of `state_type` for the garment at `garment_path`, and write it to `output_path`.

    `rng` samples the motion. An attempt that diverges or exceeds the self-intersection limit in `settings` is retried.
    Raise a SolverError if every attempt fails.
    """
    garment = Garment.load(garment_path)
    max_intersection_fraction = getattr(settings.max_crossed_share, settings.solver)
    rejection_reasons: list[str] = []
    for _ in range(_MAX_ATTEMPTS):
        flat_vertices_m = sample_flat_vertices(garment, rng)
        height_m = rng.uniform(0.12, 0.3) if state_type == "pinned" else 0
        cloth = SOLVERS[settings.solver](garment, flat_vertices_m + np.array([0, 0, height_m]))
        try:
            _STATE_SIMULATORS[state_type](cloth, settings, rng)
        except SolverError:
            rejection_reasons.append("diverged")
            continue
        intersection_fraction = compute_self_intersection_fraction(cloth)
        if intersection_fraction <= max_intersection_fraction:
            grasp_positions_m = np.reshape([attachment.targets_m.mean(0) for attachment in cloth.attachments], (-1, 3))
            vertices_m = cloth.vertices_m.astype(np.float32)
            state = ClothState(state_type, vertices_m, grasp_positions_m, intersection_fraction, rejection_reasons)
            write_arrays(output_path, FORMAT, vars(state))
            return
        rejection_reasons.append("crossed")
    raise SolverError(
        f"{garment_path} produced no valid {state_type} state in {_MAX_ATTEMPTS} attempts "
        f"({', '.join(rejection_reasons)}). "
        "Raise states.max_crossed_share, or set the garment's settings closer to their defaults."
    )


def read_state(path: Path) -> ClothState:
    """Return the cloth state that is stored at `path`, with its vertices as float64."""
    arrays = read_arrays(path, FORMAT)
    return ClothState(
        kind=str(arrays["kind"]),
        vertices_m=arrays["vertices_m"].astype(float),
        grips_m=arrays["grips_m"],
        crossed_share=float(arrays["crossed_share"]),
        replaced=arrays["replaced"].tolist(),
    )


def compute_state_metrics(paths: Iterable[Path]) -> dict[str, int]:
    """Return the count of the states at `paths`, and the count of their rejected attempts for each reason."""
    counts = Counter({"scenes": 0, "replaced_diverged": 0, "replaced_crossed": 0})
    for path in paths:
        counts["scenes"] += 1
        counts.update(f"replaced_{reason}" for reason in read_state(path).replaced)
    return dict(counts)


def _sample_vertex_near_keypoint(cloth: ClothSimulation, name: str, rng: np.random.Generator) -> int:
    return cloth.garment.find_nearest_vertex(cloth.garment.pattern.keypoints_m[name] + rng.normal(0, 0.025, 2))


def _simulate_hanging_state(cloth: ClothSimulation, settings: StateSettings, rng: np.random.Generator) -> None:
    vertex = int(rng.integers(len(cloth.vertices_m)))
    # A generator of its own keeps the other hanging states independent of `from_heap_share`.
    [heap_rng] = rng.spawn(1)
    if heap_rng.random() < settings.from_heap_share:
        crumple_cloth(cloth, heap_rng)
        vertex = sample_exposed_vertex(cloth, heap_rng)
    if rng.random() < settings.keypoint_share:
        keypoint_name = str(rng.choice(list(cloth.garment.pattern.keypoints_m)))
        vertex = _sample_vertex_near_keypoint(cloth, keypoint_name, rng)
    is_single_layer = rng.random() < settings.one_layer_share
    hang(cloth, vertex, HANG_HEIGHT_M, is_single_layer)
    if rng.random() < settings.regrasp_share:
        lowest_vertex = int(cloth.vertices_m[:, 2].argmin())
        hang(cloth, lowest_vertex, HANG_HEIGHT_M)


def _simulate_held_state(cloth: ClothSimulation, settings: StateSettings, rng: np.random.Generator) -> None:
    keypoints_m = cloth.garment.pattern.keypoints_m
    pair_names = [name.removesuffix("_right") for name in keypoints_m if name.endswith("_right")]
    spans_m = {name: 2 * keypoints_m[f"{name}_right"][0] for name in pair_names}
    holdable_pair_names = [name for name in pair_names if _MIN_HELD_SPAN_M < spans_m[name] < _MAX_HELD_SPAN_M]
    pair_name = rng.choice(holdable_pair_names or pair_names)
    left = grasp_vertex(cloth, _sample_vertex_near_keypoint(cloth, f"{pair_name}_left", rng))
    right = grasp_vertex(cloth, _sample_vertex_near_keypoint(cloth, f"{pair_name}_right", rng))
    half_span_m = (left.targets_m.mean(0) - right.targets_m.mean(0)) * (1, 1, 0) * rng.uniform(0.35, 0.49)
    move_attachments(cloth, [left, right], np.array([half_span_m, -half_span_m]) + np.array([0, 0, HANG_HEIGHT_M]))
    cloth.advance_time(0.8)


def _apply_random_moves(cloth: ClothSimulation, move_count: int, max_offset_m: float, rng: np.random.Generator) -> None:
    for _ in range(move_count):
        attachment = grasp_vertex(cloth, sample_exposed_vertex(cloth, rng))
        displacement_m = max_offset_m * rng.uniform((-1, -1, 0.2), (1, 1, 0.8))
        move_attachments(cloth, [attachment], [attachment.targets_m.mean(0) + displacement_m], speed_m_s=0.5)
        cloth.release_attachment(attachment)
        cloth.advance_time(0.4)


def _simulate_folded_state(cloth: ClothSimulation, settings: StateSettings, rng: np.random.Generator) -> None:
    """Fold one or two parts of the flat `cloth` inwards, each by one keypoint or by two neighbouring ones.

    `rng` samples the keypoints and the fold's length. `settings` is unused.
    """
    keypoint_vertices = np.array([cloth.garment.keypoint(name) for name in cloth.garment.pattern.keypoints_m])
    for _ in range(1 + (rng.random() < _SECOND_FOLD_PROBABILITY)):
        direction = np.append(normalise_vectors(rng.normal(size=2)), 0)
        hand_count = rng.integers(1, 3)
        vertices = keypoint_vertices[np.argsort(cloth.vertices_m[keypoint_vertices] @ direction)[:hand_count]]
        length_m = rng.uniform(*_FOLD_LENGTH_FRACTIONS) * np.ptp(cloth.vertices_m @ direction)
        attachments = [grasp_vertex(cloth, vertex) for vertex in vertices]
        starts_m = np.array([attachment.targets_m.mean(0) for attachment in attachments])
        for progress, height_m in ((0.45, 0.3 * length_m), (1, 0.03)):
            goals_m = starts_m + progress * length_m * direction + (0, 0, height_m)
            move_attachments(cloth, attachments, goals_m, speed_m_s=0.5)
        cloth.attachments.clear()
        cloth.advance_time(0.4)


def _simulate_pinned_state(cloth: ClothSimulation, settings: StateSettings, rng: np.random.Generator) -> None:
    """Drop the raised `cloth` with one to three vertices pinned, which `rng` samples, and then release them.

    `settings` is unused, but all state simulators have the same signature.
    """
    for vertex in rng.integers(len(cloth.vertices_m), size=rng.integers(1, 4)):
        grasp_vertex(cloth, vertex)
    cloth.advance_time(0.8)
    cloth.attachments.clear()
    cloth.advance_time(0.8)


_STATE_SIMULATORS: dict[str, Callable[[ClothSimulation, StateSettings, np.random.Generator], None]] = {
    "hanging": _simulate_hanging_state,
    "held": _simulate_held_state,
    # A garment that is laid flat by hand still has a few small wrinkles.
    "flat": lambda cloth, _, rng: _apply_random_moves(cloth, int(rng.integers(0, 3)), 0.05, rng),
    "moved": lambda cloth, _, rng: _apply_random_moves(cloth, int(rng.integers(1, 5)), 0.25, rng),
    "pinned": _simulate_pinned_state,
    "heap": lambda cloth, _, rng: crumple_cloth(cloth, rng),
    "folded": _simulate_folded_state,
}
