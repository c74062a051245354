"""Compute the metrics of one model, or of the cloth solver, on test data."""

import tempfile
from pathlib import Path
from typing import cast

from foldline.api.context import (
    AnyPath,
    find_bundles,
    find_descriptor_bundle,
    find_optional_bundle,
    find_workspace_or_template,
    load_workspace_dataset_config,
    load_workspace_garment_settings,
    load_workspace_section,
    resolve_station,
)
from foldline.api.evaluation_inputs import open_scene_data, read_labelled_queries
from foldline.api.outputs import prepare_output_path
from foldline.api.photos import locate_each, match_queries
from foldline.api.results import JsonObject, KeypointMetrics, Metrics, PhotoMetrics, SamplingCurves
from foldline.core.errors import BatchError, InputError, check_count, return_or_raise_batch_error
from foldline.core.limits import MAX_COUNT, MAX_SEED

_DEFAULT_SCENE_COUNT = 100
_GRASPS_PER_SHIRT = 25
# Half of the grasps are uniform, and subsampling discards some of those, so this many are collected for each required.
_GRASP_OVERSAMPLING_FACTOR = 2.3


def evaluate_photos(points: AnyPath, models: AnyPath | None = None) -> PhotoMetrics:
    """Return the accuracy of `match_points` on the CSV file `points`, whose `region` column is the ground truth.

    `models` is a directory of bundles that overrides the default models.
    """
    from foldline.evaluation.metrics.photos import compute_photo_metrics

    queries = read_labelled_queries(points)
    try:
        matches = match_queries(queries, None, models)
    except BatchError as error:
        valid_indices = [index for index, result in enumerate(error.results) if "error" not in result]
        if not valid_indices:
            raise InputError(str(error)) from error
        valid_queries = [queries[index] for index in valid_indices]
        valid_matches = [error.results[index] for index in valid_indices]
        raise BatchError(compute_photo_metrics(valid_queries, valid_matches), error.problems) from error
    return cast(PhotoMetrics, compute_photo_metrics(queries, cast(list[JsonObject], matches)))


def evaluate_keypoints(labels: AnyPath, models: AnyPath | None = None) -> KeypointMetrics:
    """Return the recall, precision and error of `locate`, without a box, on the keypoints in the CSV file `labels`.

    The columns are `image`, `keypoint`, `x`, `y` and `box_*`, and optionally `occluded` and `class`. `models` is a
    directory of bundles that overrides the default models.
    """
    from foldline.evaluation.keypoint_labels import read_keypoint_labels
    from foldline.evaluation.metrics.keypoints import compute_keypoint_metrics

    labelled_images = read_keypoint_labels(Path(labels))
    results = locate_each([labelled_image.path for labelled_image in labelled_images], models=models)
    problems = [result["error"] for result in results if "error" in result]
    valid_pairs = [pair for pair in zip(labelled_images, results, strict=True) if "error" not in pair[1]]
    if not valid_pairs:
        raise InputError("\n".join(problems))
    return return_or_raise_batch_error(cast(KeypointMetrics, compute_keypoint_metrics(valid_pairs)), problems)


def evaluate_cloth(directory: AnyPath) -> Metrics:
    """Return the cloth solver's errors on the measurements of real cloth in `directory`.

    Its subdirectory swing/ gives `swing_rms_m`, and drape/ gives `drape_relative_error`. One of them may be missing.
    """
    from foldline.evaluation.metrics.drape import evaluate_drape
    from foldline.evaluation.metrics.swing import evaluate_swing

    evaluators = {Path(directory, "swing"): evaluate_swing, Path(directory, "drape"): evaluate_drape}
    metrics: Metrics = {}
    for path, evaluate in evaluators.items():
        if path.is_dir():
            metrics |= evaluate(path)
    if not metrics:
        raise InputError(f"{directory} has neither swing/ nor drape/. Give the directory that contains them.")
    return metrics


def evaluate_descriptors(
    scenes: int | None = None, out: AnyPath | None = None, models: AnyPath | None = None
) -> Metrics:
    """Return the accuracy and calibration metrics of the descriptor model on the workspace's test scenes.

    If the count `scenes` is given, that many new scenes are rendered instead; if the workspace has no scenes, the
    default is 100. Plots are written below the directory `out`. `models` is a directory that overrides the default
    bundles.
    """
    if scenes is not None:
        check_count("--scenes", scenes, 1, MAX_COUNT)
    bundle = find_descriptor_bundle(models)
    output_directory = None if out is None else prepare_output_path(out, "descriptors")
    from foldline.evaluation.metrics import descriptors

    with open_scene_data({"test": scenes or _DEFAULT_SCENE_COUNT}, force_render=scenes is not None) as data_directory:
        return descriptors.evaluate_descriptors(bundle, data_directory, output_directory)


