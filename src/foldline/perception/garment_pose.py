"""Estimate the class and heading of a garment that lies flat in an image."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from foldline.core.errors import InputError
from foldline.core.geometry.camera import Homography
from foldline.core.geometry.transforms import make_rotation
from foldline.descriptors.categories import check_garment
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.predictor import DescriptorModel
from foldline.descriptors.template_fit import TemplateFit
from foldline.language.crop import PLANE_FROM_PHOTO, GarmentCrop, compute_cell_centres
from foldline.language.folds import GARMENT_TYPES, GarmentType
from foldline.language.predictor import FoldPredictor
from foldline.perception.table_view import compute_overhead_descriptors, table_from_overhead, warp_to_overhead


@dataclass(frozen=True)
class GarmentPoseTuning:
    """These settings define a garment's detection threshold, and the search for the symmetry axis of trousers."""

    # A mask with fewer cells is not a garment.
    min_mask_cell_count: int = 60
    # The number of axes that are tried, which gives steps of 2 degrees.
    axis_count: int = 90
    # The stride at which points are mirrored to score an axis.
    symmetry_stride: int = 3
    # The fraction of the points, nearest to the axis, that shows at which end the gap between the legs is.
    axis_point_fraction: float = 0.1


_TUNING = GarmentPoseTuning()


@dataclass(frozen=True)
class GarmentPose:
    """This class holds a flat garment's class, and the square crop in which it is upright."""

    crop: GarmentCrop
    garment_type: GarmentType
    # The upright garment's width divided by its height.
    aspect_ratio: float


def estimate_garment_pose(
    image: np.ndarray,
    table_from_pixels: Homography | None,
    descriptors: DescriptorModel,
    policy: FoldPredictor,
    expected: tuple[GarmentType, float] | None = None,
) -> GarmentPose:
    """Return the class, upright crop and aspect ratio of the flat garment in `image`.

    The crop is on the table's plane, to which `table_from_pixels` maps the image, or on the image plane if that is
    None. The model `descriptors` locates the garment, and the model `policy` segments and classifies it.

    `expected` is the class and the heading in radians of a garment that has been moved. A towel's top is the edge
    nearest to that heading, which defaults to upwards. Without `expected`, an object that is not a supported garment
    raises UnsupportedObjectError.
    """
    if table_from_pixels is None:
        photo = DescribedPhoto(descriptors, image, class_name="shirt", reject_unsupported=False)
        plane_from_photo = PLANE_FROM_PHOTO
    else:
        photo = compute_overhead_descriptors(warp_to_overhead(image, table_from_pixels), descriptors, "shirt")
        plane_from_photo = table_from_overhead
    plane_from_pixels = table_from_pixels or PLANE_FROM_PHOTO

    def segment_crop(points: np.ndarray, heading_rad: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the garment's points on the plane and its class scores, in a crop around `points` at `heading_rad`."""
        crop = GarmentCrop.from_points(points, heading_rad)
        mask, scores = policy.predict_mask_and_type(crop.crop_image(image, plane_from_pixels, policy.image_px))
        if mask.sum() < _TUNING.min_mask_cell_count:
            raise InputError("No garment was found. Show all of it, on a plain surface.")
        return crop.plane_from_crop(compute_cell_centres(mask)), scores

    # The descriptors give the initial crop, and the position of a shirt's neck.
    layout = TemplateFit.from_photo(photo)
    category = check_garment(photo.image, photo.descriptor_map.crop) if expected is None else None
    points, class_scores = segment_crop(plane_from_photo(layout.pixels), 0)
    hem, neck = plane_from_photo(np.array([(0.5, 1, 1), (0.5, 0, 1)]) @ layout.affine)
    shirt_heading_rad = float(np.arctan2(hem[0] - neck[0], neck[1] - hem[1]))
    headings_rad = {
        "shirt": shirt_heading_rad,
        "sleeveless": shirt_heading_rad,
        "trousers": estimate_trousers_heading_rad(points),
        "towel": estimate_towel_heading_rad(points, expected[1] if expected else 0),
    }
    segmentations = {heading_rad: segment_crop(points, heading_rad) for heading_rad in set(headings_rad.values())}
    class_scores = class_scores + sum(scores for _, scores in segmentations.values())
    garment_type = expected[0] if expected else GARMENT_TYPES[int(class_scores.argmax())]
    if category == "trousers":
        # The policy was trained only on renders, and can classify real shorts as a shirt.
        garment_type = "trousers"
    heading_rad = headings_rad[garment_type]
    points, _ = segmentations[heading_rad]
    width, height = np.ptp(points @ make_rotation("z", heading_rad)[:2, :2], axis=0)
    return GarmentPose(GarmentCrop.from_points(points, heading_rad), garment_type, float(width / height))


def estimate_towel_heading_rad(points: np.ndarray, reference_rad: float) -> float:
    """Return the edge direction of the bounding rectangle of `points` (N x 2) that is nearest to `reference_rad`."""
    edge_rad = np.radians(cv2.minAreaRect(points.astype(np.float32))[2])
    return float(reference_rad + (edge_rad - reference_rad + np.pi / 4) % (np.pi / 2) - np.pi / 4)


def estimate_trousers_heading_rad(points: np.ndarray) -> float:
    """Return the heading along the symmetry axis of the trousers' `points` (N x 2), from the legs to the waist."""
    points = points - points.mean(0)
    tree = KDTree(points)
    angles_rad = np.linspace(0, np.pi, _TUNING.axis_count, endpoint=False)
    rotations = [make_rotation("z", angle_rad)[:2, :2] for angle_rad in angles_rad]

    def compute_asymmetry(rotation: np.ndarray) -> float:
        mirrored_points = (points[:: _TUNING.symmetry_stride] @ rotation * (-1, 1)) @ rotation.T
        return tree.query(mirrored_points)[0].mean()

    best_index = int(np.argmin([compute_asymmetry(rotation) for rotation in rotations]))
    x, y = (points @ rotations[best_index]).T
    is_on_axis = np.abs(x) <= np.quantile(np.abs(x), _TUNING.axis_point_fraction)
    is_upside_down = np.mean(y[is_on_axis]) < y.min() + y.max()
    return float(angles_rad[best_index] + np.pi if is_upside_down else angles_rad[best_index])
