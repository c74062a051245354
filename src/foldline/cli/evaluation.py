"""This module defines the commands `ablate` and `bench`, and the subcommands of `foldline evaluate`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from foldline import api
from foldline.api.results import KeypointMetrics, KeypointScores
from foldline.cli.options import (
    GarmentOption,
    ImageDirectoryOption,
    InAirOption,
    JsonOption,
    ModelsOption,
    OraclePerceptionOption,
    PolicyOption,
    RecordOption,
    SeedOption,
    StationOption,
    TrialCountOption,
)
from foldline.cli.printing import compute_and_print_result, print_metrics, print_result

app = typer.Typer()
evaluate_app = typer.Typer(help="Evaluate a model or a policy.", no_args_is_help=True)
app.add_typer(evaluate_app, name="evaluate")
SceneCountOption = Annotated[
    int | None, typer.Option("--scenes", help="Number of test scenes to generate. Default: the workspace's, or 100.")
]
EvaluationDirectoryOption = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Output directory. Default: evaluations/.")
]
_ABLATION_HEADINGS = {
    "region_accuracy_hanging": "hanging",
    "region_accuracy": "all",
    "within_25_px": "within 5 cm",
    "photo_region_accuracy": "photos",
}


@evaluate_app.command("photos")
def evaluate_photos(points: Path, models: ModelsOption = None, as_json: JsonOption = False) -> None:
    """Measure region accuracy on a table of points that has a `region` column."""
    compute_and_print_result(
        lambda: api.evaluate_photos(points, models), lambda metrics: print_metrics(metrics, as_json)
    )


@evaluate_app.command("keypoints")
def evaluate_keypoints(
    labels: Annotated[
        Path, typer.Argument(metavar="FILE.csv", help="Table with the columns image,keypoint,x,y,occluded,box_*.")
    ],
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the recall, precision and error of `locate` on labelled keypoints."""
    compute_and_print_result(
        lambda: api.evaluate_keypoints(labels, models),
        lambda metrics: print_result(metrics, as_json, _format_keypoint_metrics(metrics)),
    )


@evaluate_app.command("cloth")
def evaluate_cloth(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A directory with swing/, drape/ or both.")],
    as_json: JsonOption = False,
) -> None:
    """Measure the cloth solver's error on recordings of real cloth."""
    print_metrics(api.evaluate_cloth(directory), as_json)


