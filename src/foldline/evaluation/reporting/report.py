"""Write the report of a pipeline run as one HTML file with embedded images and video."""

import base64
import io
from importlib.resources import files
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.side_view import CENTRE_OFFSET_INDEX
from foldline.affordance.training import read_labelled_views
from foldline.core.errors import InputError
from foldline.core.io.files import find_files, find_shards, read_json, select_rows, write_atomically
from foldline.core.io.photos import read_photo
from foldline.core.views import View, find_scenes, read_view
from foldline.datasets.scenes.contact_sheet import draw_contact_sheet
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.visualisation import REGION_COLOURS, apply_colour_map, draw_heatmap_strip, overlay_colours
from foldline.evaluation.reporting.metric_tables import (
    MIN_MEAN_SAMPLE_COUNT,
    count_descriptor_samples,
    make_metric_tables,
)
from foldline.evaluation.reporting.run_summary import load_run_summary
from foldline.evaluation.reporting.trend_plot import plot_gain_trend
from foldline.garments.classes.shirt import SHIRT
from foldline.trials.record import read_trial

_VALIDATION_METRICS = {
    "descriptors": "region accuracy",
    "affordance": "precision@k",
    "touch": "accuracy",
    "finetune": "precision@k",
}
_METRIC_FILES = ("descriptors/metrics.json", "metrics.json", "session.json")
_CONTACT_SHEET_SCENE_COUNT = 32
_HEATMAP_SCENE_COUNT = 6
_AFFORDANCE_SCENE_COUNT = 6
_AFFORDANCE_VIEW_COUNT = 12
_TILE_PX = 200
_GOOD_LABEL_COLOUR = (60, 220, 90)


def write_report(
    data_directory: Path, models_directory: Path, reports_directory: Path, history_path: Path, output_path: Path
) -> None:
    """Write the HTML report of a pipeline run to `output_path`.

    The run's datasets are in `data_directory`, its candidate models in `models_directory`, and its stage reports in
    `reports_directory`. The gate history at `history_path` has the earlier runs.
    """
    trials = _read_session_trials(reports_directory / "session")
    best_trial = max(trials, key=lambda trial: (trial["success"], trial["viable"], trial["strategy"] is not None))
    metric_documents = [read_json(reports_directory / name) for name in _METRIC_FILES]
    summary = load_run_summary(reports_directory / "verdict.json", history_path)
    trend_plot = plot_gain_trend(summary.labelled_runs)
    descriptors = DescriptorModel.load(models_directory / "descriptors")
    test_scenes = list(find_scenes(data_directory / "views" / "test"))[:_HEATMAP_SCENE_COUNT]
    training_scenes = find_shards(data_directory / "views" / "train")[:_CONTACT_SHEET_SCENE_COUNT]
    template = jinja2.Template((files(__package__) / "report.html.jinja").read_text("utf-8"), autoescape=True)
    page = template.render(
        summary=summary,
        trend_plot=None if trend_plot is None else _make_data_url(trend_plot, "image/png"),
        metric_tables=make_metric_tables(metric_documents, count_descriptor_samples(data_directory)),
        min_episode_count=MIN_MEAN_SAMPLE_COUNT,
        trials=trials,
        shown=best_trial,
        video=_make_data_url((best_trial["directory"] / "session.mp4").read_bytes(), "video/mp4"),
        sheet=_make_image_url(draw_contact_sheet(training_scenes)),
        states=read_json(reports_directory / "states.json")["simulated"]["states"],
        curves=_make_data_url(_plot_learning_curves(reports_directory / "curves"), "image/png"),
        heatmaps=[_make_image_url(_draw_descriptors(descriptors, read_view(path, 0))) for path in test_scenes],
        errors=_make_data_url((reports_directory / "descriptors" / "curves.png").read_bytes(), "image/png"),
        legend=dict(zip(SHIRT.regions, REGION_COLOURS.tolist(), strict=True)),
        affordance=_make_image_url(
            _draw_affordance(models_directory / "affordance", data_directory / "affordance/test")
        ),
        language=_read_language_section(reports_directory / "language"),
    )
    with write_atomically(output_path) as path:
        path.write_text(page, encoding="utf-8")


