"""Choose two new grasps on a shirt that was laid flat after its grasp pair was rejected."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations, pairwise

import numpy as np
import shapely

from foldline.cell.station_config import Station, get_outward_sign
from foldline.core.geometry.transforms import normalise_vectors
from foldline.core.gripper import SIDES, Side
from foldline.perception.grasp_candidates import GraspTarget
from foldline.perception.table_view import Corner, TableView
from foldline.policies.in_air.grasp_pairs import WIDE_PAIR, GraspPair
from foldline.skills.pick_and_place import are_picks_reachable, compute_inset_m, inset_point_m


@dataclass(frozen=True)
class TableRegraspTuning:
    """These settings define the thresholds and offsets for grasping an edge of a shirt on the table."""

    # The probability above which a corner of each region is considered.
    min_probabilities: dict[str, float] = field(default_factory=lambda: {"shoulder": 0.3, "bottom": 0.68})
    # The amount by which an edge on the table may exceed its pair's span.
    span_margin_m: float = 0.06
    # The outward shift of a target, because keypoint peaks lie slightly inside the fabric.
    outward_offset_m: float = 0.018
    # The shift of a target towards its partner. A shoulder grasp nearer the neck takes none of the sleeve.
    partner_offsets_m: dict[str, float] = field(default_factory=lambda: {"shoulder": 0.014, "bottom": -0.01})
    # Rewards distance from the camera: the end that hung free lies furthest away, and has no fold in it.
    distance_score_per_m: float = 1.5
    # The radius in which a corner's height is measured. A rolled hem looks flat, but its corner is raised.
    corner_radius_m: float = 0.045
    # The quantile of height in that radius that represents the corner.
    corner_height_quantile: float = 0.75
    # The quantile of height over the whole shirt that represents flat fabric.
    flat_height_quantile: float = 0.2
    # A corner that is raised by less than this lies flat.
    max_flat_elevation_m: float = 0.005
    # The probability above which a flat corner is reliable.
    reliable_probability: float = 0.85
    # The quantile along the shirt's length that defines its top, which excludes outliers.
    top_quantile: float = 0.99
    # A wide grasp is within this distance of the top.
    top_band_m: float = 0.25
    # The width that a wide grasp gives up for each metre that it is nearer to the top.
    width_per_height: float = 0.3
    # The number of outermost points whose median is a wide grasp's target.
    outermost_point_count: int = 25
    # The tolerance to which the outline is simplified into straight edges.
    outline_tolerance_m: float = 0.035
    # The range of lengths of a straight edge that may be the hem.
    far_edge_span_m: tuple[float, float] = (0.22, 0.7)


_TUNING = TableRegraspTuning()


@dataclass(frozen=True)
class TableRegrasp:
    """This class holds a grasp pair on the table, with a target for each arm."""

    view: TableView
    pair: GraspPair
    targets: dict[Side, GraspTarget]
    # Whether both corners are confidently detected and lie flat.
    is_reliable: bool = False


def choose_fold_regrasp(
    station: Station,
    view: TableView,
    pairs: Sequence[GraspPair],
    allow_wide_grasp: bool,
    previous_pair: GraspPair | None,
) -> TableRegrasp | None:
    """Return two grasps for folding the shirt in `view`, or None if the arms of `station` can reach no candidate.

    Edges are chosen from `pairs`. A flat hem folds most reliably, so it is preferred. Next is a wide grasp that may
    expose the hem, if `allow_wide_grasp` is set. `previous_pair` is the pair by which the shirt was laid flat, or None
    if that was not a table regrasp. It prevents the repetition of a fallback.
    """
    hem_pairs = [pair for pair in pairs if pair.first == "bottom"]
    hem = _find_edge_regrasp(station, view, hem_pairs)
    if hem and hem.is_reliable:
        return hem
    wide = _find_wide_regrasp(station, view) if allow_wide_grasp and (hem or previous_pair != WIDE_PAIR) else None
    far_edge = (
        _find_far_edge_regrasp(station, view, hem_pairs[0])
        if hem_pairs and previous_pair in (None, WIDE_PAIR)
        else None
    )
    # Shoulders come last, because they seldom fold well after a grasp on the table.
    return wide or hem or far_edge or _find_edge_regrasp(station, view, pairs)


def choose_hang_regrasp(
    station: Station,
    view: TableView,
    pairs: Sequence[GraspPair],
    allow_wide_grasp: bool,
    previous_pair: GraspPair | None,
) -> TableRegrasp | None:
    """Return two grasps for hanging the shirt in `view`, or None if the arms of `station` can reach no candidate.

    An edge in `pairs` is preferred. The fallback is a wide grasp, if `allow_wide_grasp` is set and `previous_pair`, the
    pair of the preceding table regrasp, was not a wide grasp.
    """
    edge = _find_edge_regrasp(station, view, pairs)
    if edge is None and allow_wide_grasp and previous_pair != WIDE_PAIR:
        return _find_wide_regrasp(station, view)
    return edge


def _find_edge_regrasp(station: Station, view: TableView, pairs: Sequence[GraspPair]) -> TableRegrasp | None:
    """Return the highest-scoring regrasp of a top or bottom torso edge in `pairs`, or None if there is none.

    Both corners of the edge must be detected in `view` and reachable by the arms of `station`.
    """
    pairs_by_region = {pair.first: pair for pair in pairs if pair.far_keypoint and pair.first == pair.second}
    corners = [
        corner
        for corner in view.corners
        if corner.region in pairs_by_region and corner.probability > _TUNING.min_probabilities[corner.region]
    ]
    scored_regrasps = []
    for left, right in combinations(sorted(corners, key=lambda corner: corner.position_m[0]), 2):
        pair = pairs_by_region[left.region]
        span_m = np.linalg.norm(right.position_m - left.position_m)
        if left.region != right.region or not pair.span_m[0] < span_m < pair.span_m[1] + _TUNING.span_margin_m:
            continue
        targets = _make_corner_targets(view, left, right)
        if not _are_targets_reachable(station, targets):
            continue
        elevation_m = max(_measure_elevation_m(view, target.point_m) for target in targets.values())
        is_confident = min(left.probability, right.probability) > _TUNING.reliable_probability
        is_reliable = elevation_m < _TUNING.max_flat_elevation_m and is_confident
        distance_score = _TUNING.distance_score_per_m * (left.position_m[1] + right.position_m[1]) / 2
        score = left.probability * right.probability + distance_score
        scored_regrasps.append((score, TableRegrasp(view, pair, targets, is_reliable)))
    return max(scored_regrasps, key=lambda scored: scored[0])[1] if scored_regrasps else None


def _make_corner_targets(view: TableView, left: Corner, right: Corner) -> dict[Side, GraspTarget]:
    edge_direction = normalise_vectors(right.position_m - left.position_m)
    edge_normal = edge_direction[::-1] * (1, -1)
    edge_normal *= np.sign(edge_normal @ (left.position_m - view.fabric_m.mean(0)))
    targets = {}
    for side, corner in zip(SIDES, (left, right), strict=True):
        lateral_offset_m = get_outward_sign(side) * _TUNING.partner_offsets_m[corner.region] * edge_direction
        position_m = corner.position_m + _TUNING.outward_offset_m * edge_normal - lateral_offset_m
        point_m = view.locate_surface_point_m(inset_point_m(view.fabric_m, position_m))
        targets[side] = GraspTarget(
            point_m, f"{corner.region} with probability {corner.probability:.2f}", corner.region
        )
    return targets


def _find_wide_regrasp(station: Station, view: TableView) -> TableRegrasp | None:
    """Return a regrasp of the outermost fabric at the shirt's top in `view`, or None if `station` cannot reach it.

    The grasps are far apart because the sides of a shirt roll inwards if the span is less than the torso's width.
    """
    canonical_rows = view.photo.descriptor_map.match_cells(view.photo.garment_mask).canonical[:, 1]
    up = -normalise_vectors(np.linalg.lstsq(view.fabric_m - view.fabric_m.mean(0), canonical_rows, rcond=None)[0])
    right = np.sign(up[1]) * np.array([up[1], -up[0]])
    heights_m = view.observation.points_m[:, :2] @ up
    points_m = view.observation.points_m[heights_m > np.quantile(heights_m, _TUNING.top_quantile) - _TUNING.top_band_m]
    targets = {}
    for side in SIDES:
        indices = np.argsort(points_m[:, :2] @ (get_outward_sign(side) * right + _TUNING.width_per_height * up))
        point_m = np.median(points_m[indices[-_TUNING.outermost_point_count :]], axis=0)
        point_m[:2] += compute_inset_m(points_m[:, :2], point_m[:2])
        targets[side] = GraspTarget(point_m, f"the top's {side} end")
    return TableRegrasp(view, WIDE_PAIR, targets) if _are_targets_reachable(station, targets) else None


def _find_far_edge_regrasp(station: Station, view: TableView, hem_pair: GraspPair) -> TableRegrasp | None:
    """Return a regrasp, labelled `hem_pair`, of the outline edge in `view` that is furthest from the camera.

    That edge hung lowest, so it is a free edge, usually the hem. Edges of implausible length or outside the reach of
    `station` are skipped, and the result is None if no edge remains.
    """
    outline = shapely.MultiPoint(view.fabric_m).convex_hull.simplify(_TUNING.outline_tolerance_m)
    min_span_m, max_span_m = _TUNING.far_edge_span_m
    for ends_m in sorted(pairwise(shapely.get_coordinates(outline)), key=lambda ends_m: -(ends_m[0] + ends_m[1])[1]):
        if not min_span_m < np.linalg.norm(ends_m[0] - ends_m[1]) < max_span_m:
            continue
        targets = {}
        for side, end_m in zip(SIDES, sorted(ends_m, key=lambda end_m: end_m[0]), strict=True):
            point_m = view.locate_surface_point_m(inset_point_m(view.fabric_m, end_m))
            targets[side] = GraspTarget(point_m, f"the far {side} corner", "bottom")
        if _are_targets_reachable(station, targets):
            return TableRegrasp(view, hem_pair, targets)
    return None


def _are_targets_reachable(station: Station, targets: dict[Side, GraspTarget]) -> bool:
    return are_picks_reachable(station, {side: target.point_m[:2] for side, target in targets.items()})


def _measure_elevation_m(view: TableView, corner_m: np.ndarray) -> float:
    """Return the height of the fabric around `corner_m` above the flat parts of the shirt in `view`."""
    points_m = view.observation.points_m
    is_near = np.linalg.norm(points_m[:, :2] - corner_m[:2], axis=1) < _TUNING.corner_radius_m
    if not is_near.any():
        return 0.0
    corner_height_m = np.quantile(points_m[is_near, 2], _TUNING.corner_height_quantile)
    return float(corner_height_m - np.quantile(points_m[:, 2], _TUNING.flat_height_quantile))
