"""Test braking and path monitoring, against closed-form kinematics."""

import numpy as np
import pytest

from foldline.core.seeds import make_rng
from foldline.hardware.path_follower import PathFollower, ServoPath

MAX_LAG_S = 0.12


def make_straight_follower(speeds_rad_s, tolerances_rad=(0.01, 0.01)):
    times_s = np.linspace(0, 2, 251)
    tolerances_rad = np.linspace(*tolerances_rad, len(times_s))
    return PathFollower(ServoPath(times_s, np.outer(times_s, speeds_rad_s), tolerances_rad, MAX_LAG_S))


def is_tracking(follower, joints_rad):
    deviation_rad, tolerance_rad = follower.measure_deviation(np.array(joints_rad))
    return deviation_rad <= tolerance_rad


@pytest.mark.parametrize("speed_rad_s", [0.02, 1.0, 2.5])
def test_braking_stays_on_path_and_decelerates_at_10_rad_s2(speed_rad_s):
    speeds_rad_s = speed_rad_s * np.array([0.2, -1, 0, 0.5, 0, 0])
    follower = make_straight_follower(speeds_rad_s)
    follower.elapsed_s = 0.5
    follower.start_braking(follower.get_peak_speed_rad_s())
    for braked_s in np.linspace(0, speed_rad_s / 10, 9):
        follower.elapsed_s = 0.5 + braked_s
        distance_rad = speed_rad_s * follower.elapsed_s - 10 * braked_s**2 / 2
        assert follower.get_target_rad() == pytest.approx(distance_rad * speeds_rad_s / speed_rad_s)
    assert follower.get_settling_time_s() == pytest.approx(0, abs=1e-9)
    final_target_rad = follower.get_target_rad()
    follower.elapsed_s = 1.9
    assert follower.get_target_rad() == pytest.approx(final_target_rad)


def test_monitor_accepts_lag_only_up_to_max_lag():
    rng = make_rng("lag")
    for _ in range(100):
        speeds_rad_s = rng.choice([-1, 1], 6) * rng.uniform(1, 2.5, 6)
        follower = make_straight_follower(speeds_rad_s, (0.001, 0.001))
        follower.elapsed_s = rng.uniform(0.3, 1.9)
        assert is_tracking(follower, speeds_rad_s * (follower.elapsed_s - rng.uniform(0, MAX_LAG_S)))
        assert not is_tracking(follower, speeds_rad_s * (follower.elapsed_s - MAX_LAG_S - 0.002))
        assert not is_tracking(follower, speeds_rad_s * (follower.elapsed_s + 0.002))


def test_monitor_uses_tolerance_of_lagging_position():
    follower = make_straight_follower([1, 0, 0, 0, 0, 0], (0.021, 0.001))
    follower.elapsed_s = 2.0
    # The tolerance is 0.002 rad at 1.9 s, and 0.001 rad at the end.
    assert is_tracking(follower, [1.9, 0.0019, 0, 0, 0, 0])
    assert not is_tracking(follower, [1.9, 0.0022, 0, 0, 0, 0])
    assert not is_tracking(follower, [2.0, 0.0012, 0, 0, 0, 0])
    assert not is_tracking(follower, [np.nan] * 6)
