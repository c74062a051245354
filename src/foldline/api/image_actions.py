"""Locate the actions of a plan or of instructions on photos, without any motion."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from foldline.api.context import AnyPath, find_descriptor_bundle, resolve_station
from foldline.api.outputs import save_output_image
from foldline.api.results import ActionPoint, ImageAction, InstructedAction, InstructionActions, PlanActions
from foldline.api.trial_execution import find_language_bundles

if TYPE_CHECKING:
    import numpy as np

    from foldline.core.geometry.camera import Homography
    from foldline.language.parser import FoldRequest
    from foldline.planning.plan import Plan


def locate_plan_actions(
    plan: "Plan",
    image_path: Path,
    station_path: AnyPath | None,
    output_directory: AnyPath | None,
    models: AnyPath | None,
) -> PlanActions:
    """Return the pick and place positions of each step of `plan` on the photo at `image_path`.

    The station file at `station_path` adds table coordinates, and an annotated image is written into
    `output_directory`; either may be None. The directory `models` overrides the default bundles.
    """
    from foldline.core.io.photos import read_photo
    from foldline.descriptors.photo import DescribedPhoto
    from foldline.descriptors.predictor import load_cached_descriptor_model
    from foldline.descriptors.template_fit import TemplateFit
    from foldline.descriptors.visualisation import draw_actions
    from foldline.planning.fold_model import FoldModel

    image = read_photo(image_path)
    homography = None if station_path is None else _load_pixel_to_table_homography(station_path, image)
    descriptor_model = load_cached_descriptor_model(find_descriptor_bundle(models))
    photo = DescribedPhoto(descriptor_model, image, class_name=plan.garment, reject_unsupported=False)
    template_fit = TemplateFit.from_photo(photo)
    photo.check_class(is_flat=not plan.smooth)
    fold_model = FoldModel.from_plan(plan, template_fit)
    if homography is None:
        actions_px = fold_model.compute_actions()
    else:
        # A fold is a reflection in the table's plane, but not in the image of a tilted camera.
        actions_px = [homography.inverse(action_m) for action_m in fold_model.map_points(homography).compute_actions()]
    if output_directory is not None:
        save_output_image(draw_actions(image, actions_px, None, photo), output_directory, f"{image_path.stem}-actions")
    return {"steps": [_make_image_action(action_px, homography) for action_px in actions_px]}


def locate_instruction_actions(
    requests: Sequence["FoldRequest"],
    image_paths: Sequence[Path],
    station_path: AnyPath | None,
    output_directory: AnyPath | None,
    models: AnyPath | None,
) -> InstructionActions:
    """Return the garment type, and the pick and place positions for `requests` on the photos at `image_paths`.

    The station file at `station_path` adds table coordinates, and an annotated image is written into
    `output_directory`; either may be None. The directory `models` overrides the default bundles.
    """
    from foldline.core.io.photos import read_photo
    from foldline.descriptors.predictor import load_cached_descriptor_model
    from foldline.descriptors.visualisation import draw_actions
    from foldline.language.predictor import load_shared_fold_predictor
    from foldline.policies.tabletop.offline_inference import OfflinePredictor

    images = [read_photo(path) for path in image_paths]
    bundles = find_language_bundles(models, ["descriptors", "language"])
    homography = _load_pixel_to_table_homography(station_path, images[0]) if station_path else None
    language_model = load_shared_fold_predictor(bundles["language"])
    inference = OfflinePredictor(
        images, homography, load_cached_descriptor_model(bundles["descriptors"]), language_model
    )
    steps = inference.predict_steps(requests)
    if output_directory is not None:
        annotated_image = draw_actions(images[0], [step.action_px for step in steps], None, None)
        save_output_image(annotated_image, output_directory, f"{image_paths[0].stem}-actions")
    actions: list[InstructedAction] = [
        {
            "instruction": step.command.instruction,
            "fold": str(step.command.fold),
            "imagined": step.is_synthesised,
            **_make_image_action(step.action_px, homography),
        }
        for step in steps
    ]
    return {"garment": inference.garment_type, "steps": actions}


def _load_pixel_to_table_homography(station_path: AnyPath, image: "np.ndarray") -> "Homography":
    from foldline.bringup.table_homography import load_table_homography

    return load_table_homography(resolve_station(station_path), image.shape[1::-1])


def _make_image_action(action_px: "np.ndarray", homography: "Homography | None") -> ImageAction:
    """Return `action_px`, of shape (2, grippers, 2) with the picks before the places, as an `ImageAction`.

    `homography` maps its pixels to table positions in metres, which are None without it.
    """
    picks_px, places_px = action_px
    return {"picks": _make_action_points(picks_px, homography), "places": _make_action_points(places_px, homography)}


def _make_action_points(points_px: "np.ndarray", homography: "Homography | None") -> list[ActionPoint]:
    pixels = points_px.round().astype(int).tolist()
    positions_m = [None] * len(pixels) if homography is None else homography(points_px).round(4).tolist()
    return [{"pixel": pixel, "table_m": position_m} for pixel, position_m in zip(pixels, positions_m, strict=True)]
