"""Test the search for grasps on a hanging garment, and the check of a grasp pair."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from foldline.cell.station_config import get_other_side, get_outward_sign
from foldline.cell.tool_poses import get_hang_pose
from foldline.core.geometry.transforms import make_pose, make_rotation, transform_points
from foldline.core.gripper import SIDES
from foldline.garments.garment import GARMENT_CLASSES
from foldline.perception.grasp_candidates import GraspCandidates, select_side_candidates
from foldline.perception.reachable_cells import make_arm_view
from foldline.policies.in_air.grasp_pairs import make_demonstrated_goal, make_goal
from foldline.policies.in_air.grasp_search import HangingView
from foldline.policies.in_air.grasp_verification import GraspPairVerifier
from foldline.policies.in_air.survey_search import SurveyGraspSearch
from foldline.policies.settings import PolicySettings
from foldline.skills.manipulator import ROTATION_STEP_RAD

PAIRS = make_goal("fold").grasp_pairs[:2]


def make_candidates(points_m, **probabilities):
    closeness = {name: 0.7 * values for name, values in probabilities.items()}
    point_count = len(points_m)
    return GraspCandidates(
        points_m, probabilities, closeness, np.ones(point_count), points_m[:, :2], np.zeros(point_count)
    )


def make_sheet_view(station, keypoint_drops_m, affordance=1.0):
    """Return a flat sheet below the left gripper, with keypoints at the given drops on its right edge."""
    tool_m = get_hang_pose(station, "left")[:3, 3]
    x_m, drop_m = (axis.ravel() for axis in np.meshgrid(np.arange(-0.02, 0.06, 0.004), np.arange(0.001, 0.65, 0.004)))
    points_m = tool_m + np.column_stack([x_m, 0 * x_m, -drop_m])
    probabilities = {name: np.zeros(len(points_m)) for name in ("shoulder", "bottom", "sleeve")}
    for name, keypoint_drop_m in keypoint_drops_m:
        probabilities[name] += 0.98 * np.exp(-0.5 * ((drop_m - keypoint_drop_m) / 0.04) ** 2)
    visible = make_candidates(points_m, **probabilities)
    arm_view = make_arm_view(station, "right", SimpleNamespace(points_m=points_m), visible.outline_m)
    network = SimpleNamespace(
        predict_success=lambda _: np.full((1, 96, 48, 7), affordance), get_offset_index=lambda _: 3
    )
    return HangingView(
        arm_view, visible, select_side_candidates(network, arm_view, visible, arm_view.is_near_edge), tool_m
    )


def search_until_target(search, view):
    while (target := search.choose_target(view, PAIRS)) is None and not search.is_exhausted:
        search.plan_next_rotation()
    return target


def test_search_with_verified_shoulder_takes_its_partner_and_ignores_one_out_of_range(station):
    view = make_sheet_view(station, [("shoulder", 0), ("shoulder", 0.4), ("bottom", 0.55)])
    search = SurveyGraspSearch(PolicySettings(), "left", None)
    target = search.choose_target(view, PAIRS)
    assert (search.held_keypoint, target.keypoint) == ("shoulder", "shoulder")
    assert view.tool_m[2] - target.point_m[2] == pytest.approx(0.4, abs=0.02)
    distant_view = make_sheet_view(station, [("shoulder", 0), ("shoulder", 0.63)])
    assert SurveyGraspSearch(PolicySettings(), "left", None).choose_target(distant_view, PAIRS) is None


def test_search_does_not_lower_its_threshold_and_resets_by_the_lowest_point_outside_a_cuff(station):
    view = make_sheet_view(station, [("shoulder", 0.35), ("sleeve", 0.65)], affordance=0.4)
    search = SurveyGraspSearch(PolicySettings(confidence_threshold=0.6), "left", None)
    target = search_until_target(search, view)
    assert (target.keypoint, target.instead_of) == (None, "shoulder")
    assert search.view_count > 4
    assert 0.53 < view.tool_m[2] - target.point_m[2] < 0.6


def test_search_stays_above_the_tip_and_does_not_repeat_a_missed_grasp(station):
    view = make_sheet_view(station, [("shoulder", 0.65)])
    search = SurveyGraspSearch(PolicySettings(confidence_threshold=0.01), "left", None)
    target = search.choose_target(view, PAIRS)
    assert view.tool_m[2] - target.point_m[2] == pytest.approx(0.625, abs=0.006)
    search.record_miss(target)
    assert search.choose_target(view, PAIRS).point_m[2] > target.point_m[2] + 0.02


def test_second_look_cancels_a_target_that_has_gone(station):
    search = SurveyGraspSearch(PolicySettings(), "left", None)
    target = search.choose_target(make_sheet_view(station, [("shoulder", 0.35)]), PAIRS)
    assert search.confirm_target(make_sheet_view(station, [("shoulder", 0.6)]), target) is None
    moved_target = search.confirm_target(make_sheet_view(station, [("shoulder", 0.39)]), target)
    assert target.point_m[2] - moved_target.point_m[2] == pytest.approx(0.04, abs=0.015)


@pytest.mark.parametrize("holding_side", SIDES)
@pytest.mark.parametrize("bearing_rad", [-2.8, -2.0, -1.2])
def test_one_rotation_brings_a_detected_shoulder_to_the_grasping_arm(station, holding_side, bearing_rad):
    world_from_tool = get_hang_pose(station, holding_side)
    tool_m = world_from_tool[:3, 3]
    grasping_side = get_other_side(holding_side)
    offset_m = (0.1 * get_outward_sign(grasping_side) * np.cos(bearing_rad), 0.1 * np.sin(bearing_rad), -0.35)
    points_m = np.array([tool_m + offset_m])
    visible = make_candidates(points_m, shoulder=np.ones(1), bottom=np.zeros(1))
    arm_view = make_arm_view(station, grasping_side, SimpleNamespace(points_m=points_m), visible.outline_m)
    reachable = replace(visible, side_grasps=np.zeros((1, 3), int)).select_subset(np.zeros(1, bool))
    search = SurveyGraspSearch(PolicySettings(), holding_side, "shoulder")
    assert search.choose_target(HangingView(arm_view, visible, reachable, tool_m), PAIRS) is None
    rotation = make_pose(rotation=make_rotation("z", search.plan_next_rotation() * ROTATION_STEP_RAD))
    x_m, y_m, _ = transform_points(world_from_tool @ rotation @ np.linalg.inv(world_from_tool), points_m[0]) - tool_m
    assert x_m * get_outward_sign(grasping_side) > 0.085
    assert y_m > -0.01


def verify_taut_torso(left_drop_m=0.6, right_drop_m=0.6, hem_x_m=(-0.2, 0.2), requires_corners=True):
    """Verify shoulders that are held 0.4 m apart, above hem corners at the given drops and x coordinates."""
    x_m, drop_m = (axis.ravel() for axis in np.meshgrid(np.arange(-0.4, 0.4, 0.005), np.arange(0, 0.8, 0.005)))

    def make_peaks(centres_m):
        return sum(np.exp(-0.5 * (np.hypot(x_m - x, drop_m - drop) / 0.04) ** 2) for x, drop in centres_m)

    shoulders = make_peaks([(-0.2, 0), (0.2, 0)])
    hem_corners = make_peaks(zip(hem_x_m, (left_drop_m, right_drop_m), strict=True))
    candidates = make_candidates(np.column_stack([x_m, 0 * x_m, 1 - drop_m]), shoulder=shoulders, bottom=hem_corners)
    tools_m = {side: np.array([0.2 * get_outward_sign(side), 0, 1]) for side in SIDES}
    return GraspPairVerifier(PAIRS, 0.2, 0.05, requires_corners).verify_pair(candidates, tools_m, PAIRS[0])


@pytest.mark.parametrize("length_m", [0.35, 0.7])
def test_check_accepts_level_corners_on_a_torso_of_any_length(length_m):
    result = verify_taut_torso(length_m, length_m)
    assert (result.pair.name, result.rejection_reason) == ("shoulder_to_shoulder", None)
    assert result.torso_length_m == pytest.approx(length_m + 0.04, abs=0.01)


@pytest.mark.parametrize(("drops_m", "better_arm"), [((0.6, 0.5), "left"), ((0.5, 0.6), "right")])
def test_check_keeps_the_grasp_below_which_the_whole_torso_hangs(drops_m, better_arm):
    result = verify_taut_torso(*drops_m)
    assert (result.error_m, result.better_arm) == (pytest.approx(0.1, abs=0.005), better_arm)
    assert result.rejection_reason is not None


@pytest.mark.parametrize(
    ("hem_x_m", "suits_hanging"),
    [((-0.3, 0.3), True), ((-0.1, 0.1), False), ((-0.2, 0.35), True), ((-0.12, 0.28), False), ((-0.2, -0.1), False)],
)
def test_check_rejects_a_narrow_wide_shifted_or_hidden_hem_for_a_fold(hem_x_m, suits_hanging):
    assert verify_taut_torso(hem_x_m=hem_x_m).rejection_reason is not None
    assert (verify_taut_torso(hem_x_m=hem_x_m, requires_corners=False).rejection_reason is None) == suits_hanging


def test_taught_picks_become_a_grasp_pair_with_their_span():
    keypoints = GARMENT_CLASSES["shirt"].keypoints
    (hem_pair,) = make_demonstrated_goal(keypoints["bottom_left"], keypoints["bottom_right"]).grasp_pairs
    assert hem_pair.get_paired_keypoint("taught") == "taught"
    assert hem_pair.span_m[0] < 0.48 < hem_pair.span_m[1]
    assert not hem_pair.is_same_side
    (seam_pair,) = make_demonstrated_goal(keypoints["bottom_left"], keypoints["shoulder_left"]).grasp_pairs
    assert seam_pair.get_paired_keypoint("other") == "taught"
    assert seam_pair.span_m[0] < 0.62 < seam_pair.span_m[1]
    assert seam_pair.is_same_side
