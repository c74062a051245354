"""Fine-tune and recalibrate the descriptor model on a user's labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from foldline.core.config import Fraction, NonNegative, Settings
from foldline.core.errors import InputError
from foldline.core.geometry.crops import Crop
from foldline.core.io.photos import read_photo
from foldline.core.io.point_queries import PointQuery, group_queries_by_photo
from foldline.core.seeds import make_rng
from foldline.descriptors.calibration import ConfidenceCalibration
from foldline.descriptors.colour_augmentation import apply_camera_effects
from foldline.descriptors.descriptor_map import CellIndices, TemplateMatches
from foldline.descriptors.loss import compute_region_loss
from foldline.descriptors.network import DescriptorOutput, compute_match_logits
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.scoring import fit_calibrator
from foldline.descriptors.template_grid import get_template_grid
from foldline.learning.compute import to_tensor
from foldline.learning.training import TrainingRun, TrainSettings, train_network

# The logits of the detail head span a wider range than the descriptors.
_DETAIL_CONSISTENCY_WEIGHT = 0.05


class AdaptSettings(Settings):
    """These settings configure fine-tuning and recalibration. They are the `adapt` section of params.yaml."""

    # If False, the model is only recalibrated, on all garments.
    finetune: bool = True
    # The fraction of garments that is excluded from fine-tuning and used to calibrate confidence.
    held_out_share: Annotated[float, Field(gt=0, lt=1, strict=True)] = 0.4
    consistency_weight: NonNegative = 1.0
    precision: Fraction = 0.95
    train: TrainSettings = TrainSettings(steps=100, batch_size=4, learning_rate=0.0002)


@dataclass(frozen=True)
class _LabelledPhoto:
    garment_name: str
    class_name: str
    path: Path
    crop: Crop
    cell_indices: CellIndices
    region_labels: np.ndarray


def adapt_descriptors(
    source_bundle: Path, queries: Sequence[PointQuery], settings: AdaptSettings, run: TrainingRun, output_bundle: Path
) -> dict[str, Any]:
    """Adapt the model in `source_bundle` to the labelled `queries`, and save it to `output_bundle`.

    `settings` configures fine-tuning and recalibration, and `run` supplies the seed and the checkpoint file. Return a
    report of the accuracy on the held-out garments. Fine-tuned weights that lower that accuracy are discarded.
    """
    source_model = DescriptorModel.load(source_bundle)
    model = DescriptorModel.load(source_bundle, trainable=True)
    photos = [
        _load_labelled_photo(source_model, [queries[index] for index in indices])
        for indices in group_queries_by_photo(queries).values()
    ]
    held_out_garments = _select_held_out_garments(sorted({photo.garment_name for photo in photos}), settings, run.seed)
    training_photos = [photo for photo in photos if photo.garment_name not in held_out_garments]
    held_out_photos = [photo for photo in photos if photo.garment_name in held_out_garments]
    report: dict[str, Any] = {
        "held_out_garments": sorted(held_out_garments),
        "accuracy_before": _compute_accuracy(source_model, held_out_photos),
        "fine_tuned_on_points": 0,
    }
    if training_photos:
        _finetune_network(model, source_model, training_photos, settings, run)
        report["accuracy_fine_tuned"] = _compute_accuracy(model, held_out_photos)
        if report["accuracy_fine_tuned"] >= report["accuracy_before"]:
            report["fine_tuned_on_points"] = sum(len(photo.region_labels) for photo in training_photos)
        else:
            model = DescriptorModel.load(source_bundle, trainable=True)
    calibrations = _recalibrate_matches(model, held_out_photos, settings.precision)
    provenance = model.card.provenance | {"adapted": report}
    model.card = model.card.model_copy(update={"calibration": calibrations, "provenance": provenance})
    model.save(output_bundle)
    return report


def _recalibrate_matches(
    model: DescriptorModel, photos: Sequence[_LabelledPhoto], precision: float
) -> dict[str, ConfidenceCalibration]:
    """Return the calibrations of `model`, with the `match` calibrator refitted for each garment class in `photos`.

    Each threshold is selected so that confident matches reach `precision`.
    """
    calibrations = dict(model.card.calibration)
    for class_name in sorted({photo.class_name for photo in photos}):
        class_photos = [photo for photo in photos if photo.class_name == class_name]
        features = np.concatenate([_match_labelled_points(model, photo).features for photo in class_photos])
        labels = np.concatenate([photo.region_labels for photo in class_photos])
        garment_count = len({photo.garment_name for photo in class_photos})
        data_source = f"{len(features)} points on photos of {garment_count} garments"
        previous = calibrations.get(class_name, ConfidenceCalibration())
        calibrator = fit_calibrator(previous.match, features, labels, np.ones(len(labels)), precision, data_source)
        calibrations[class_name] = previous.model_copy(update={"match": calibrator})
    return calibrations


def _load_labelled_photo(model: DescriptorModel, queries: Sequence[PointQuery]) -> _LabelledPhoto:
    path = queries[0].image
    garment_names = {query.garment for query in queries}
    if None in garment_names or len(garment_names) > 1:
        raise InputError(f"The points on {path} need one name in the column 'garment'. Name the garment in each row.")
    regions = [query.region for query in queries]
    regions_by_class = {name: get_template_grid(name).garment_class.regions for name in model.network.template_rows}
    class_names = [name for name, known in regions_by_class.items() if set(regions) <= set(known)]
    if not class_names:
        choices = "; or ".join(", ".join(known) for known in dict.fromkeys(regions_by_class.values()))
        raise InputError(f"The points on {path} have the regions {sorted(map(str, set(regions)))}. Use: {choices}.")
    photo = DescribedPhoto(model, read_photo(path), queries[0].box, reject_unsupported=False)
    # The regions do not tell a square from a rectangle.
    class_name = max(class_names, key=photo.descriptor_map.classification.probabilities.__getitem__)
    cell_indices, _ = photo.find_cells([query.pixel for query in queries])
    region_labels = np.array([regions_by_class[class_name].index(region) for region in regions])
    return _LabelledPhoto(
        str(queries[0].garment), class_name, path, photo.descriptor_map.crop, cell_indices, region_labels
    )


def _select_held_out_garments(garment_names: list[str], settings: AdaptSettings, seed: int) -> set[str]:
    if not settings.finetune:
        return set(garment_names)
    if len(garment_names) < 2:
        raise InputError("Fine-tuning needs photos of two garments or more. Add one, or set adapt.finetune to false.")
    held_out_count = np.clip(round(settings.held_out_share * len(garment_names)), 1, len(garment_names) - 1)
    return set(make_rng(seed, "held out").choice(garment_names, held_out_count, replace=False).tolist())


def _match_labelled_points(model: DescriptorModel, photo: _LabelledPhoto) -> TemplateMatches:
    descriptor_map = model.compute_descriptor_map(read_photo(photo.path), None, photo.crop, class_name=photo.class_name)
    return descriptor_map.match_cells(photo.cell_indices)


def _compute_accuracy(model: DescriptorModel, photos: Sequence[_LabelledPhoto]) -> float:
    is_correct = [_match_labelled_points(model, photo).region == photo.region_labels for photo in photos]
    return float(np.concatenate(is_correct).mean())


def _compute_consistency_loss(output: DescriptorOutput, source_output: DescriptorOutput) -> torch.Tensor:
    """Return a loss that penalises the deviation of `output` from `source_output`, the source network's prediction.

    It is needed because sparse labels constrain neither the mask nor the positions within a region.
    """
    loss = functional.mse_loss(output.descriptors, source_output.descriptors)
    loss += functional.mse_loss(output.details, source_output.details) * _DETAIL_CONSISTENCY_WEIGHT
    loss += functional.binary_cross_entropy_with_logits(output.mask_logits, source_output.mask_logits.sigmoid())
    loss += functional.cross_entropy(output.scene_logits, source_output.scene_logits.softmax(1))
    return loss


def _finetune_network(
    model: DescriptorModel,
    source_model: DescriptorModel,
    photos: Sequence[_LabelledPhoto],
    settings: AdaptSettings,
    run: TrainingRun,
) -> None:
    network = model.network
    input_images = [model.make_input_image(read_photo(photo.path), None, photo.crop) for photo in photos]

    def compute_batch_loss(rng: np.random.Generator) -> torch.Tensor:
        photo_indices = rng.integers(len(photos), size=settings.train.batch_size)
        is_mirrored = rng.random() < 0.5
        images = [apply_camera_effects(input_images[index], rng) for index in photo_indices]
        if is_mirrored:
            images = [np.fliplr(image) for image in images]
        batch = to_tensor(np.stack(images))
        output = network(batch)
        with torch.no_grad():
            source_output = source_model.network(batch)
        consistency_loss = _compute_consistency_loss(output, source_output)
        region_losses = []
        for descriptors, index in zip(output.descriptors, photo_indices, strict=True):
            photo = photos[index]
            if is_mirrored:
                descriptors = descriptors.flip(1)
            rows, columns = map(to_tensor, photo.cell_indices)
            logits = compute_match_logits(descriptors[rows, columns], network.template)
            log_probabilities = logits.log_softmax(-1)[:, network.template_rows[photo.class_name]]
            cell_regions = get_template_grid(photo.class_name).cell_regions
            region_losses.append(compute_region_loss(log_probabilities, cell_regions, photo.region_labels))
        return torch.cat(region_losses).mean() + settings.consistency_weight * consistency_loss

    # `dict` returns no validation metrics. The scales of 0 freeze the template's descriptors and the detail head.
    train_network(
        network,
        compute_batch_loss,
        dict,
        settings.train,
        run,
        network.learning_rate_scales | {"template": 0.0, "detail": 0.0},
    )
