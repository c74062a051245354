"""This module defines a real station's calibration files, one for each part.

A file is valid only for the devices that it was measured with.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from foldline.cell.arm_mount import ArmMount, Point
from foldline.cell.station_config import Station
from foldline.core.config import Settings, load_settings
from foldline.core.errors import InputError
from foldline.core.geometry.camera import Homography
from foldline.core.geometry.transforms import make_pose
from foldline.core.gripper import SIDES, Side
from foldline.core.io.files import compute_content_hash, find_files, write_json
from foldline.kinematics.height_map import HeightMap
from foldline.kinematics.ur import DHParameters, Model, compute_max_deviation_m
from foldline.touch.processing import GelCalibration

_MAX_KINEMATICS_CHANGE_M = 0.00001


class StoredPose(Settings):
    """A stored pose consists of a position and a rotation vector in radians."""

    position_m: Point
    rotation_vector: Point

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> StoredPose:
        """Return the pose of the 4 x 4 `matrix`, rounded to 1e-6 m in position and 1e-7 rad in rotation."""
        rotation_vector = Rotation.from_matrix(matrix[:3, :3]).as_rotvec()
        return cls(position_m=matrix[:3, 3].round(6).tolist(), rotation_vector=rotation_vector.round(7).tolist())

    @property
    def matrix(self) -> np.ndarray:
        """Return the pose as a 4 x 4 matrix."""
        return make_pose(self.position_m, Rotation.from_rotvec(self.rotation_vector).as_matrix())


class CalibrationPart(Settings):
    """This base class holds the fields that all calibration files have."""

    # The part's name in `foldline calibrate`.
    command: ClassVar[str]
    format: Literal["foldline.calibration/1"] = "foldline.calibration/1"
    # The identity of each device, keyed by device name.
    devices: dict[str, str]
    residuals: dict[str, float]


class LayoutCalibration(CalibrationPart):
    """This calibration holds the poses of the camera and the arms' bases, in a world frame with the table at z = 0."""

    command = "camera"
    camera: StoredPose
    bases: dict[Side, StoredPose]


class ToolCalibration(CalibrationPart):
    """This calibration holds the fingertip position of one arm."""

    command = "tool"
    # The position of the closed fingertips in the flange frame.
    tip_m: Point


class SurfaceCalibration(CalibrationPart):
    """This calibration holds one arm's table height map, valid only with the same base, fingertip and kinematics."""

    command = "surface"
    base: StoredPose
    tip_m: Point
    model: Model
    # None for a driver that reports no factory calibration.
    factory_kinematics: DHParameters | None
    height_map: HeightMap


class GripperCalibration(CalibrationPart):
    """This calibration maps the gap between a gripper's pads linearly to the position that its driver reports."""

    command = "gripper"
    shut_position: float
    positions_per_m: float


class TactileCalibrationPart(CalibrationPart):
    """This calibration converts one tactile sensor's images to height maps."""

    command = "gel"
    gel: GelCalibration


class TableCalibration(CalibrationPart):
    """This calibration maps the pixels of an image of `size_px` to the table plane."""

    command = "table"
    size_px: tuple[int, int]
    homography: tuple[Point, Point, Point]

    def map_to_table_m(self, pixels: ArrayLike) -> np.ndarray:
        """Return the n x 2 table positions of n x 2 `pixels`."""
        return Homography.from_matrix(self.homography)(pixels)