def evaluate_touch(scenes: int | None = None, models: AnyPath | None = None) -> Metrics:
    """Return the touch classifier's accuracy and confusion matrix on the workspace's test grasps.

    If the count `scenes` is given, grasps are simulated in that many new scenes instead; if the workspace has no test
    grasps, the default is 100. `models` is a directory that overrides the default bundles.
    """
    if scenes is not None:
        check_count("--scenes", scenes, 1, MAX_COUNT)
    from foldline.datasets.grasps.tactile_test_set import make_tactile_test_set
    from foldline.evaluation.metrics.touch import compute_touch_metrics

    bundle = find_bundles(models, ["touch"])["touch"]
    test_directory = find_workspace_or_template() / "data/touches/test"
    if scenes is None and test_directory.is_dir():
        return compute_touch_metrics(bundle, test_directory)
    scene_count = scenes or _DEFAULT_SCENE_COUNT
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        make_tactile_test_set(load_workspace_dataset_config(), resolve_station(None), scene_count, Path(directory))
        return compute_touch_metrics(bundle, Path(directory))


def evaluate_affordance(points: int = 500, seed: int = 0, models: AnyPath | None = None) -> Metrics:
    """Return the affordance networks' precision@k on at least `points` uniform simulated grasps, and near the edge.

    `seed` selects the shirts and the subsample. With seed 0, the workspace's test grasps are used if there are enough.
    `models` is a directory that overrides the default bundles.
    """
    check_count("--points", points, 1, MAX_COUNT)
    check_count("--seed", seed, 0, MAX_SEED)
    from foldline.datasets.grasps.batches import list_grasp_files, read_grasps
    from foldline.datasets.grasps.collector import GraspCollector
    from foldline.evaluation.metrics.affordance import (
        compute_affordance_metrics,
        select_uniform_grasps,
        subsample_grasps,
    )
    from foldline.policies.grasp_sampling import EVALUATION_SAMPLING

    bundles = find_bundles(models, ["affordance", "touch"])
    grasps = read_grasps(list_grasp_files(find_workspace_or_template() / "data/grasps/test")) if seed == 0 else {}
    collector = GraspCollector(
        bundles["touch"],
        garment_settings=load_workspace_garment_settings(),
        descriptor_bundle=find_optional_bundle(models, "descriptors"),
        sampling=EVALUATION_SAMPLING,
    )
    batch_size = 0
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        while True:
            usable_count = len(subsample_grasps(select_uniform_grasps(grasps), seed)["grasp"]) if grasps else 0
            if usable_count >= points:
                break
            # The first round replaces the workspace's grasps, and later rounds extend the new batch.
            missing_count = points if batch_size == 0 else points - usable_count
            batch_size += round(_GRASP_OVERSAMPLING_FACTOR * missing_count) + 1
            collector.fill_simulated_batch(
                resolve_station(None), "test", seed, batch_size, _GRASPS_PER_SHIRT, Path(directory)
            )
            grasps = read_grasps(list_grasp_files(Path(directory)))
    return compute_affordance_metrics(bundles["affordance"], grasps, seed)


def evaluate_sampling(out: AnyPath | None = None) -> SamplingCurves:
    """Return precision@k as a function of the grasp count, for uniform and for uncertainty sampling.

    The curves are computed from the workspace's grasps and its affordance network from before fine-tuning. They are
    plotted below the directory `out`, if it is given.
    """
    root = find_workspace_or_template()
    initial_bundle = root / "models/affordance_from_labels"
    if not (initial_bundle.is_dir() and (root / "data/grasps").is_dir()):
        raise InputError(
            "This command needs a workspace with data/grasps and models/affordance_from_labels. "
            "Run 'dvc repro collect affordance' in one."
        )
    from foldline.affordance.finetuning import FinetuneSettings
    from foldline.datasets.grasps.batches import list_grasp_files, read_grasps
    from foldline.evaluation.metrics.affordance import compute_sampling_curve, draw_sampling_curve

    settings = load_workspace_section("finetune", FinetuneSettings)
    output_directory = None if out is None else prepare_output_path(out, "sampling")
    train_grasps = read_grasps(list_grasp_files(root / "data/grasps/train"))
    test_grasps = read_grasps(list_grasp_files(root / "data/grasps/test"))
    curves = compute_sampling_curve(initial_bundle, train_grasps, test_grasps, settings)
    if output_directory is not None:
        draw_sampling_curve(curves, output_directory)
    return cast(SamplingCurves, curves)