@evaluate_app.command("descriptors")
def evaluate_descriptors(
    scene_count: SceneCountOption = None,
    output_directory: ImageDirectoryOption = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure accuracy, safe decision rate and calibration on unseen simulated garments."""
    print_metrics(api.evaluate_descriptors(scene_count, output_directory, models), as_json, output_directory)


@evaluate_app.command("touch")
def evaluate_touch(
    scene_count: SceneCountOption = None, models: ModelsOption = None, as_json: JsonOption = False
) -> None:
    """Measure the touch classifier's accuracy and confusion matrix on unseen simulated fabrics."""
    print_metrics(api.evaluate_touch(scene_count, models), as_json)


@evaluate_app.command("affordance")
def evaluate_affordance(
    point_count: Annotated[
        int, typer.Option("--points", help="Minimum number of grasps. They are collected if the workspace has fewer.")
    ] = 500,
    seed: Annotated[int, typer.Option(help="Seed of the shirts and of the subsample.")] = 0,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure precision@k of the fine-tuned, Sim2Real and Real2Real networks on unseen simulated shirts."""
    print_metrics(api.evaluate_affordance(point_count, seed, models), as_json)


@evaluate_app.command("adaptation")
def evaluate_adaptation(
    seed: Annotated[int, typer.Option(help="Seed of the shifted station and of the collected shirts.")] = 1,
    grasp_count: Annotated[int, typer.Option("--grasps", help="Number of grasps to train on.")] = 1000,
    trial_count: Annotated[int, typer.Option("--trials", help="Number of fold trials before, and after.")] = 60,
    sampling_methods: Annotated[
        list[str] | None, typer.Option("--sampling", help="Use only uniform, or only uncertainty sampling.")
    ] = None,
    output_directory: EvaluationDirectoryOption = None,
    station: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A station to simulate as it is. Default: the shifted one.")
    ] = None,
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Collect, fine-tune and gate on a shifted station, and measure before and after. Run it again to resume."""
    arguments = (seed, grasp_count, trial_count, sampling_methods or (), output_directory, station, models)
    metrics = api.evaluate_adaptation(*arguments)
    print_metrics(metrics, as_json, Path(str(metrics["folder"])))


@evaluate_app.command("sampling")
def evaluate_sampling(output_directory: ImageDirectoryOption = None, as_json: JsonOption = False) -> None:
    """Measure precision against grasp count, for uniform and uncertainty sampling. It needs a reproduced workspace."""
    curves = api.evaluate_sampling(output_directory)
    rows = zip(curves["grasps"], curves["uniform"], curves["uncertainty"], strict=True)
    lines = (
        f"{grasp_count} grasps (simulated): {uniform:.1%} uniform, {uncertainty:.1%} by uncertainty"
        for grasp_count, uniform, uncertainty in rows
    )
    print_result(curves, as_json, lines, output_directory)


@evaluate_app.command("hang", help="Measure hanging success in simulated trials. Run it again to resume.")
@evaluate_app.command("fold", help="Measure folding success in simulated trials. Run it again to resume.")
def evaluate_in_air_trials(
    context: typer.Context,
    trial_count: TrialCountOption = 100,
    seed: SeedOption = 0,
    output_directory: EvaluationDirectoryOption = None,
    use_baseline: Annotated[bool, typer.Option("--plain", help="Use the paper's baseline policy.")] = False,
    disabled_component: Annotated[
        str | None, typer.Option("--without", help="Disable confidence, touch or fine-tuning.")
    ] = None,
    injected_fault: Annotated[
        str | None, typer.Option("--mishap", help="Inject one fault into each trial: empty, slip or drop.")
    ] = None,
    station: StationOption = None,
    models: ModelsOption = None,
    garment: GarmentOption = None,
    oracle_perception: OraclePerceptionOption = False,
    policy: PolicyOption = None,
    record: RecordOption = False,
    in_air: InAirOption = False,
    as_json: JsonOption = False,
) -> None:
    """Evaluate `fold` or `hang`, according to the command name in `context`."""
    task: Literal["fold", "hang"] = "hang" if context.info_name == "hang" else "fold"
    arguments = (trial_count, seed, output_directory, use_baseline, disabled_component, injected_fault, station, models)
    metrics = api.evaluate_sessions(
        task,
        *arguments,
        garment=garment,
        oracle_perception=oracle_perception,
        policy=policy,
        record=record,
        in_air=in_air,
    )
    print_metrics(metrics, as_json)


@evaluate_app.command("table")
def evaluate_table(
    trial_count: Annotated[int, typer.Option("--trials", help="Number of trials for each task.")] = 30,
    seed: SeedOption = 0,
    task_names: Annotated[
        list[str] | None, typer.Option("--task", metavar="NAME", help="Run only this task. May be repeated.")
    ] = None,
    output_directory: EvaluationDirectoryOption = None,
    models: ModelsOption = None,
    record: RecordOption = False,
    as_json: JsonOption = False,
) -> None:
    """Measure the shipped plans' success on unseen simulated garments. Run it again to resume."""
    print_metrics(api.evaluate_table(trial_count, seed, task_names or (), output_directory, models, record), as_json)


@evaluate_app.command("language")
def evaluate_language(
    episode_count: Annotated[
        int, typer.Option("--episodes", help="Number of demonstrations on which heatmaps are scored. May be 0.")
    ] = 60,
    trial_count: Annotated[int, typer.Option("--trials", help="Number of complete folding trials. May be 0.")] = 50,
    seed: Annotated[int, typer.Option(help="Seed of the first episode and of the first trial.")] = 0,
    photos: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Labelled points on flat tops.")] = None,
    output_directory: EvaluationDirectoryOption = None,
    models: ModelsOption = None,
    record: RecordOption = False,
    as_json: JsonOption = False,
) -> None:
    """Evaluate unseen instruction templates on unseen simulated garments. Run it again to resume."""
    metrics = api.evaluate_language(episode_count, trial_count, seed, photos, output_directory, models, record)
    print_metrics(metrics, as_json)


@app.command("ablate")
def run_ablations(
    directory: Annotated[Path, typer.Argument(help="A new directory, or that of an earlier run to resume.")],
    ablation_names: Annotated[
        list[str] | None, typer.Option("--only", metavar="NAME", help="Run only this ablation. May be repeated.")
    ] = None,
    photos: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Also score on these labelled points.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the papers' descriptor ablations as DVC experiments. It takes under an hour."""
    metrics_by_name = api.ablate(directory, ablation_names or (), photos)
    lines = [_format_table_row("simulated, except photos", _ABLATION_HEADINGS.values())]
    for name, metrics in metrics_by_name.items():
        values = [f"{metrics[key]:.1%}" if key in metrics else "" for key in _ABLATION_HEADINGS]
        lines.append(_format_table_row(name, values))
    print_result(metrics_by_name, as_json, lines)


@app.command("bench")
def run_benchmark(
    name: Annotated[str, typer.Argument(help="cloth, dataset, environment, train or locate.")],
    models: ModelsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare speed with Blender, MuJoCo or the paper's methods. `train` takes 20 minutes, and the others a few."""
    result = api.bench(name, models)
    line = "{ours:.2f} against the baseline's {baseline:.2f} {unit}: {ratio:.1f} times as fast".format_map(result)
    print_result(result, as_json, [line])


def _format_keypoint_metrics(metrics: KeypointMetrics) -> list[str]:
    lines = [_format_table_row("", ["found", "recall", "correct", "precision", "error", "class"])]
    for class_name, class_scores in metrics["classes"].items():
        cells = [*_format_keypoint_scores(class_scores), _format_fraction(class_scores["class_accuracy"])]
        lines.append(_format_table_row(class_name, cells))
        for region, region_scores in class_scores["regions"].items():
            lines.append(_format_table_row(f"  {region}", _format_keypoint_scores(region_scores)))
    total_cells = [*_format_keypoint_scores(metrics), _format_fraction(metrics["class_accuracy"])]
    return [*lines, _format_table_row("all", total_cells)]


def _format_keypoint_scores(scores: KeypointScores) -> list[str]:
    return [
        f"{scores['found']} of {scores['visible']}",
        _format_fraction(scores["recall"]),
        f"{scores['correct']} of {scores['returned']}",
        _format_fraction(scores["precision"]),
        _format_fraction(scores["median_relative_error"]),
    ]


def _format_fraction(fraction: float | None) -> str:
    return "-" if fraction is None else f"{fraction:.1%}"


def _format_table_row(label: str, values: Iterable[str]) -> str:
    return f"{label:26}" + "".join(f"{value:>13}" for value in values)
