"""This module provides a cell with known errors, and calibrates its camera, tools and surface from synthetic data.

Run `python tests/cell/surface_simulation.py FIRST_SEED COUNT` to print the acceptance rates and errors.
"""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.spatial.transform import Rotation

from foldline.cell.calibration import solvers, surface
from foldline.cell.calibration.board import SQUARE_COUNTS, SQUARE_SIZE_M, BoardDetection
from foldline.cell.calibration.store import CalibrationStore, LayoutCalibration, StoredPose, ToolCalibration
from foldline.cell.station_config import Station, get_outward_sign, load_station
from foldline.cell.tool_poses import compute_pick_poses, make_tool_pose
from foldline.core.errors import InputError
from foldline.core.geometry.lens import LensModel
from foldline.core.geometry.transforms import make_pose, make_rotation, transform_points
from foldline.core.gripper import SIDES
from foldline.core.seeds import make_rng
from foldline.kinematics import ur
from foldline.sim.emulators.factory_calibration import sample_factory_kinematics

STATION_PATH = Path(__file__).parents[2] / "robot_jobs/stations/simulated.yaml"
BOARD_CORNERS_M = SQUARE_SIZE_M * np.array(list(product(range(1, SQUARE_COUNTS[0]), range(1, SQUARE_COUNTS[1]), [0])))
BOARD_FROM_CENTRE = make_pose(-BOARD_CORNERS_M.mean(0))
TABLE_BOARD_POSITIONS_M = ((0, -0.15), (-0.4, -0.22), (0.4, -0.22), (0.3, 0.1), (-0.3, 0.1), (0, -0.25))


def sample_rotation(rng, deviation_deg):
    return Rotation.from_rotvec(rng.normal(0, deviation_deg, 3), degrees=True).as_matrix()


