"""Train the descriptor model. The papers' methods are selected by settings."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch.nn import functional

from foldline.core.config import Count, Fraction, NonNegative, Positive, Settings
from foldline.core.errors import InputError
from foldline.core.views import View, find_scenes, read_view
from foldline.descriptors.backbone import BackboneSettings
from foldline.descriptors.batches import BatchSampler, DescriptorBatch, LabelledCells
from foldline.descriptors.card import DescriptorCard
from foldline.descriptors.descriptor_map import DescriptorMap
from foldline.descriptors.loss import (
    compute_contrastive_loss,
    compute_distributional_loss,
    compute_keypoint_loss,
    compute_region_loss,
    compute_squared_distances,
)
from foldline.descriptors.network import DescriptorNet, compute_match_logits
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.scoring import PrecisionTargets, fit_calibrations, fit_class_calibration, score_scenes
from foldline.descriptors.template_grid import OUTLINE_OFFSET_M, get_template_grid
from foldline.descriptors.transformer import PATCH_PX
from foldline.learning.batches import get_batch_worker_count
from foldline.learning.compute import to_tensor
from foldline.learning.registry import find_initial_bundle
from foldline.learning.training import TrainingCurve, TrainingRun, TrainSettings, train_on_batches

_VALIDATION_VIEW_COUNT = 24
# The templates of all classes are placed in one plane, with this offset between them.
_CLASS_SPACING_M = 3.0
_SCENE_LOSS_WEIGHT = 0.3
_MASK_LOSS_WEIGHT = 2
_KEYPOINT_LOSS_WEIGHT = 15
_DETAIL_WIDTH = 32


class DescriptorSettings(Settings):
    """These settings configure the model and its training. They are the `descriptors` section of params.yaml."""

    backbone: BackboneSettings = BackboneSettings()
    # A bundle's directory, or "shipped", whose weights training continues from. If empty, it starts from `backbone`.
    start_from: str = ""
    input: Literal["colour", "depth"] = "colour"
    # "hanging" includes garments that are held at two points.
    scenes: Literal["combined", "hanging", "table"] = "combined"
    image_px: Annotated[int, Field(ge=4 * PATCH_PX, le=80 * PATCH_PX, multiple_of=PATCH_PX, strict=True)] = 252
    occlusion_share: Fraction = 0.3
    loss: Literal["distributional", "contrastive"] = "distributional"
    symmetric: bool = True
    size: Count = 32
    sigma_m: Annotated[Positive, Field(le=0.3)] = 0.03
    region_weight: NonNegative = 1.0
    balance: Fraction = 0.5
    precision: PrecisionTargets = PrecisionTargets()
    train: TrainSettings = TrainSettings(batch_size=8, learning_rate=0.001)

    @property
    def initial_bundle(self) -> Path | None:
        """Return the directory of the bundle that `start_from` names, or None if it is empty."""
        return find_initial_bundle(self.start_from, "descriptors")


class DescriptorTrainer:
    """This class initialises a descriptor model, and computes its loss on random batches from the training split."""

    def __init__(self, data_directory: Path, settings: DescriptorSettings, seed: int) -> None:
        self._settings = settings
        self.sampler = BatchSampler(
            data_directory,
            scenes=settings.scenes,
            use_depth=settings.input == "depth",
            occlusion_probability=settings.occlusion_share,
            max_image_px=settings.image_px,
            batch_size=settings.train.batch_size,
            can_drop_patches=settings.backbone.kind == "dinov2",
        )
        classes = self.sampler.class_names
        arguments = {
            "backbone": settings.backbone.pin_revision().model_dump(),
            "size": settings.size,
            "classes": classes,
            "detail_width": _DETAIL_WIDTH,
        }
        card = DescriptorCard(network=arguments, **settings.model_dump(include={"image_px", "input", "symmetric"}))
        torch.manual_seed(seed)
        self.model = DescriptorModel(DescriptorNet(**card.network), card)
        if settings.initial_bundle is not None:
            self._copy_initial_weights(settings.initial_bundle)
        self._class_offsets_m = {name: _CLASS_SPACING_M * index for index, name in enumerate(classes)}
        self._cells_m = np.concatenate(
            [get_template_grid(name).cells_m + self._class_offsets_m[name] for name in classes]
        )

    def _copy_initial_weights(self, bundle: Path) -> None:
        source = DescriptorModel.load(bundle, trainable=True)
        for key in ("backbone", "size"):
            actual = source.card.network[key]
            expected = self.model.card.network[key]
            if actual != expected:
                raise InputError(
                    f"descriptors.start_from has the {key} {actual}, but the settings have {expected}. "
                    "Make them equal, or set start_from to ''."
                )
        self.model.network.copy_weights(source.network)

    def compute_view_descriptors(self, view: View) -> DescriptorMap:
        """Return the descriptor map of `view` from a single forward pass."""
        return self.model.compute_descriptor_map(view.colour, view.depth_m, view.box, single_pass=True)

    def compute_batch_loss(self, rng: np.random.Generator) -> torch.Tensor:
        """Sample a batch with `rng`, and return its loss."""
        return self.compute_loss(self.sampler.sample_batch(rng))

    def compute_loss(self, batch: DescriptorBatch) -> torch.Tensor:
        """Return the sum of the scene, mask, keypoint, descriptor and outline losses of `batch`."""
        output = self.model.network(to_tensor(batch.images), to_tensor(batch.patch_indices))
        loss = _SCENE_LOSS_WEIGHT * functional.cross_entropy(output.scene_logits, to_tensor(batch.scene_labels))
        loss += _MASK_LOSS_WEIGHT * functional.binary_cross_entropy_with_logits(
            output.mask_logits, to_tensor(batch.garment_masks).float(), to_tensor(batch.mask_weights)
        )
        keypoint_losses = compute_keypoint_loss(output.details[..., 0], to_tensor(batch.keypoint_distances_m))
        loss += _KEYPOINT_LOSS_WEIGHT * (keypoint_losses * to_tensor(batch.mask_weights * batch.garment_masks)).mean()
        for cells in batch.labelled_cells:
            indices = tuple(to_tensor(cells.indices))
            descriptors = output.descriptors[indices]
            losses = self._compute_pixel_losses(descriptors, cells)
            losses = losses + self._compute_outline_losses(descriptors, output.details[..., 1][indices], cells)
            loss += losses.mean() * cells.view_count / len(batch.images)
        return loss

    def _compute_outline_losses(
        self, descriptors: torch.Tensor, corrections: torch.Tensor, cells: LabelledCells
    ) -> torch.Tensor:
        """Return the error in the log outline distance of `cells`: that of their matches, plus `corrections`."""
        network = self.model.network
        with torch.no_grad():
            logits = compute_match_logits(descriptors, network.template[network.template_rows[cells.class_name]])
            estimates = logits.softmax(-1) @ to_tensor(get_template_grid(cells.class_name).log_outline_distances)
        targets = to_tensor(np.log(cells.outline_distances_m + OUTLINE_OFFSET_M))
        return (estimates + corrections - targets).abs()

    def _compute_pixel_losses(self, descriptors: torch.Tensor, cells: LabelledCells) -> torch.Tensor:
        settings = self._settings
        network = self.model.network
        class_name = cells.class_name
        canonical = cells.canonical
        template_grid = get_template_grid(class_name)
        modes = template_grid.garment_class.get_symmetric_points(canonical) if settings.symmetric else [canonical]
        modes_m = [mode * template_grid.garment_class.size_m + self._class_offsets_m[class_name] for mode in modes]
        squared_distances = compute_squared_distances(modes_m, self._cells_m)
        if settings.loss == "contrastive":
            descriptor_distances = torch.cdist(descriptors, network.template)
            return compute_contrastive_loss(descriptor_distances, squared_distances, settings.sigma_m)
        # Adding the sampling bias to the logits keeps the network from learning it.
        class_rows = network.template_rows[class_name]
        cell_biases = np.zeros(len(self._cells_m))
        cell_biases[class_rows] = cells.region_biases[template_grid.cell_regions]
        log_probabilities = (compute_match_logits(descriptors, network.template) + to_tensor(cell_biases)).log_softmax(
            -1
        )
        region_losses = compute_region_loss(log_probabilities[:, class_rows], template_grid.cell_regions, cells.regions)
        match_losses = compute_distributional_loss(log_probabilities, squared_distances, settings.sigma_m)
        return match_losses + settings.region_weight * region_losses


def train_descriptors(
    data_directory: Path, settings: DescriptorSettings, run: TrainingRun, bundle: Path
) -> TrainingCurve:
    """Train and calibrate a model on the views in `data_directory`, save it to `bundle` and return the training curve.

    `settings` configures the model and the optimiser, and `run` supplies the seed and the checkpoint file.
    """
    trainer = DescriptorTrainer(data_directory, settings, run.seed)
    views = load_validation_views(data_directory, _VALIDATION_VIEW_COUNT)

    def compute_validation_metrics() -> dict[str, float]:
        return {"validation": compute_region_accuracy(trainer.compute_view_descriptors, views)}

    network = trainer.model.network
    curve = train_on_batches(
        network,
        trainer.sampler.sample_batch,
        trainer.compute_loss,
        compute_validation_metrics,
        settings.train,
        run,
        network.learning_rate_scales,
        get_batch_worker_count(),
    )
    scene_count = len(find_scenes(data_directory / "views" / "train"))
    provenance = {"training_scenes": scene_count, "settings": settings.model_dump()}
    trainer.model.card = trainer.model.card.model_copy(update={"provenance": provenance})
    trainer.model.save(bundle)
    calibrate_bundle(bundle, data_directory, settings)
    return curve


def calibrate_bundle(bundle: Path, data_directory: Path, settings: DescriptorSettings) -> None:
    """Calibrate the model in `bundle` on the validation views in `data_directory`, to the precisions in `settings`."""
    # Saving rounds the weights, so calibration uses the stored ones.
    model = DescriptorModel.load(bundle)
    scores = score_scenes(model, data_directory, "validation")
    calibrations = {
        "calibration": fit_calibrations(scores, settings.precision, settings.balance),
        "class_calibration": fit_class_calibration(scores, list(model.network.template_rows)),
    }
    # Inference may have cast the weights to bfloat16.
    network = DescriptorModel.load(bundle, trainable=True).network
    DescriptorModel(network, model.card.model_copy(update=calibrations)).save(bundle)


def load_validation_views(data_directory: Path, max_count: int) -> list[tuple[str, View]]:
    """Return up to `max_count` (class name, view) pairs from the validation split of `data_directory`.

    The views are taken from as many different scenes as possible.
    """
    scenes = find_scenes(data_directory / "views" / "validation")
    keys = sorted((camera_index, path) for path, scene in scenes.items() for camera_index in range(scene.cameras))
    return [(scenes[path].garment_class, read_view(path, camera_index)) for camera_index, path in keys[:max_count]]


def compute_region_accuracy(
    compute_view_descriptors: Callable[[View], DescriptorMap], views: Sequence[tuple[str, View]]
) -> float:
    """Return the mean region accuracy on garment cells over `views`, which are (class name, view) pairs.

    `compute_view_descriptors` predicts the descriptor map of a view. A misclassified garment scores 0.
    """
    accuracies = []
    for class_name, view in views:
        descriptor_map = compute_view_descriptors(view)
        x, y = np.round(descriptor_map.grid_px).astype(int).transpose(2, 0, 1)
        garment_mask = view.mask[y, x]
        if garment_mask.any():
            is_correct = descriptor_map.match_cells(garment_mask).region == view.region[y, x][garment_mask]
            garment_class = descriptor_map.template_grid.garment_class
            has_correct_class = garment_class.is_interchangeable_with(get_template_grid(class_name).garment_class)
            accuracies.append(is_correct.mean() if has_correct_class else 0.0)
    return float(np.mean(accuracies))
