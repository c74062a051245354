"""Define the schema of a station file: the poses of a cell's arms and camera, its devices and its motion limits."""

from collections.abc import Iterator
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import numpy as np
from pydantic import ConfigDict, Field, ModelWrapValidatorHandler, model_validator

from foldline.cell.arm_mount import OMITTED_IF_UNSET, ArmMount, Position, build_mounted_arm
from foldline.cell.pose_derivation import FOLD_TILTS_DEG, PREFERRED_HANG_HEIGHT_M, PoseDerivation
from foldline.core.config import Name, NonNegativeInt, Settings, parse_settings, read_document
from foldline.core.geometry.camera import PinholeCamera
from foldline.core.geometry.transforms import make_look_at_pose
from foldline.core.gripper import SIDES, GripperGeometry, Side
from foldline.kinematics import ur
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.urdf import DEFAULT_FLANGE_LINK, read_urdf_arm

ImageSize = Annotated[int, Field(ge=16, le=4096, strict=True)]
TableHalfSize = Annotated[float, Field(ge=0.1, le=3, strict=True)]
Height = Annotated[float, Field(ge=0.2, le=2.5, strict=True)]
Port = Annotated[int, Field(ge=1, le=65535, strict=True)]
# Two end points and a radius, in metres.
Capsule = tuple[np.ndarray, np.ndarray, float]
_SYMMETRY_TOLERANCE_M = 0.05
_SYMMETRY_TOLERANCE_DEG = 5


def get_other_side(side: Side) -> Side:
    """Return the side opposite to `side`."""
    return "left" if side == "right" else "right"


def get_outward_sign(side: Side) -> int:
    """Return the sign of the world x coordinate on `side` of the table."""
    return 1 if side == "right" else -1


class CameraMount(Settings):
    """A mount specifies the camera's nominal position, look-at target and intrinsics."""

    eye_m: Position
    target_m: Position
    focal_px: Annotated[float, Field(ge=20, le=10_000, strict=True)]
    size_px: tuple[ImageSize, ImageSize]

    @model_validator(mode="after")
    def _check_view_direction(self) -> Self:
        if np.linalg.norm(np.subtract(self.target_m, self.eye_m)) < 0.01:
            raise ValueError("target_m must be at least 0.01 m from eye_m")
        return self

    @property
    def pinhole(self) -> PinholeCamera:
        """Return the nominal pinhole camera model."""
        return PinholeCamera.from_image_size(make_look_at_pose(self.eye_m, self.target_m), self.focal_px, self.size_px)


class Peg(Settings):
    """A peg is the rod for hanging shirts, which runs from `base_m` through `bend_m` to `tip_m`."""

    base_m: Position
    bend_m: Position
    tip_m: Position
    radius_m: Annotated[float, Field(ge=0.008, le=0.05)] = 0.012

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if np.linalg.norm(np.subtract(self.tip_m, self.base_m)[:2]) < 0.05:
            raise ValueError("tip_m must lie at least 0.05 m to the side of base_m")
        if self.bend_m in (self.base_m, self.tip_m):
            raise ValueError("bend_m must lie between base_m and tip_m")
        return self

    @property
    def capsules(self) -> list[Capsule]:
        """Return the two segments of the peg as capsules in the world frame."""
        return [(np.array(self.bend_m), np.array(end_m), self.radius_m) for end_m in (self.base_m, self.tip_m)]


class MotionLimits(Settings):
    """The safety layer enforces these limits on every motion."""

    tool_speed_m_s: Annotated[float, Field(ge=0.005, le=1.0)] = 0.5
    joint_speed_rad_s: Annotated[float, Field(ge=0.02, le=round(ur.MAX_JOINT_SPEED_RAD_S, 2))] = 2.5
    tool_acceleration_m_s2: Annotated[float, Field(ge=0.1, le=10)] = 3.0
    # A stop decelerates at 10 rad/s², and must be able to follow the path.
    joint_acceleration_rad_s2: Annotated[float, Field(ge=0.2, le=10)] = 8.0
    # The lower limits leave room for calibration error and tracking error.
    table_clearance_m: Annotated[float, Field(ge=0.002, le=0.05, strict=True)] = 0.002
    arm_clearance_m: Annotated[float, Field(ge=0.01, le=0.3, strict=True)] = 0.02
    force_n: Annotated[float, Field(ge=1, le=150)] = 60.0
    # The distance between two closed grippers.
    max_span_m: Annotated[float, Field(ge=0.1, le=3, strict=True)] = 0.85
    # The lower and upper corners of the box that must contain the tools.
    workspace_m: tuple[Position, Position] = ((-0.65, -0.6, 0.0), (0.65, 0.6, 1.3))

    @model_validator(mode="after")
    def _check_workspace(self) -> Self:
        if not np.less(*self.workspace_m).all():
            raise ValueError("the first corner of workspace_m must be less than the second in x, y and z")
        return self