class GroundTruthCell:
    """This cell has known errors. The calibration receives only joint angles, pixels and the factory DH parameters."""

    def __init__(self, seed):
        rng = make_rng("surface calibration", seed)
        self.rng = rng
        station = load_station(STATION_PATH)
        self.model = ("ur5", "ur5e")[seed % 2]
        mounts = {side: getattr(station, side).model_copy(update={"model": self.model}) for side in SIDES}
        self.station = station.model_copy(update=mounts)
        self.board_scale = 1 + 0.004 * rng.choice((-1, 1))
        self.kinematics = {side: sample_factory_kinematics(self.model, 0.009, rng) for side in SIDES}
        self.arms = {side: self._sample_arm(side) for side in SIDES}
        # Joint offsets that the controller does not know about.
        self.encoder_errors_rad = {side: rng.normal(0, 0.0002, 6) for side in SIDES}
        # From a point, at 0, to a sharp rectangle, at 1.
        self.tip_squareness = rng.uniform(0.2, 1)
        self.finger_misalignment = sample_rotation(rng, 0.15)
        # A sag and a twist of up to 2 and 1 mm at the edges, and a wave of up to 0.3 mm.
        self.bow_m = rng.uniform(-1, 1, 3) * (0.002, 0.002, 0.001)
        self.wave = rng.uniform((0, 0.7, 0, 0), (0.0003, 1.2, np.pi, 2 * np.pi))

    def get_table_height_m(self, points_m):
        x = points_m[..., 0]
        y = points_m[..., 1]
        amplitude_m, wavelength_m, heading_rad, phase_rad = self.wave
        along_m = x * np.cos(heading_rad) + y * np.sin(heading_rad)
        u = x / 0.9
        v = y / 0.7
        bow_m = np.stack([u**2, v**2, u * v], -1) @ self.bow_m
        return bow_m + amplitude_m * np.sin(2 * np.pi * along_m / wavelength_m + phase_rad)

    def compute_clearance_m(self, side, actual_rad, gap_m):
        """Return the height above the table of the lowest fingertip corner of the arm on `side`.

        The arm has the ground-truth joint angles `actual_rad`, and its jaws are `gap_m` apart.
        """
        jaws = self.station.jaws
        half_x = self.tip_squareness * jaws.pad_width_m / 2
        half_y = gap_m / 2 + self.tip_squareness * jaws.finger_thickness_m
        corners_m = list(product((-half_x, half_x), (-half_y, half_y), [jaws.fingertip_offset_m]))
        world_m = transform_points(
            self.arms[side].compute_tool_pose(actual_rad) @ make_pose(rotation=self.finger_misalignment), corners_m
        )
        return (world_m[:, 2] - self.get_table_height_m(world_m)).min()

    def calibrate_layout(self):
        """Return the station after the camera and tool calibrations."""
        camera = self.station.camera.pinhole.crop_image_region((0, 0), self.station.camera.size_px, 2)
        lens = LensModel(camera.size_px, camera.intrinsics, np.zeros(8))
        samples = {side: [self._sample_held_board(side, camera) for _ in range(12)] for side in SIDES}
        table_detections = []
        for index, position_m in enumerate(TABLE_BOARD_POSITIONS_M):
            height_m = 0.003 + self.get_table_height_m(np.array(position_m))
            world_from_centre = make_pose(
                (*position_m, height_m), make_rotation("z", 0.3 * index) @ make_rotation("x", np.pi)
            )
            table_detections.append(self._simulate_detection(camera, world_from_centre))
        world_from_camera, bases, _ = solvers.fit_layout(self.station, samples, table_detections, lens, 0.003)
        base_poses = {side: StoredPose.from_matrix(base) for side, base in bases.items()}
        with TemporaryDirectory() as directory:
            calibrations = CalibrationStore(Path(directory))
            calibrations.save_part(
                LayoutCalibration(
                    devices={}, residuals={}, camera=StoredPose.from_matrix(world_from_camera), bases=base_poses
                ),
                None,
            )
            for side in SIDES:
                calibrations.save_part(
                    ToolCalibration(devices={}, residuals={}, tip_m=self._calibrate_tip(side).tolist()), side
                )
            return calibrations.apply_layout(self.station, None, self.kinematics)

    def touch_table(self, side, target_m, scatter_m, obstruction):
        """Return the joint angles, in radians, that the arm on `side` reports for a hand-guided touch near `target_m`.

        The standard deviations are 15 mm in position and 2 degrees in tilt, per axis. The touch presses 0.1 mm deep,
        with the standard deviation `scatter_m`. `obstruction`, if given, maps (x, y) to the thickness of any object
        below the fingertips.
        """
        arm = self.arms[side]
        rng = self.rng
        while True:
            position_m = np.append(target_m + rng.normal(0, 0.015, 2), 0)
            rotation = make_rotation("z", rng.uniform(-0.5, 0.5)) @ sample_rotation(rng, 2)
            tool = make_pose(position_m, rotation) @ make_tool_pose(side, (0, 0, self.station.jaws.fingertip_offset_m))
            actual_rad = arm.solve_ik(tool)
            if actual_rad is None:
                continue
            clearance_m = rng.normal(-0.0001, scatter_m) + (obstruction(position_m[:2]) if obstruction else 0)
            tool[2, 3] += clearance_m - self.compute_clearance_m(side, actual_rad, 0)
            actual_rad = arm.solve_ik(tool)
            if actual_rad is not None:
                return self._read_encoders(side, actual_rad)

    def measure_pick_error_m(self, station, side, points_m):
        """Return the largest difference between the actual and the planned clearance, for picks near `points_m`.

        The picks are planned for the arm on `side` of the calibrated `station`.
        """
        arm = station.arms[side]
        errors_m = []
        for point_m in points_m:
            goal = compute_pick_poses(station, side, np.append(point_m + self.rng.uniform(-0.02, 0.02, 2), -1))[1]
            goal[:3, :3] = make_rotation("z", self.rng.uniform(-np.pi / 2, np.pi / 2)) @ goal[:3, :3]
            joints_rad = arm.solve_ik(goal)
            if joints_rad is not None:
                actual_rad = joints_rad + self.encoder_errors_rad[side]
                clearance_m = self.compute_clearance_m(side, actual_rad, station.jaws.opening_m)
                errors_m.append(clearance_m - (station.limits.table_clearance_m + 0.0005))
        assert len(errors_m) > 50
        return float(np.abs(errors_m).max())

    def _sample_arm(self, side):
        nominal = self.station.arms[side]
        rng = self.rng
        return replace(
            nominal,
            factory_kinematics=self.kinematics[side],
            world_from_base=nominal.world_from_base @ make_pose(rng.normal(0, 0.005, 3), sample_rotation(rng, 0.3)),
            flange_from_tool=make_pose(nominal.flange_from_tool[:3, 3] + rng.normal(0, 0.001, 3)),
        )

    def _read_encoders(self, side, actual_rad):
        return actual_rad - self.encoder_errors_rad[side] + self.rng.normal(0, 0.00002, 6)

    def _read_flange(self, side, actual_rad):
        return ur.compute_joint_frames(self.model, self._read_encoders(side, actual_rad), self.kinematics[side])[-1]

    def _simulate_detection(self, camera, world_from_centre):
        printed_m = self.board_scale * transform_points(BOARD_FROM_CENTRE, BOARD_CORNERS_M)
        pixels = camera.project_points(transform_points(world_from_centre, printed_m))
        return BoardDetection(BOARD_CORNERS_M, pixels + self.rng.normal(0, 0.1, pixels.shape))

    def _sample_held_board(self, side, camera):
        while True:
            position_m = self.rng.uniform((0.15, -0.4, 0.45), (0.3, -0.1, 0.75)) * (get_outward_sign(side), 1, 1)
            offset_pose = make_pose(position_m, Rotation.from_rotvec(self.rng.uniform(-0.45, 0.45, 3)).as_matrix())
            actual_rad = self.arms[side].solve_ik(offset_pose @ make_tool_pose(side, (0, 0, 0)))
            if actual_rad is not None:
                view = self._simulate_detection(
                    camera, offset_pose @ make_pose((0, 0, -0.14), make_rotation("x", -np.pi / 2 - 0.35))
                )
                return solvers.HandEyeSample(self._read_flange(side, actual_rad), view)

    def _calibrate_tip(self, side):
        flanges = []
        for index in range(5):
            rotation = Rotation.from_rotvec(0.45 * np.array([np.cos(1.3 * index), np.sin(1.3 * index), 0])).as_matrix()
            tip = make_pose(self.rng.normal((0.25 * get_outward_sign(side), 0, 0.2), 0.0005), rotation)
            tool = tip @ make_tool_pose(side, (0, 0, self.station.jaws.fingertip_offset_m))
            flanges.append(self._read_flange(side, self.arms[side].solve_ik(tool)))
        return solvers.fit_fingertip(np.array(flanges))[0]


