"""Run the speed benchmarks."""

from typing import cast

from foldline.api.context import AnyPath, find_descriptor_bundle, load_workspace_section
from foldline.api.evaluation_inputs import check_choice, open_scene_data
from foldline.api.results import BenchResult


def bench(name: str, models: AnyPath | None = None) -> BenchResult:
    """Run the benchmark `name`, and return the durations of Foldline and of the baseline in seconds, with their ratio.

    `name` is "cloth", "dataset", "environment", "train" or "locate". The directory `models` overrides the bundle that
    "locate" uses.
    """
    check_choice("The benchmark", name, ("cloth", "dataset", "environment", "train", "locate"))
    if name == "environment":
        return _benchmark_environment()
    if name in ("cloth", "dataset"):
        from foldline.evaluation.benchmarks.simulation import benchmark_cloth, benchmark_dataset

        return cast(BenchResult, benchmark_cloth() if name == "cloth" else benchmark_dataset())
    from foldline.descriptors.training import DescriptorSettings
    from foldline.evaluation.benchmarks.descriptors import benchmark_locate, benchmark_training

    if name == "locate":
        return cast(BenchResult, benchmark_locate(find_descriptor_bundle(models)))
    settings = load_workspace_section("descriptors", DescriptorSettings)
    with open_scene_data({"train": 600, "validation": 40}) as data_directory:
        return cast(BenchResult, benchmark_training(data_directory, settings))


def _benchmark_environment() -> BenchResult:
    from foldline.core.extras import require_extra

    require_extra("bench")
    from foldline.envs.benchmark import benchmark_environment
    from foldline.evaluation.timing import describe_comparison

    details = benchmark_environment()
    mujoco_factor = details["cloth_only"]["mujoco"]["real_time_factor"]
    unit = "seconds for each simulated second, for the whole environment and for MuJoCo's cloth alone"
    return cast(BenchResult, describe_comparison(1 / details["real_time_factor"], 1 / mujoco_factor, unit) | details)