def _make_data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _make_image_url(image: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=88)
    return _make_data_url(buffer.getvalue(), "image/jpeg")


def _read_session_trials(session_directory: Path) -> list[dict[str, Any]]:
    trials = []
    for path in find_files(session_directory, "*/trial.json"):
        record = read_trial(path.parent)
        if record.get("oracle_perception"):
            raise InputError(f"{path.parent} used oracle perception, which no report may show. Remove that directory.")
        image_url = _make_image_url(read_photo(path.with_name("final.png")))
        trials.append(record | {"picture": image_url, "directory": path.parent})
    return sorted(trials, key=lambda trial: trial["seed"])


def _read_language_section(directory: Path) -> dict[str, Any]:
    """Return the language metrics and the figures in `directory` as data URLs, keyed by name.

    The dictionary is empty if the language stages are disabled.
    """
    metrics = read_json(directory / "metrics.json")["simulated"].get("language")
    figures = {path.stem: _make_image_url(read_photo(path)) for path in find_files(directory, "*.png")}
    return {"metrics": metrics, **figures} if metrics else {}


def _draw_descriptors(model: DescriptorModel, view: View) -> np.ndarray:
    """Return a row of tiles: `view`, its ground-truth regions, and the regions and keypoint heatmaps from `model`."""
    photo = DescribedPhoto(
        model, view.colour, (0, 0, *view.camera.size_px), depth_m=view.depth_m, reject_unsupported=False
    )
    description = photo.descriptor_map
    image = description.crop.extract_square(view.colour, _TILE_PX)
    predicted_regions = np.full(photo.garment_mask.shape, -1)
    predicted_regions[photo.garment_mask] = description.match_cells(photo.garment_mask).region
    grid_px = description.grid_px.astype(np.float32)
    true_regions = cv2.remap(view.region, grid_px, None, cv2.INTER_NEAREST, borderValue=-1)
    tiles = [
        overlay_colours(image, REGION_COLOURS[regions], regions >= 0) for regions in (true_regions, predicted_regions)
    ]
    return np.hstack([image, *tiles, draw_heatmap_strip(photo, _TILE_PX)])


def _draw_affordance(bundle: Path, labels_directory: Path) -> np.ndarray:
    """Return an image with a row of labelled depth maps from `labels_directory`, above the predictions of `bundle`."""
    views = read_labelled_views(find_shards(labels_directory)[:_AFFORDANCE_SCENE_COUNT])
    stride = max(len(views["good"]) // _AFFORDANCE_VIEW_COUNT, 1)
    views = select_rows(views, np.arange(0, len(views["good"]), stride))
    depth_m = views["depth_m"].astype(np.float32)
    grey_depth = np.repeat(np.nan_to_num(np.clip(150 - 900 * depth_m, 40, 255))[..., None], 3, -1)
    label_tiles = np.where(views["good"][..., None], _GOOD_LABEL_COLOUR, grey_depth)
    probabilities = AffordanceNetwork.load(bundle).predict_success(views)[..., CENTRE_OFFSET_INDEX]
    prediction_tiles = np.where(np.isfinite(depth_m)[..., None], np.maximum(apply_colour_map(probabilities), 45), 0)
    image = np.vstack([np.hstack(list(tiles)) for tiles in (label_tiles, prediction_tiles)]).astype(np.uint8)
    return image.repeat(2, 0).repeat(2, 1)


def _plot_learning_curves(curves_directory: Path) -> bytes:
    """Return a PNG of each training stage's loss and validation metric, from the CSV files in `curves_directory`."""
    figure = Figure((14, 4.4), layout="constrained")
    axes = figure.subplots(2, len(_VALIDATION_METRICS))
    for (loss_axes, validation_axes), (stage, metric) in zip(axes.T, _VALIDATION_METRICS.items(), strict=True):
        curve = pd.read_csv(curves_directory / f"{stage}.csv")
        loss_axes.plot(curve.step, curve.loss)
        loss_axes.set(title=stage, ylabel="training loss")
        validation_axes.plot(curve.step, curve.validation, color="C1")
        validation_axes.set(xlabel="step", ylabel=f"validation\n{metric}")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()
