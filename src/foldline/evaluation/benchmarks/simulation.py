"""Benchmark the cloth solver and scene generation against their baselines, which are timed in the same run."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from foldline.cloth.handling import crumple_cloth, fold_in_half, hang
from foldline.cloth.quality import compute_hanging_size_m, compute_self_intersection_fraction
from foldline.cloth.self_collision import FRONT_BACK_GAP_M
from foldline.cloth.simulation import ClothSimulation, laid_flat
from foldline.cloth.solver import Cloth
from foldline.core.process.parallel import get_core_count, run_in_parallel
from foldline.core.progress import show_progress
from foldline.core.seeds import make_rng
from foldline.core.views import read_views
from foldline.datasets.scenes.generation import SceneConfig, make_scene
from foldline.datasets.scenes.states import SelfIntersectionLimits, StateSettings
from foldline.datasets.scenes.views import ViewSettings, make_views
from foldline.evaluation.metrics.cloth import measure_cloth_qualities
from foldline.evaluation.timing import describe_comparison, measure_duration_s
from foldline.garments.classes.shirt import ShirtShape
from foldline.garments.fabric import Fabric
from foldline.garments.garment import DEFAULT_SPACING_M, Garment
from foldline.render.blender_cloth import BlenderCloth

# This shape has about as many vertices as the paper's shirt, which has 2,922.
T_SHIRT = ShirtShape(width_m=0.5, length_m=0.68, hem_width_m=0.5, shoulder_width_m=0.44, sleeve_length_m=0.22)
# The paper accepts every scene, regardless of its self-intersections.
PAPER_CONFIG = SceneConfig(
    states=StateSettings(solver="blender", max_crossed_share=SelfIntersectionLimits(blender=1)),
    render=ViewSettings(samples=64, crop=False),
)
_DEFAULT_CONFIG = SceneConfig()
# Both solvers use the same gap between the front and back layers.
MATCHED_SOLVERS: dict[str, Callable[[Garment, np.ndarray], ClothSimulation]] = {
    "foldline": Cloth,
    "blender": partial(BlenderCloth, gap_m=FRONT_BACK_GAP_M),
}
_SCENES: dict[str, Callable[[ClothSimulation], object]] = {
    "hanging": lambda cloth: hang(cloth, cloth.garment.keypoint("bottom_left"), 1.2),
    "heap": lambda cloth: crumple_cloth(cloth, make_rng("heap")),
    "fold": fold_in_half,
}


def benchmark_cloth(spacing_m: float = DEFAULT_SPACING_M) -> dict[str, Any]:
    """Return a comparison of both solvers' single-core times on three scenes, with cloth quality metrics.

    The garment is a T-shirt whose vertices are `spacing_m` apart.
    """
    garment = Garment.from_shape("shirt", T_SHIRT, Fabric(), spacing_m)
    scenes: dict[str, dict[str, Any]] = {name: {} for name in _SCENES}
    with _pin_to_one_core():
        for scene_name, solver_name in show_progress(list(product(_SCENES, MATCHED_SOLVERS)), "simulating"):
            scenes[scene_name][solver_name] = _measure_scene(garment, scene_name, solver_name)
    totals_s = {name: sum(scene[name]["seconds"] for scene in scenes.values()) for name in MATCHED_SOLVERS}
    unit = "seconds on one core for a hanging, a heap and a fold scene"
    details = {"vertices": len(garment.mesh.flat_m), "scenes": scenes, "qualities": measure_cloth_qualities(garment)}
    return describe_comparison(totals_s["foldline"], totals_s["blender"], unit) | details


def benchmark_dataset(
    scenes_per_core: int = 30, ours: SceneConfig = _DEFAULT_CONFIG, paper: SceneConfig = PAPER_CONFIG
) -> dict[str, Any]:
    """Return a comparison of the seconds per generated scene with the configurations `ours` and `paper`.

    Each core generates `scenes_per_core` scenes of `ours`, timed with the worker start-up, and one scene of `paper`.
    """
    worker_count = get_core_count()
    scene_count = scenes_per_core * worker_count
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        total_s = measure_duration_s(lambda: _generate_scenes(ours, scene_count, Path(directory), "Foldline"))
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        paper_scenes = _generate_scenes(paper, worker_count, Path(directory), "the paper's recipe")
        garment_px = _count_garment_pixels(paper_scenes[0][1], ours, paper)
    # With one scene on each core, the first worker to finish would be idle, which it is not in a long run.
    baseline_s = sum(duration_s for duration_s, _ in paper_scenes) / worker_count**2
    details = {"cores": worker_count, "garment_px": garment_px}
    return describe_comparison(total_s / scene_count, baseline_s, "seconds a scene") | details


def _measure_scene(garment: Garment, scene_name: str, solver_name: str) -> dict[str, float]:
    create_solver = MATCHED_SOLVERS[solver_name]
    # This warm-up excludes the compilation of our solver, and the start of Blender, from the timing.
    create_solver(garment, laid_flat(garment)).advance_time(0.05)
    start_s = time.perf_counter()
    cloth = create_solver(garment, laid_flat(garment))
    _SCENES[scene_name](cloth)
    duration_s = time.perf_counter() - start_s
    height_m, width_m = compute_hanging_size_m(cloth)
    return {
        "seconds": duration_s,
        "simulated_s": cloth.time_s,
        "height_m": height_m,
        "width_m": width_m,
        "crossed_share": compute_self_intersection_fraction(cloth),
    }


def _generate_scenes(config: SceneConfig, scene_count: int, directory: Path, title: str) -> list[tuple[float, Path]]:
    """Generate `scene_count` scenes from `config` in parallel below `directory`, with the progress title `title`.

    Return the duration in seconds and the views file of each scene.
    """
    jobs = [partial(_generate_timed_scene, config, index, directory / str(index)) for index in range(scene_count)]
    return run_in_parallel(jobs, title)


def _generate_timed_scene(config: SceneConfig, index: int, directory: Path) -> tuple[float, Path]:
    start_s = time.perf_counter()
    views_path = make_scene(config, "train", index, directory)
    return time.perf_counter() - start_s, views_path


def _count_garment_pixels(paper_views_path: Path, ours: SceneConfig, paper: SceneConfig) -> dict[str, float]:
    """Return the mean count of garment pixels per view, for the render settings of `ours` and for the baseline.

    The baseline's views are at `paper_views_path`. Ours are rendered from the same state, with the seed of `paper`.
    """
    directory = paper_views_path.parent
    rng = make_rng(paper.seed, "render", "train", 0)
    make_views(directory / "garment.npz", directory / "state.npz", ours.render, rng, directory / "ours.npz")
    paths = {"ours": directory / "ours.npz", "baseline": paper_views_path}
    return {name: float(np.mean([view.mask.sum() for view in read_views(path)])) for name, path in paths.items()}


@contextmanager
def _pin_to_one_core() -> Iterator[None]:
    """Yield while this process and the children that it starts are restricted to one core.

    Only Linux supports CPU affinity. On other systems, Blender uses every core.
    """
    if not hasattr(os, "sched_setaffinity"):
        yield
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
