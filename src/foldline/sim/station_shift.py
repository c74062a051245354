"""Define the hidden differences between a shifted station and the cell that its file describes."""

from dataclasses import dataclass, replace

import numpy as np

from foldline.cell.arm_mount import ArmMount
from foldline.cell.station_config import Station
from foldline.core.gripper import SIDES, GripperGeometry, Side
from foldline.core.seeds import make_rng
from foldline.garments.fabric import Fabric
from foldline.render.scene import Lighting
from foldline.sim.depth_sensor import DepthErrors
from foldline.sim.variation import CellVariation

_THICKNESS_FACTOR_RANGE = (1.3, 1.8)
_STIFFNESS_FACTOR_RANGE = (1.2, 2.0)
# The solver supports no thicker or stiffer fabric.
_MAX_THICKNESS_M = 0.003
_MAX_BENDING_LENGTH_M = 0.035
# The magnitudes of these two ranges get a random sign.
_PAD_SIZE_CHANGE_RANGE = (0.1, 0.25)
_DEPTH_BIAS_RANGE_M = (0.004, 0.01)
_TOOL_OFFSET_RANGE_M = (0.005, 0.01)
_DEPTH_PATCH_FRACTION_RANGE = (0.04, 0.08)
_SKY_STRENGTH_RANGE = (0.4, 0.65)
_SUN_STRENGTH_RANGE = (2.7, 3.5)
_SUN_ELEVATION_RANGE_RAD = np.radians([20, 35])
# The sun is on the camera's side of the wall.
_SUN_AZIMUTH_RANGE_RAD = np.radians([-170, -10])
# The light multiplies red by 2 to this power, with a random sign, and divides blue by the same factor.
_COLOUR_CAST_RANGE_STOPS = (0.2, 0.4)


@dataclass(frozen=True)
class StationShift:
    """These differences are the same in every trial on one shifted station."""

    thickness_factor: float
    stiffness_factor: float
    pad_width_factor: float
    pad_length_factor: float
    # In the flange frame, and across the tool's axis, because touching the table calibrates a tool's length.
    tool_offsets_m: dict[Side, np.ndarray]
    depth_errors: DepthErrors
    light: Lighting
    light_colour: np.ndarray

    @classmethod
    def from_seed(cls, shift_seed: int) -> StationShift:
        """Return the differences of the station whose file has `shift_seed`."""
        rng = make_rng("station shift", shift_seed)
        return cls(
            thickness_factor=rng.uniform(*_THICKNESS_FACTOR_RANGE),
            stiffness_factor=rng.uniform(*_STIFFNESS_FACTOR_RANGE),
            pad_width_factor=1 + _sample_signed_value(_PAD_SIZE_CHANGE_RANGE, rng),
            pad_length_factor=1 + _sample_signed_value(_PAD_SIZE_CHANGE_RANGE, rng),
            tool_offsets_m={side: _sample_tool_offset_m(rng) for side in SIDES},
            depth_errors=DepthErrors(
                _sample_signed_value(_DEPTH_BIAS_RANGE_M, rng), rng.uniform(*_DEPTH_PATCH_FRACTION_RANGE)
            ),
            light=_sample_window_light(rng),
            light_colour=2 ** (_sample_signed_value(_COLOUR_CAST_RANGE_STOPS, rng) * np.array([1, 0, -1])),
        )

    def shift_fabric(self, fabric: Fabric) -> Fabric:
        """Return a thicker and stiffer `fabric` of the same bulk density, within the solver's limits."""
        thickness_m = min(self.thickness_factor * fabric.thickness_m, _MAX_THICKNESS_M)
        shifted = replace(
            fabric,
            thickness_m=thickness_m,
            stiffness=self.stiffness_factor * fabric.stiffness,
            density_kg_m2=fabric.density_kg_m2 * thickness_m / fabric.thickness_m,
        )
        max_stiffness_ratio = (_MAX_BENDING_LENGTH_M / shifted.bending_length_m) ** 3
        return replace(shifted, stiffness=shifted.stiffness * min(max_stiffness_ratio, 1))

    def shift_variation(self, variation: CellVariation) -> CellVariation:
        """Return `variation` with this station's tools, depth errors and light."""
        channel_gains = variation.camera.channel_gains * self.light_colour
        camera = replace(variation.camera, depth_errors=self.depth_errors, channel_gains=channel_gains)
        return replace(variation, station=self._shift_tools(variation.station), camera=camera, light=self.light)

    def _shift_tools(self, station: Station) -> Station:
        mounts = {str(side): self._shift_mount(getattr(station, side), side) for side in SIDES}
        return station.model_copy(update={**mounts, "jaws": self._shift_jaws(station.jaws)})

    def _shift_mount(self, mount: ArmMount, side: Side) -> ArmMount:
        tool_offset_m = mount.tool_offset_m + self.tool_offsets_m[side]
        return mount.model_copy(update={"tool_offset_m": tuple(tool_offset_m.tolist())})

    def _shift_jaws(self, jaws: GripperGeometry) -> GripperGeometry:
        """Return `jaws` with pads of another size, which end at the same fingertips."""
        pad_length_m = min(self.pad_length_factor * jaws.pad_length_m, jaws.finger_length_m)
        return jaws.model_copy(
            update={
                "pad_width_m": self.pad_width_factor * jaws.pad_width_m,
                "pad_length_m": pad_length_m,
                "flange_to_pads_m": jaws.flange_to_pads_m + (jaws.pad_length_m - pad_length_m) / 2,
            }
        )


def _sample_signed_value(magnitude_range: tuple[float, float], rng: np.random.Generator) -> float:
    return float(rng.choice([-1, 1]) * rng.uniform(*magnitude_range))


def _sample_tool_offset_m(rng: np.random.Generator) -> np.ndarray:
    angle_rad = rng.uniform(0, 2 * np.pi)
    return rng.uniform(*_TOOL_OFFSET_RANGE_M) * np.array([np.cos(angle_rad), np.sin(angle_rad), 0])


def _sample_window_light(rng: np.random.Generator) -> Lighting:
    """Return a low, strong sun and a dim sky, whose strengths lie outside those of the training images."""
    azimuth_rad = rng.uniform(*_SUN_AZIMUTH_RANGE_RAD)
    elevation_rad = rng.uniform(*_SUN_ELEVATION_RANGE_RAD)
    return Lighting(
        sky_strength=rng.uniform(*_SKY_STRENGTH_RANGE),
        sky_rotation_rad=azimuth_rad,
        sun_direction=(np.cos(azimuth_rad), np.sin(azimuth_rad), np.tan(elevation_rad)),
        sun_strength=rng.uniform(*_SUN_STRENGTH_RANGE),
    )