@dataclass
class CalibrationTrial:
    """A trial calibrates the surface for one arm of a cell whose camera and tools are calibrated."""

    cell: GroundTruthCell
    station: Station
    side: str

    @classmethod
    def from_seed(cls, seed):
        cell = GroundTruthCell(seed)
        return cls(cell, cell.calibrate_layout(), SIDES[seed // 2 % 2])

    def calibrate_surface(self, mistake=None):
        """Calibrate the surface, and return the largest pick error in metres, or None if the result is rejected.

        `mistake` names a simulated operator error, which recurs when a touch is repeated.
        """
        targets_m = surface.plan_touches_m(self.pick_area_m)
        obstruction = self._sample_obstruction(mistake, targets_m) if mistake in OBSTRUCTIONS else None
        if mistake == "small area":
            targets_m = targets_m.mean(0) + self.cell.rng.uniform(0.3, 0.7) * (targets_m - targets_m.mean(0))

        def record_touch(index, _):
            scatter_m = SCATTERS_M.get(mistake, 0.00015)
            joints_rad = self.cell.touch_table(self.side, targets_m[index], scatter_m, obstruction)
            return surface.measure_touch(self.station.arms[self.side], joints_rad)

        try:
            height_map, _ = surface.measure_height_map(self.station, self.side, len(targets_m), record_touch)
        except InputError:
            return None
        return self.measure_pick_error_m(height_map)

    @cached_property
    def pick_area_m(self):
        return surface.find_pick_area_m(self.station, self.side)

    def measure_pick_error_m(self, height_map):
        mount = getattr(self.station, self.side).model_copy(update={"height_map": height_map})
        station = self.station.model_copy(update={self.side: mount})
        return self.cell.measure_pick_error_m(station, self.side, self.pick_area_m[::3])

    def _sample_obstruction(self, mistake, targets_m):
        half_size_m, thickness_range_m = OBSTRUCTIONS[mistake]
        centre_m = self.cell.rng.choice(targets_m)
        thickness_m = self.cell.rng.uniform(*thickness_range_m)
        return lambda point_m: thickness_m if (np.abs(point_m - centre_m) < half_size_m).all() else 0.0


# A careful operator's scatter is 0.15 mm.
SCATTERS_M = {"0.3 mm scatter": 0.0003, "0.6 mm scatter": 0.0006}
# The half size and the range of thicknesses of each obstruction. The smallest affects one touch.
OBSTRUCTIONS = {
    "mid-air": ((0.06, 0.06), (0.0015, 0.01)),
    "board": ((0.21, 0.15), (0.003, 0.003)),
    "cloth": ((0.25, 0.35), (0.0015, 0.003)),
    "thin cloth": ((0.25, 0.35), (0.0005, 0.0015)),
}


def print_pick_error_statistics(first_seed, seed_count):
    errors_m = {mistake: [] for mistake in (None, *SCATTERS_M, "small area", *OBSTRUCTIONS)}
    uncalibrated_m = []
    for seed in range(first_seed, first_seed + seed_count):
        trial = CalibrationTrial.from_seed(seed)
        uncalibrated_m.append(trial.measure_pick_error_m(None))
        for mistake, results_m in errors_m.items():
            results_m.append(trial.calibrate_surface(mistake))
    for name, results_m in {**errors_m, "no height map": uncalibrated_m}.items():
        accepted_mm = [1000 * error_m for error_m in results_m if error_m is not None]
        print(
            f"{name or 'careful'}: {len(accepted_mm)} of {seed_count} accepted, "
            f"{sum(error_mm > 1 for error_mm in accepted_mm)} of them over 1 mm. Largest error per calibration: "
            f"median {np.median(accepted_mm or 0):.2f} mm, maximum {max(accepted_mm, default=0):.2f} mm"
        )


if __name__ == "__main__":
    print_pick_error_statistics(*map(int, sys.argv[1:]))