class StaticObstacle(Settings):
    """This capsule encloses a static object that the arms must avoid, such as a camera pole."""

    start_m: Position
    end_m: Position
    radius_m: Annotated[float, Field(ge=0.001, le=1, strict=True)]


class DriverConfiguration(Settings):
    """These settings select a device's `driver`. All additional keys are options of that driver."""

    model_config = ConfigDict(extra="allow")
    driver: str

    @property
    def host(self) -> str | None:
        """Return the host name from the `url` or `host` option, or None if there is neither."""
        options = self.model_extra or {}
        return urlsplit(str(options["url"])).hostname if "url" in options else options.get("host")


class ArmConfiguration(Settings):
    """These settings select the drivers of one arm, its gripper and its optional tactile sensor."""

    arm: DriverConfiguration
    gripper: DriverConfiguration
    gel: DriverConfiguration | None = None


class DeviceConfiguration(Settings):
    """These settings select the drivers and the calibration directory of a real station."""

    left: ArmConfiguration | None = None
    right: ArmConfiguration | None = None
    camera: DriverConfiguration
    # The calibration directory. In a station file, the path is relative to that file.
    calibration: Path

    def list_devices(self) -> list[tuple[str, Side | None, DriverConfiguration]]:
        """Return the role, side and driver configuration of every device, starting with the camera."""
        devices: list[tuple[str, Side | None, DriverConfiguration]] = [("camera", None, self.camera)]
        for side in SIDES:
            if arm := getattr(self, side):
                devices += [(role, side, device) for role, device in arm if device]
        return devices


