"""Implement the dense descriptors of one crop, and the template matches and keypoints that are derived from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import EllipsisType

import cv2
import numpy as np
import torch
from scipy.special import expit, logit

from foldline.core.geometry.crops import Crop
from foldline.descriptors.calibration import ConfidenceCalibration, LogisticCalibrator
from foldline.descriptors.classification import GarmentClassification
from foldline.descriptors.network import compute_match_logits
from foldline.descriptors.template_grid import OUTLINE_OFFSET_M, TemplateGrid

# The rows and columns of cells in a descriptor map.
CellIndices = tuple[np.ndarray, np.ndarray]
# This floor on logits keeps probabilities out of the denormal range, where processors are slow.
MIN_LOGIT = -30
# The radius of non-maximum suppression, as a fraction of the crop's longer side.
_SUPPRESSION_RADIUS_FRACTION = 0.12
_MIN_PROBABILITY = 1e-5
# All of a hood matches the collar, and so can an object on the neck. Only the detail head sees the neckline itself.
_MIN_COLLAR_LOGIT = -0.5
_WEISZFELD_ITERATION_COUNT = 200


@dataclass(frozen=True)
class TemplateMatches:
    """This class holds the template match of each query pixel.

    `region` is the index of the most probable region, `canonical` the most probable position in that region, and
    `probability` the region's calibrated probability.
    """

    region: np.ndarray
    canonical: np.ndarray
    probability: np.ndarray
    # The distance on the flat pattern to its outline.
    outline_distance_m: np.ndarray
    # The input of the `match` calibrator.
    features: np.ndarray


@dataclass(frozen=True)
class KeypointCandidate:
    """This class holds a candidate `pixel` for a keypoint of `region`, with its calibrated `probability`."""

    region: str
    pixel: np.ndarray
    probability: float
    # The input of the `locate` calibrator.
    features: np.ndarray


@dataclass(frozen=True)
class DescriptorMap:
    """This class holds the network's outputs as square grids of cells over one crop."""

    crop: Crop
    # The probability that each cell shows a garment.
    mask_probabilities: np.ndarray
    descriptors: np.ndarray
    template_grid: TemplateGrid
    # The descriptor of each template cell.
    template_descriptors: np.ndarray
    calibration: ConfidenceCalibration
    # The two outputs of the detail head for each cell. Zeros leave the descriptors' own estimates unchanged.
    details: np.ndarray = field(default_factory=lambda: np.zeros(2, np.float32))
    classification: GarmentClassification = field(default_factory=GarmentClassification)
    is_in_air: bool = False

    @property
    def locate_calibrator(self) -> LogisticCalibrator:
        """Return the calibrator of keypoint candidates for a garment in the air or on a table, whichever this is."""
        return self.calibration.locate_in_air if self.is_in_air else self.calibration.locate

    @cached_property
    def grid_px(self) -> np.ndarray:
        """Return the image pixel (x, y) of each cell."""
        return self.crop.make_grid(len(self.mask_probabilities))

    def get_cell_indices(self, pixels: np.ndarray) -> CellIndices:
        """Return the rows and columns of the cells that contain `pixels`, clipped to the grid."""
        grid_size = len(self.mask_probabilities)
        columns, rows = np.clip(self.crop.normalise_pixels(pixels) * grid_size, 0, grid_size - 1).astype(int).T
        return rows, columns

    def match_cells(self, selection: np.ndarray | CellIndices) -> TemplateMatches:
        """Return the template matches of the cells in `selection`, a boolean mask or row and column indices."""
        distributions = self.compute_match_distributions(selection)
        log_probabilities = np.log(
            _sum_probabilities(distributions, self.template_grid.region_membership) + _MIN_PROBABILITY
        )
        query_count, region_count = log_probabilities.shape
        one_hot_regions = np.broadcast_to(
            np.eye(region_count, dtype=log_probabilities.dtype), (query_count, region_count, region_count)
        )
        features = np.concatenate([log_probabilities[..., None], one_hot_regions], axis=-1)
        region_probabilities = self.calibration.match.predict_probabilities(features)
        regions = region_probabilities.argmax(1)
        best_cells = np.where(regions[:, None] == self.template_grid.cell_regions, distributions.numpy(), -1).argmax(1)
        return TemplateMatches(
            region=regions,
            canonical=self.template_grid.cells[best_cells],
            probability=region_probabilities.max(1),
            outline_distance_m=self.compute_outline_distances_m(selection, distributions),
            features=features,
        )

    def compute_outline_distances_m(
        self, selection: np.ndarray | CellIndices, distributions: torch.Tensor
    ) -> np.ndarray:
        """Return the distance to the outline of the cells in `selection`, given their match `distributions`."""
        log_distances = _sum_probabilities(distributions, self.template_grid.log_outline_distances)
        return np.maximum(np.exp(log_distances + self._get_details(selection)[:, 1]) - OUTLINE_OFFSET_M, 0)

    def _get_details(self, selection: np.ndarray | CellIndices) -> np.ndarray:
        return np.broadcast_to(self.details, (*self.mask_probabilities.shape, 2))[selection]

    @cached_property
    def heatmaps(self) -> dict[str, np.ndarray]:
        """Return, for each keypoint region, each cell's uncalibrated probability of lying within the target radius."""
        distributions = self.compute_match_distributions(...)
        probabilities = np.minimum(_sum_probabilities(distributions, self.template_grid.keypoint_membership), 1)
        return dict(zip(self.template_grid.keypoints, probabilities.transpose(2, 0, 1), strict=True))

    def find_keypoint_candidates(self, garment_mask: np.ndarray) -> list[KeypointCandidate]:
        """Return the best candidates in `garment_mask`: for each region, at most as many as it has keypoints."""
        distributions = self.compute_match_distributions(garment_mask)
        pixels = self.grid_px[garment_mask]
        membership = _sum_probabilities(distributions, self.template_grid.keypoint_membership)
        proximity = _sum_probabilities(distributions, self.template_grid.keypoint_proximity)
        keypoint_logits = self._get_details(garment_mask)[:, 0]
        # A cell on the outline may be half background.
        interior_weights = np.sqrt(cv2.blur(garment_mask.astype(np.float32), (3, 3))[garment_mask])
        scores = (proximity + membership + _MIN_PROBABILITY) * (interior_weights * expit(keypoint_logits))[:, None]
        # Matches are sharp on a spread garment, whose candidates are more often correct at the same score.
        sharpness = float(distributions.amax(-1).log().sum()) / max(len(pixels), 1)
        radius_px = _SUPPRESSION_RADIUS_FRACTION * self.crop.size_px.max()
        one_hot_regions = np.eye(len(self.template_grid.keypoints))
        candidates = []
        for column, (region, names) in enumerate(self.template_grid.keypoints.items()):
            for rank, row in enumerate(_find_peaks(scores[:, column], pixels, radius_px, len(names))):
                raw_probabilities = [membership[row, column], proximity[row, column]]
                logits = logit(np.clip(raw_probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY))
                # The features of the negative class are zero.
                features = np.outer(
                    (0, 1), [*logits, rank > 0, *one_hot_regions[column], keypoint_logits[row], sharpness]
                )
                probability = float(self.locate_calibrator.predict_probabilities(features)[1])
                if region == "collar" and keypoint_logits[row] < _MIN_COLLAR_LOGIT:
                    probability = min(probability, float(expit(keypoint_logits[row])))
                candidates.append(KeypointCandidate(region, pixels[row], probability, features))
        return candidates

    def compute_match_distributions(self, selection: np.ndarray | CellIndices | EllipsisType) -> torch.Tensor:
        """Return, for each cell in `selection`, a probability distribution over the template's cells.

        `selection` is a boolean mask, row and column indices, or `...` for the whole grid.
        """
        logits = compute_match_logits(
            torch.from_numpy(self.descriptors[selection]), torch.from_numpy(self.template_descriptors)
        )
        return logits.sub_(logits.amax(-1, keepdim=True)).clamp_min_(MIN_LOGIT).softmax(-1)


def _find_peaks(scores: np.ndarray, pixels: np.ndarray, radius_px: float, max_count: int) -> Iterator[int]:
    """Yield the indices of up to `max_count` of the highest `scores` whose `pixels` are more than `radius_px` apart."""
    for _ in range(max_count):
        if not scores.any():
            return
        best = int(scores.argmax())
        yield best
        scores = scores * (np.linalg.norm(pixels - pixels[best], axis=1) > radius_px)


def _sum_probabilities(distributions: torch.Tensor, weights: np.ndarray) -> np.ndarray:
    # The product is computed in torch, because NumPy's threads would busy-wait and compete with torch's.
    return (distributions @ torch.from_numpy(weights)).numpy()


def compute_geometric_median(points: np.ndarray) -> np.ndarray:
    """Return the position that minimises the sum of distances to `points`, by Weiszfeld's algorithm."""
    median = points.mean(0)
    for _ in range(_WEISZFELD_ITERATION_COUNT):
        distances = np.linalg.norm(points - median, axis=1)
        median = np.average(points, axis=0, weights=1 / np.maximum(distances, 1e-9))
    return median
