import numpy as np
import pytest

from foldline.cell.safety import compute_safe_mask
from foldline.cell.tool_poses import get_hang_pose, solve_standard_ik
from foldline.core.geometry.primitives import compute_segment_distances
from foldline.core.gripper import SIDES, GripperGeometry
from foldline.core.seeds import make_rng
from tests.kinematics.link_surfaces import (
    GRIPPERS_MM,
    SPACING_MM,
    compute_link_surfaces,
    get_world_points_m,
    measure_distance_m,
)

MODELS = ("ur5", "ur5e")
# Surfaces that touch have sample points closer together than this.
CONTACT_M = 1.5 * SPACING_MM / 1000


def set_model(station, model):
    return station.model_copy(
        update={side: getattr(station, side).model_copy(update={"model": model}) for side in SIDES}
    )


def remove_surroundings(station, base_distance_m=1.4):
    limits = station.limits.model_copy(update={"workspace_m": ((-9, -9, -9), (9, 9, 9))})
    left = station.left.model_copy(update={"base_m": (0.7 - base_distance_m, 0, 0.6)})
    return station.model_copy(update={"limits": limits, "peg": None, "left": left})


def sample_poses(station, rng, pose_count):
    """Return 2 x `pose_count` x 6 joint angles in radians, drawn from `rng` around the hang poses of `station`.

    The two arms are close to each other in those poses.
    """
    centre_rad = np.array([solve_standard_ik(station, side, get_hang_pose(station, side)) for side in SIDES])
    return centre_rad[:, None] + rng.normal(0, (0.2, 0.3, 0.6, 1.5, 1.2, 2), (2, pose_count, 6))


def find_boundary_poses(station, poses_rad, pose_count):
    """Return `pose_count` pairs of joint angles that the safety checks of `station` only just accept.

    Each pair is found by bisection between an accepted and a rejected pair in `poses_rad`.
    """
    is_safe = compute_safe_mask(station, dict(zip(SIDES, poses_rad, strict=True)))
    safe_rad = poses_rad[:, is_safe][:, :pose_count]
    unsafe_rad = poses_rad[:, ~is_safe][:, :pose_count]
    assert safe_rad.shape[1] == unsafe_rad.shape[1] == pose_count
    for _ in range(14):
        middle_rad = (safe_rad + unsafe_rad) / 2
        is_safe = compute_safe_mask(station, dict(zip(SIDES, middle_rad, strict=True)))
        safe_rad[:, is_safe] = middle_rad[:, is_safe]
        unsafe_rad[:, ~is_safe] = middle_rad[:, ~is_safe]
    return safe_rad.swapaxes(0, 1)


@pytest.mark.parametrize("model", MODELS)
def test_accepted_poses_keep_real_arms_apart(station, model):
    station = remove_surroundings(set_model(station, model))
    rng = make_rng("real arms", model)
    poses_rad = sample_poses(station, rng, 3000)
    # Keep the pairs that only the other arm can make unsafe.
    is_safe_alone = compute_safe_mask(remove_surroundings(station, 5), dict(zip(SIDES, poses_rad, strict=True)))
    distances_m = []
    for pair_rad in find_boundary_poses(station, poses_rad[:, is_safe_alone], 100):
        left, right = (
            compute_link_surfaces(arm, rng.choice(list(GRIPPERS_MM)), joints_rad)
            for arm, joints_rad in zip(station.arms.values(), pair_rad, strict=True)
        )
        distances_m.append(measure_distance_m(left[2:], right[2:], 0.04))
    assert min(distances_m) >= station.limits.arm_clearance_m > CONTACT_M
    # The volumes are tight: many accepted pairs are within twice the clearance.
    assert np.less(distances_m, 0.04).sum() >= 10


@pytest.mark.parametrize("model", MODELS)
def test_accepted_poses_keep_real_links_of_one_arm_apart(station, model):
    station = set_model(station, model)
    rng = make_rng("real links", model)
    poses_rad = sample_poses(station, rng, 1000)
    poses_rad[0] = rng.uniform(-np.pi, np.pi, poses_rad[0].shape)
    poses_rad[1] = solve_standard_ik(station, "right", get_hang_pose(station, "right"))
    station = remove_surroundings(station, 5)
    for joints_rad, _ in find_boundary_poses(station, poses_rad, 100):
        links = compute_link_surfaces(station.arms["left"], rng.choice(list(GRIPPERS_MM)), joints_rad)
        assert measure_distance_m(links[6:], links[:4], 0.01) > CONTACT_M
        assert measure_distance_m(links[4:6], links[:3], 0.01) > CONTACT_M
        assert min(get_world_points_m(link)[:, 2].min() for link in links) >= station.limits.table_clearance_m


@pytest.mark.parametrize("gripper", GRIPPERS_MM)
@pytest.mark.parametrize("model", MODELS)
def test_capsules_enclose_real_links(station, model, gripper):
    arm = set_model(station, model).arms["left"]
    joints_rad = make_rng("enclosure").uniform(-3, 3, 6)
    capsules = arm.transform_capsules(arm.compute_link_frames(joints_rad[None]))
    for link in compute_link_surfaces(arm, gripper, joints_rad):
        distances_m = np.array(
            [compute_segment_distances(get_world_points_m(link), *ends) for ends in capsules.ends_m[0]]
        )
        assert (distances_m.T - capsules.radii_m).min(axis=1).max() <= 0


@pytest.mark.parametrize(
    ("size", "is_accepted"),
    [({}, True), ({"body_thickness_m": 0.15}, False), ({"sensor_width_m": 0.15}, False)],
)
def test_gripper_size_sets_the_distance_between_tools(station, size, is_accepted):
    joints_rad = {side: solve_standard_ik(station, side, get_hang_pose(station, side))[None] for side in SIDES}
    assert compute_safe_mask(station.model_copy(update={"jaws": GripperGeometry(**size)}), joints_rad) == [is_accepted]
