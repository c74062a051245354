"""Format the stages' metrics as tables, in which each rate has its sample count."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from foldline.core.gripper import GraspClass
from foldline.core.io.files import find_files
from foldline.core.views import find_scenes
from foldline.evaluation.reporting.formatting import TextTable, format_count, format_proportion

# A mean over fewer scenes or episodes is not shown.
MIN_MEAN_SAMPLE_COUNT = 2
_UNITS = ("px", "mm", "s")


class DescriptorSampleCounts(NamedTuple):
    """The test split has these scenes of each class, scenes of shirts in each state, and images without a garment."""

    scenes_by_class: Counter[str]
    shirt_scenes_by_state: Counter[str]
    backdrop_count: int


class _Sample(NamedTuple):
    """A metric was measured on `size` items named `noun`. If `is_binary`, it is the fraction that succeeded."""

    size: int
    noun: str
    is_binary: bool


def count_descriptor_samples(data_directory: Path) -> DescriptorSampleCounts:
    """Return the sample counts of the descriptor metrics, from the test split in `data_directory`."""
    scenes = find_scenes(data_directory / "views/test").values()
    return DescriptorSampleCounts(
        Counter(scene.garment_class for scene in scenes),
        Counter(scene.kind for scene in scenes if scene.garment_class == "shirt"),
        len(find_files(data_directory / "backdrops/test", "*.jpg")),
    )


def make_metric_tables(
    documents: Iterable[Mapping[str, Any]], descriptor_counts: DescriptorSampleCounts
) -> list[TextTable]:
    """Return a table for each group of metrics in `documents`, the contents of the pipeline's metrics files.

    `descriptor_counts` has the sample counts that the descriptor metrics lack. Values outside the key `simulated`, as
    in a workspace's own metrics files, are listed in a last table.
    """
    tables = []
    other_rows: list[tuple[str, ...]] = []
    for document in documents:
        for group, metrics in document.get("simulated", {}).items():
            rows = list(_iterate_group_rows(group, metrics, descriptor_counts))
            tables.append(TextTable(f"{group.capitalize()} (simulated)", ("Metric", "Value"), rows))
        for name, value in document.items():
            if name != "simulated":
                other_rows += _iterate_plain_rows(name, value)
    if other_rows:
        tables.append(TextTable("Other", ("Metric", "Value"), other_rows))
    return tables


def _iterate_group_rows(
    group: str, metrics: Any, descriptor_counts: DescriptorSampleCounts
) -> Iterator[tuple[str, ...]]:
    if not isinstance(metrics, Mapping):
        yield from _iterate_plain_rows(group, metrics)
        return
    for name, value in metrics.items():
        sample = _find_sample(group, name, metrics, descriptor_counts) if isinstance(value, float) else None
        if sample is not None:
            yield _format_label(name), _format_sampled_value(name, value, sample)
        elif (group, name) == ("touch", "confusion"):
            yield from _iterate_confusion_rows(value)
        elif not _is_shown_with_rate(name, metrics):
            yield from _iterate_plain_rows(name, value)


def _is_shown_with_rate(name: str, metrics: Mapping[str, Any]) -> bool:
    """Return whether `name` in `metrics` is a rate's interval or a subgroup's size, which the rate's row includes."""
    is_interval = name.endswith("_interval") and name.removesuffix("_interval") in metrics
    return is_interval or name.startswith(("trials_", "grasps_"))


