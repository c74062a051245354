"""Test the surface calibration: its accuracy against a known table, its rejections, and its files."""

import numpy as np
import pytest

from foldline import api
from foldline.bringup.hardware_cell import open_cell
from foldline.cell.calibration import surface
from foldline.cell.calibration.store import (
    CalibrationStore,
    LayoutCalibration,
    StoredPose,
    SurfaceCalibration,
    ToolCalibration,
)
from foldline.cell.station_config import load_station
from foldline.core.errors import InputError
from foldline.core.geometry.transforms import translate_pose
from foldline.core.seeds import make_rng
from foldline.kinematics import ur
from tests.cell.surface_simulation import CalibrationTrial
from tests.helpers import write_rehearsal_station


@pytest.fixture(scope="module")
def trial():
    return CalibrationTrial.from_seed(10_000)


@pytest.fixture
def rehearsal_station(tmp_path):
    return load_station(write_rehearsal_station(tmp_path, {}))


def sample_touches(points_m):
    """Return vertical touches of the plane z = 0 at the (n, 2) `points_m`, with 0.1 mm of height noise."""
    heights_m = make_rng("touches").normal(0, 0.0001, len(points_m))
    return [surface.Touch(position_m, 0, 0) for position_m in np.column_stack([points_m, heights_m])]


def test_pick_height_is_within_1_mm_and_nine_of_ten_calibrations_are_accepted():
    trials = [CalibrationTrial.from_seed(seed) for seed in range(10_000, 10_010)]
    errors_m = [trial.calibrate_surface() for trial in trials]
    accepted_m = [error_m for error_m in errors_m if error_m is not None]
    assert len(accepted_m) >= 9
    assert max(accepted_m) < 0.001
    assert trials[0].measure_pick_error_m(height_map=None) > 0.002


@pytest.mark.parametrize("mistake", ["mid-air", "board", "cloth", "small area", "0.6 mm scatter"])
def test_surface_calibration_rejects_operator_errors(trial, mistake):
    trial.cell.rng = make_rng("mistake", mistake)
    assert [trial.calibrate_surface(mistake) for _ in range(3)] == [None] * 3


def test_fit_height_map_rejects_step_of_thin_cloth(station):
    touches = sample_touches(surface.plan_touches_m(surface.find_pick_area_m(station, "left")))
    for touch in touches:
        if np.linalg.norm(touch.position_m[:2] - (-0.3, 0)) < 0.3:
            touch.position_m[2] += 0.0007
    with pytest.raises(InputError, match=r"step of 0\.[678] mm"):
        surface.fit_height_map(station, "left", touches)


def test_measure_height_map_repeats_only_the_outlier(station):
    touches = sample_touches(surface.plan_touches_m(surface.find_pick_area_m(station, "left")))
    repeats = []

    def record_touch(index, problem):
        if problem:
            repeats.append(problem)
        elif index == 20:
            return surface.Touch(np.add(touches[index].position_m, (0, 0, 0.004)), 0, 0)
        return touches[index]

    height_map, _ = surface.measure_height_map(station, "left", len(touches), record_touch)
    assert [problem[:35] for problem in repeats] == ["Touch 21 differs from the others by"]
    assert abs(height_map.interpolate_height_m(touches[20].position_m)) < 0.0002


def test_height_map_is_raised_far_from_touches(station):
    touches = sample_touches(surface.plan_touches_m(surface.find_pick_area_m(station, "left")))
    height_map, _ = surface.fit_height_map(station, "left", touches)
    assert height_map.interpolate_height_m((0.85, 0.65)) > 0.001


def test_fit_height_map_rejects_clearance_below_error_bound(station):
    limits = station.limits.model_copy(update={"table_clearance_m": 0.0002})
    station = station.model_copy(update={"limits": limits})
    touches = sample_touches(surface.plan_touches_m(surface.find_pick_area_m(station, "left")))
    with pytest.raises(InputError, match=r"above the limit of 0\.2 mm"):
        surface.fit_height_map(station, "left", touches)


def test_calibration_without_surface_opens_but_physical_station_is_not_armed(rehearsal_station):
    calibrations = CalibrationStore(rehearsal_station.devices.calibration)
    calibrations.get_path(SurfaceCalibration, "right").unlink()
    assert calibrations.apply_calibration(rehearsal_station).right.height_map is None
    physical = rehearsal_station.model_copy(update={"physical": True})
    with pytest.raises(InputError, match="calibrate surface --side right"), open_cell(physical, armed=True):
        pytest.fail("The cell was opened.")


def test_surface_is_rejected_after_tool_calibration(rehearsal_station):
    calibrations = CalibrationStore(rehearsal_station.devices.calibration)
    calibrations.save_part(
        calibrations.load_part(ToolCalibration, "left").model_copy(update={"tip_m": (0, 0, 0.2)}), "left"
    )
    with pytest.raises(InputError, match="earlier camera or tool calibration"):
        calibrations.apply_calibration(rehearsal_station)


def test_surface_is_rejected_after_camera_calibration(rehearsal_station):
    calibrations = CalibrationStore(rehearsal_station.devices.calibration)
    layout = calibrations.load_part(LayoutCalibration)
    bases = {
        side: StoredPose.from_matrix(translate_pose(base.matrix, (0, 0, 0.002))) for side, base in layout.bases.items()
    }
    calibrations.save_part(layout.model_copy(update={"bases": bases}), None)
    with pytest.raises(InputError, match="earlier camera or tool calibration"):
        calibrations.apply_calibration(rehearsal_station)


def test_surface_is_rejected_after_factory_kinematics_change(rehearsal_station):
    calibrations = CalibrationStore(rehearsal_station.devices.calibration)
    with pytest.raises(InputError, match="left arm's factory kinematics have changed"):
        calibrations.apply_calibration(rehearsal_station, None, {"left": ur.NOMINAL_PARAMETERS["ur5"]})


def test_surface_is_rejected_if_clearance_is_reduced_below_error_bound(rehearsal_station):
    limits = rehearsal_station.limits.model_copy(update={"table_clearance_m": 0.0002})
    calibrations = CalibrationStore(rehearsal_station.devices.calibration)
    with pytest.raises(InputError, match="exceeds table_clearance_m"):
        calibrations.apply_calibration(rehearsal_station.model_copy(update={"limits": limits}))


@pytest.mark.parametrize(
    "options",
    [
        {"square_mm": 0.05},
        {"square_mm": 5},
        {"square_mm": float("nan")},
        {"square_mm": "50"},
        {"board_mm": 0.003},
        {"board_mm": -1},
        {"ball_mm": 0.6},
        {"view_mm": (3.2, 2.4)},
        {"view_mm": (32,)},
    ],
    ids=str,
)
def test_calibrate_rejects_size_in_wrong_unit(tmp_path, options):
    (name,) = options
    with pytest.raises(InputError, match=f"--{name.replace('_', '-')} is .* millimetres"):
        api.calibrate("camera", tmp_path / "unread.yaml", **options)