class Station(Settings):
    """A station describes one simulated, emulated or physical cell."""

    format: Literal["foldline.station/1"]
    name: Name
    kind: Literal["simulated", "real"]
    # A real station uses the hardware drivers. If it is not physical, the drivers connect to emulators.
    physical: Annotated[bool, Field(strict=True)] | None = None
    devices: DeviceConfiguration | None = None
    left: ArmMount
    right: ArmMount
    camera: CameraMount
    table_half_size_m: tuple[TableHalfSize, TableHalfSize]
    # If a file omits this, it is derived from the arms' reach, and so are the two fold settings.
    hang_height_m: Height
    # The height at which both arms tension a garment. None is 0.05 m below `hang_height_m`.
    fold_height_m: Annotated[Height | None, OMITTED_IF_UNSET] = None
    # The tilt of each tool towards the other arm from then on. Arms on a low base reach higher with it.
    fold_tilt_deg: Annotated[float | None, Field(ge=0, le=60), OMITTED_IF_UNSET] = None
    jaws: GripperGeometry = GripperGeometry()
    # Whether the grippers have GelSights.
    gels: Annotated[bool, Field(strict=True)] = True
    peg: Peg | None = None
    obstacles: tuple[StaticObstacle, ...] = ()
    limits: MotionLimits = MotionLimits()
    # The seed of the hidden differences between a simulated cell and this description. No record stores it.
    shift_seed: Annotated[NonNegativeInt | None, Field(exclude=True)] = None

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        """Omit an unset `shift_seed`, because evaluations are identified by a hash of the representation."""
        return (field for field in super().__repr_args__() if field != ("shift_seed", None))

    @model_validator(mode="after")
    def _check_shift(self) -> Self:
        if self.kind == "real" and self.shift_seed is not None:
            raise ValueError("shift_seed applies only to a simulated station. Remove it, or set 'kind: simulated'")
        return self

    @model_validator(mode="after")
    def _check_devices(self) -> Self:
        if self.kind == "simulated" and (self.physical or self.devices):
            raise ValueError("a simulated station has no devices and is not physical. Set 'kind: real'")
        if self.kind == "real" and (self.physical is None or self.devices is None):
            raise ValueError("a real station needs 'devices', and 'physical: true' or 'physical: false'")
        if self.devices is None or self.physical:
            return self
        for role, side, device in self.devices.list_devices():
            if (device.host is not None or role in ("arm", "gripper")) and not _is_loopback(device.host):
                raise ValueError(
                    f"'physical: false' is valid only with loopback addresses such as 127.0.0.2, and the {side or ''} "
                    f"{role} is at {device.host}. For a robot, set 'physical: true'"
                )
        return self

    @model_validator(mode="after")
    def _check_arms(self) -> Self:
        for side, arm in self.arms.items():
            if self.kind == "real" and arm.description is not None:
                raise ValueError(
                    f"the {side} arm is '{arm.model}', and the drivers support only the models ur5 and ur5e. "
                    "Use it in a station with 'kind: simulated'"
                )
            if self.limits.joint_speed_rad_s > arm.max_joint_speed_rad_s:
                raise ValueError(
                    f"limits.joint_speed_rad_s is {self.limits.joint_speed_rad_s:g}, which is above the limit of the "
                    f"{side} arm's slowest joint. Set it to at most {arm.max_joint_speed_rad_s:g}"
                )
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _derive_heights(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or "hang_height_m" in data:
            return validate(data)
        station = validate(data | {"hang_height_m": PREFERRED_HANG_HEIGHT_M})
        derivation = PoseDerivation(station.arms, station.limits.workspace_m)
        tilts_deg = FOLD_TILTS_DEG if station.fold_tilt_deg is None else (station.fold_tilt_deg,)
        fold_height_m = station.fold_height_m or derivation.derive_fold_height_m(tilts_deg)
        derived = {
            "hang_height_m": derivation.derive_hang_height_m(),
            "fold_height_m": fold_height_m,
            "fold_tilt_deg": derivation.derive_fold_tilt_deg(fold_height_m, tilts_deg),
        }
        return station.model_copy(update=derived)

    @property
    def fixtures(self) -> list[Capsule]:
        """Return the capsules of the obstacles and the peg, in the world frame."""
        capsules = [
            (np.array(obstacle.start_m), np.array(obstacle.end_m), obstacle.radius_m) for obstacle in self.obstacles
        ]
        return capsules + ([] if self.peg is None else self.peg.capsules)

    @property
    def arms(self) -> dict[Side, MountedArm]:
        """Return the kinematic model of each arm."""
        return {"left": build_mounted_arm(self.left, self.jaws), "right": build_mounted_arm(self.right, self.jaws)}

    def has_force_sensor(self, side: Side) -> bool:
        """Return whether the arm on `side` has a force sensor.

        Any arm but a UR5e estimates force from its motor currents, which is too inaccurate to measure fabric tension.
        """
        return bool(getattr(self, side).model == "ur5e")

    @property
    def is_symmetric(self) -> bool:
        """Return whether the arms mirror each other about x = 0, with the camera in that plane."""
        offsets_m = [*np.subtract(self.left.base_m, np.multiply(self.right.base_m, (-1, 1, 1))), self.camera.eye_m[0]]
        yaw_error_deg = (self.left.yaw_deg + self.right.yaw_deg) % 360 - 180
        is_position_mirrored = np.abs(offsets_m).max() < _SYMMETRY_TOLERANCE_M
        is_yaw_mirrored = abs(yaw_error_deg) < _SYMMETRY_TOLERANCE_DEG
        is_same_arm = self.left.model == self.right.model and self.left.description == self.right.description
        return bool(is_same_arm and is_position_mirrored and is_yaw_mirrored)


def load_station(path: Path) -> Station:
    """Return the station in the file at `path`. Its URDF files and calibration directory are relative to that file."""
    document = read_document(path)
    if isinstance(document, dict):
        document |= _add_urdf_descriptions(document, path.parent)
    station = parse_settings(Station, document, str(path))
    if station.devices is None:
        return station
    devices = station.devices.model_copy(update={"calibration": path.parent / station.devices.calibration})
    return station.model_copy(update={"devices": devices})


def _add_urdf_descriptions(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return each arm's section of the unvalidated `document` that names a URDF file in `directory`, with its arm."""
    # Both arms usually name the same file.
    read_arm = cache(read_urdf_arm)
    mounts = {}
    for side in SIDES:
        mount = document.get(side)
        if isinstance(mount, dict) and isinstance(mount.get("urdf"), str):
            flange_link = str(mount.get("flange_link") or DEFAULT_FLANGE_LINK)
            mounts[str(side)] = mount | {"urdf_description": read_arm(directory / mount["urdf"], flange_link)}
    return mounts


def _is_loopback(host: object) -> bool:
    """Return whether `host` is a literal loopback address. A host name could resolve to any address."""
    try:
        return isinstance(host, str) and ip_address(host).is_loopback
    except ValueError:
        return False