def _find_sample(
    group: str, name: str, metrics: Mapping[str, Any], descriptor_counts: DescriptorSampleCounts
) -> _Sample | None:
    """Return the sample of the metric `name` among the `metrics` of `group`, or None if it is not recorded."""

    def read_sample(size_key: str, noun: str, is_binary: bool) -> _Sample | None:
        return _Sample(metrics[size_key], noun, is_binary) if size_key in metrics else None

    match group:
        case "descriptors":
            return _find_descriptor_sample(name, descriptor_counts)
        case "touch" if name.startswith("accuracy"):
            return read_sample(name.replace("accuracy", "grasps"), "grasp", is_binary=True)
        case "affordance" if name.startswith("precision_at_k_near_edge"):
            return read_sample("k_near_edge", "top-ranked grasp", is_binary=True)
        case "affordance" if name.startswith("precision_at_k"):
            return read_sample("k", "top-ranked grasp", is_binary=True)
        case "affordance" if name in ("good_share_before_subsampling", "touch_accuracy_in_the_cell"):
            return read_sample("grasps", "grasp", is_binary=True)
        case "session" if name == "air_grasp_success":
            return read_sample("grasps_in_air", "grasp", is_binary=True)
        case "session" if name == "success_in_air":
            return read_sample("trials", "trial", is_binary=True)
        case "session" | "language" if name.startswith("success"):
            return read_sample(name.replace("success", "trials"), "trial", is_binary=True)
        case "session":
            return read_sample("trials", "trial", is_binary=f"{name}_interval" in metrics)
        case "language" if _get_unit(name) is None:
            return read_sample("episodes", "episode", is_binary=False)
    return None


def _find_descriptor_sample(name: str, counts: DescriptorSampleCounts) -> _Sample:
    prefix = name.partition("_")[0]
    state = name.removeprefix("region_accuracy_")
    if name == "not_found_without_garment":
        return _Sample(counts.backdrop_count, "image", is_binary=True)
    if name in ("mask_overlap", "class_calibration_error"):
        scene_count = counts.scenes_by_class.total()
    elif prefix in counts.scenes_by_class:
        scene_count = counts.scenes_by_class[prefix]
    elif prefix in counts.shirt_scenes_by_state:
        scene_count = counts.shirt_scenes_by_state[prefix]
    elif state in counts.shirt_scenes_by_state:
        scene_count = counts.shirt_scenes_by_state[state]
    else:
        scene_count = counts.scenes_by_class["shirt"]
    return _Sample(scene_count, "scene", is_binary=False)


def _format_sampled_value(name: str, value: float, sample: _Sample) -> str:
    if sample.is_binary:
        # Grasps of one garment are correlated, so only trials get a binomial interval.
        is_independent = sample.noun == "trial"
        return format_proportion(round(value * sample.size), sample.size, sample.noun, with_interval=is_independent)
    if sample.size < MIN_MEAN_SAMPLE_COUNT:
        return f"too few {sample.noun}s ({sample.size})"
    unit = _get_unit(name)
    if unit is not None:
        value_text = f"{value:.1f} {unit}"
    elif 0 <= value <= 1:
        value_text = f"{value:.1%}"
    else:
        value_text = f"{value:.3g}"
    return f"{value_text} over {format_count(sample.size, sample.noun)}"


def _iterate_confusion_rows(matrix: list[list[int]]) -> Iterator[tuple[str, ...]]:
    class_names = [grasp_class.name.lower().replace("_", " ") for grasp_class in GraspClass]
    for class_name, counts in zip(class_names, matrix, strict=True):
        predictions = [f"{count} {name}" for name, count in zip(class_names, counts, strict=True)]
        yield f"'{class_name}' classified as", ", ".join(predictions)


def _iterate_plain_rows(name: str, value: Any, label_prefix: str = "") -> Iterator[tuple[str, ...]]:
    """Yield a row for each scalar in the JSON `value` named `name`. Each label starts with `label_prefix`."""
    label = label_prefix + _format_label(name)
    if isinstance(value, list):
        value = {str(index): item for index, item in enumerate(value, 1)}
    if not isinstance(value, Mapping):
        yield label, _format_scalar(name, value)
    elif not value:
        yield label, "none"
    else:
        for child_name, child in value.items():
            yield from _iterate_plain_rows(child_name, child, f"{label}: ")


def _format_scalar(name: str, value: Any) -> str:
    text = f"{value:.3f}" if isinstance(value, float) else str(value)
    unit = _get_unit(name)
    return text if unit is None else f"{text} {unit}"


def _get_unit(name: str) -> str | None:
    """Return the unit in the suffix of the metric `name`, or None. In `within_10_px`, it is a threshold's unit."""
    if name.startswith("within_"):
        return None
    return next((unit for unit in _UNITS if name.endswith(f"_{unit}")), None)


def _format_label(name: str) -> str:
    unit = _get_unit(name)
    stem = name if unit is None else name.removesuffix(f"_{unit}")
    return stem.replace("_", " ") + (" time" if unit == "s" else "")