@dataclass(frozen=True)
class CalibrationStore:
    """This store reads and writes one station's calibration files in `directory`."""

    directory: Path

    def get_path(self, part_type: type[CalibrationPart], side: Side | None) -> Path:
        """Return the file path for `part_type` and `side`, which is None for a part that belongs to no arm."""
        suffix = f"-{side}" if side else ""
        return self.directory / f"{part_type.command}{suffix}.json"

    def load_part[P: CalibrationPart](
        self, part_type: type[P], side: Side | None = None, identities: Mapping[str, str] | None = None
    ) -> P:
        """Return the stored calibration of `part_type` for `side`, which is None for a part that belongs to no arm.

        Raise InputError if it is missing, or if its devices differ from the `identities` of the connected devices.
        """
        path = self.get_path(part_type, side)
        remedy = _format_remedy(part_type, side)
        if not path.exists():
            raise InputError(f"The calibration {path} is missing. {remedy}")
        part = load_settings(part_type, path)
        for name, identity in part.devices.items():
            connected_identity = (identities or {}).get(name, identity)
            if connected_identity != identity:
                raise InputError(f"{path} was made with another {name}: {identity}, not {connected_identity}. {remedy}")
        return part

    def save_part(self, part: CalibrationPart, side: Side | None) -> Path:
        """Write `part` for `side` and return its path. An existing file is first copied to the `earlier` directory."""
        path = self.get_path(type(part), side)
        if path.exists():
            modified_at = datetime.fromtimestamp(path.stat().st_mtime)
            backup_directory = self.directory / "earlier"
            backup_directory.mkdir(exist_ok=True)
            shutil.copy2(path, backup_directory / f"{path.stem}-{modified_at:%Y%m%d-%H%M%S-%f}.json")
        write_json(path, part.model_dump(), indent=None)
        return path

    def compute_hash(self) -> str:
        """Return the content hash of the calibration files."""
        return compute_content_hash(*find_files(self.directory, "*.json"))

    def load_surface(
        self,
        station: Station,
        side: Side,
        identities: Mapping[str, str] | None = None,
        factory_kinematics: DHParameters | None = None,
    ) -> SurfaceCalibration:
        """Return the surface calibration of the arm on `side` of `station`.

        `identities` and `factory_kinematics` are those of the connected devices, if there are any. Raise InputError if
        the calibration is missing or out of date, or if its error bound exceeds the station's table clearance.
        """
        surface = self.load_part(SurfaceCalibration, side, identities)
        path = self.get_path(SurfaceCalibration, side)
        remedy = _format_remedy(SurfaceCalibration, side)
        if (
            surface.base != self.load_part(LayoutCalibration).bases[side]
            or surface.tip_m != self.load_part(ToolCalibration, side).tip_m
        ):
            raise InputError(f"{path} was measured with an earlier camera or tool calibration. {remedy}")
        # A physical arm of another model has another identity. An emulated one keeps its identity and its map.
        if factory_kinematics is not None and surface.model == getattr(station, side).model:
            change_m = compute_max_deviation_m(surface.model, factory_kinematics, surface.factory_kinematics)
            if change_m > _MAX_KINEMATICS_CHANGE_M:
                raise InputError(f"The {side} arm's factory kinematics have changed since {path} was made. {remedy}")
        error_bound_m = surface.residuals.get("error_bound_mm", np.inf) / 1000
        if error_bound_m > station.limits.table_clearance_m:
            raise InputError(
                f"{path} may be {1000 * error_bound_m:.2f} mm wrong, which exceeds table_clearance_m: "
                f"{station.limits.table_clearance_m:g}. {remedy}"
            )
        return surface

    def require_surfaces(self, station: Station) -> None:
        """Raise InputError if `station` is physical and an arm has no valid surface calibration."""
        if station.physical:
            for side in SIDES:
                self.load_surface(station, side)

    def apply_layout(
        self, station: Station, identities: Mapping[str, str] | None, kinematics: Mapping[Side, DHParameters | None]
    ) -> Station:
        """Return `station` with the measured bases and fingertips and each arm's `kinematics`, but no height maps.

        Raise InputError if a calibration is missing or does not match the `identities` of the connected devices.
        """
        layout = self.load_part(LayoutCalibration, None, identities)
        mounts: dict[str, ArmMount] = {}
        for side in SIDES:
            base = layout.bases[side]
            yaw_deg, *tilt_deg = Rotation.from_matrix(base.matrix[:3, :3]).as_euler("ZYX", degrees=True).tolist()
            tip_m = self.load_part(ToolCalibration, side, identities).tip_m
            offset_m = np.subtract(tip_m, (0, 0, station.jaws.flange_to_pads_m + station.jaws.fingertip_offset_m))
            measured = {
                "base_m": base.position_m,
                "yaw_deg": yaw_deg,
                "tilt_deg": tuple(tilt_deg),
                "tool_offset_m": tuple(offset_m.tolist()),
                "factory_kinematics": kinematics.get(side),
                "height_map": None,
            }
            mounts[side] = getattr(station, side).model_copy(update=measured)
        return station.model_copy(update=mounts)

    def apply_calibration(
        self,
        station: Station,
        identities: Mapping[str, str] | None = None,
        kinematics: Mapping[Side, DHParameters | None] | None = None,
    ) -> Station:
        """Return `station` with the measured layout, and the height map of each arm that has a surface calibration.

        `identities` and `kinematics` are those of the connected devices, if there are any.
        """
        kinematics = kinematics or {}
        calibrated = self.apply_layout(station, identities, kinematics)
        mounts: dict[str, ArmMount] = {}
        for side in SIDES:
            if self.get_path(SurfaceCalibration, side).exists():
                surface = self.load_surface(station, side, identities, kinematics.get(side))
                mount = getattr(calibrated, side)
                measured: dict[str, object] = {"height_map": surface.height_map}
                if side not in kinematics and surface.model == mount.model:
                    measured["factory_kinematics"] = surface.factory_kinematics
                mounts[side] = mount.model_copy(update=measured)
        return calibrated.model_copy(update=mounts)


def _format_remedy(part_type: type[CalibrationPart], side: Side | None) -> str:
    side_option = f" --side {side}" if side else ""
    return f"Run 'foldline calibrate {part_type.command}{side_option} --station FILE'."
