"""Convert clicked pixels on a photo to the targets and steps of a plan."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import least_squares

from foldline.core.errors import InputError
from foldline.core.geometry.transforms import normalise_vectors
from foldline.descriptors.photo import DescribedPhoto
from foldline.descriptors.template_fit import TemplateFit
from foldline.garments.garment import GARMENT_CLASSES
from foldline.planning.plan import Plan, PlanPoint, PlanStep

# A target that is at least this far from every template cell has a probability of 0.
_MAX_TEMPLATE_DISTANCE_M = 0.06
# A move within this angle of the garment's width axis is a move across the garment.
_ACROSS_TOLERANCE_RAD = 0.07
# The largest distance from a click to its target's pixel, as a fraction of the garment's size.
_MAX_CLICK_OFFSET = 0.04
# Of several canonical points at one pixel, this prefers the one nearest to the descriptors' estimate.
_ESTIMATE_WEIGHT = 0.2


def is_on_garment(photo: DescribedPhoto, pixel: Sequence[float]) -> bool:
    """Return whether `pixel` is inside the image of `photo`, and on the garment or within its outline tolerance."""
    if photo.get_bounds_error(pixel) is not None:
        return False
    _, is_garment_cell = photo.find_cells([pixel])
    return bool(is_garment_cell[0])


def resolve_click(photo: DescribedPhoto, template_fit: TemplateFit, pixel: Sequence[float]) -> PlanPoint:
    """Return the plan point that `template_fit` maps to the clicked `pixel` of `photo`.

    Raise InputError if `pixel` is off the garment, or if no template point maps close enough to it.
    """
    if not is_on_garment(photo, pixel):
        raise InputError("That point is not on the garment. Put picks and places on the fabric.")
    garment_size_px = np.ptp(template_fit.pixels, axis=0).max()

    def compute_normalised_pixel_offsets(canonical: np.ndarray) -> np.ndarray:
        return (template_fit.to_pixels(canonical) - pixel) / garment_size_px

    # `to_canonical` and `to_pixels` smooth differently, so they are inverses only where the template fits exactly.
    estimate = template_fit.to_canonical(pixel)
    candidates = np.vstack([estimate, photo.descriptor_map.template_grid.cells])
    costs = np.linalg.norm(compute_normalised_pixel_offsets(candidates), axis=1)
    costs += _ESTIMATE_WEIGHT * np.linalg.norm(candidates - estimate, axis=1)
    solution = least_squares(
        lambda canonical: compute_normalised_pixel_offsets(canonical)[0], candidates[costs.argmin()], bounds=(0, 1)
    )
    if np.linalg.norm(solution.fun) > _MAX_CLICK_OFFSET:
        raise InputError("The template does not fit the garment at that point. Click further in, or lay it flatter.")
    return make_target(photo, template_fit, solution.x)


def make_target(photo: DescribedPhoto, template_fit: TemplateFit, canonical: np.ndarray) -> PlanPoint:
    """Return the plan point at the template coordinates `canonical`, with its region and that region's probability.

    The probability is that of the descriptors of `photo` at the garment pixel nearest to where `template_fit` maps the
    point. A point outside the template is assigned the nearest region.
    """
    garment_class = template_fit.garment_class
    template_grid = photo.descriptor_map.template_grid
    cell_distances_m = np.linalg.norm((template_grid.cells - canonical) * garment_class.size_m, axis=1)
    if garment_class.contains_points(canonical[None])[0]:
        region = garment_class.template.find_region_indices(garment_class.to_template_m(canonical[None]))[0]
    else:
        region = template_grid.cell_regions[cell_distances_m.argmin()]
    probability = 0.0
    if cell_distances_m.min() < _MAX_TEMPLATE_DISTANCE_M:
        pixel = template_fit.to_pixels(canonical)[0]
        nearest_px = template_fit.pixels[np.linalg.norm(template_fit.pixels - pixel, axis=1).argmin()]
        features = photo.match_pixels([nearest_px]).features
        probability = float(photo.descriptor_map.calibration.match.predict_probabilities(features)[0, region])
    return PlanPoint(
        region=garment_class.regions[region],
        canonical=tuple(canonical.round(4).tolist()),
        probability=round(probability, 4),
    )


def make_plan_from_clicks(photo: DescribedPhoto, steps_px: Sequence[np.ndarray], smooth: bool = False) -> Plan:
    """Return the plan that the clicks `steps_px` define on `photo` of a flat garment.

    Each step has the shape 2 x grippers x 2: picks, then places. If `smooth`, the plan flattens the garment first.
    """
    template_fit = TemplateFit.from_photo(photo)
    steps = [_make_step(photo, template_fit, step_px) for step_px in steps_px]
    return Plan(garment=get_garment_class_name(template_fit), smooth=smooth, steps=steps)


def _make_step(photo: DescribedPhoto, template_fit: TemplateFit, step_px: np.ndarray) -> PlanStep:
    picks_px, places_px = step_px
    picks = [make_target(photo, template_fit, template_fit.to_canonical(pixel)[0]) for pixel in picks_px]
    places = [make_target(photo, template_fit, template_fit.to_canonical(pixel)[0]) for pixel in places_px]
    is_horizontal = (
        np.abs(normalise_vectors(places_px - picks_px) @ template_fit.down_direction) < _ACROSS_TOLERANCE_RAD
    ).all()
    is_lengthwise = PlanStep(picks=picks, places=places).is_lengthwise
    # A sheet's canonical coordinates already preserve angles.
    is_across = bool(is_horizontal and not is_lengthwise and not template_fit.garment_class.is_single_layer)
    return PlanStep(picks=picks, places=places, across=is_across)


def get_garment_class_name(template_fit: TemplateFit) -> str:
    """Return the registered name of the garment class of `template_fit`."""
    return next(name for name, garment_class in GARMENT_CLASSES.items() if garment_class is template_fit.garment_class)
