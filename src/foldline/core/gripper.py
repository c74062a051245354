"""This module defines the geometry of a parallel gripper, and the grasp classes.

The tool frame lies at the centre of the pads: z points out of the fingers, and the jaws close along y.
"""

from enum import IntEnum
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from foldline.core.config import Settings

Side = Literal["left", "right"]
SIDES: tuple[Side, Side] = ("left", "right")


class GripperGeometry(Settings):
    """These settings define the dimensions of a parallel gripper.

    Widths are along x and thicknesses along y, except for the body, which is widest in the closing direction.
    """

    opening_m: Annotated[float, Field(ge=0.005, le=0.2, strict=True)] = 0.05
    pad_width_m: Annotated[float, Field(ge=0.005, le=0.1, strict=True)] = 0.024
    pad_length_m: Annotated[float, Field(ge=0.005, le=0.1, strict=True)] = 0.032
    finger_thickness_m: Annotated[float, Field(ge=0.001, le=0.08, strict=True)] = 0.012
    finger_length_m: Annotated[float, Field(ge=0.01, le=0.3, strict=True)] = 0.09
    flange_to_pads_m: Annotated[float, Field(ge=0.03, le=0.5, strict=True)] = 0.18
    # The box from the flange to the fingers. The defaults enclose a WSG-50 and a Robotiq 2F-85.
    body_width_m: Annotated[float, Field(ge=0.02, le=0.4, strict=True)] = 0.15
    body_thickness_m: Annotated[float, Field(ge=0.02, le=0.3, strict=True)] = 0.075
    # One finger with its tactile sensor's housing, from the pad's surface outwards.
    sensor_width_m: Annotated[float, Field(ge=0.005, le=0.15, strict=True)] = 0.04
    sensor_thickness_m: Annotated[float, Field(ge=0.001, le=0.1, strict=True)] = 0.04

    @model_validator(mode="after")
    def _check_finger_length(self) -> Self:
        max_length_m = self.flange_to_pads_m + self.fingertip_offset_m
        if not self.pad_length_m <= self.finger_length_m <= max_length_m:
            raise ValueError(
                f"finger_length_m is {self.finger_length_m}. It must be from pad_length_m ({self.pad_length_m}) to the "
                f"distance between the flange and the fingertips ({max_length_m:g})"
            )
        return self

    @property
    def fingertip_offset_m(self) -> float:
        """Return the distance along z from the tool frame to the fingertips."""
        return self.pad_length_m / 2


# A good grasp covers at least MIN_COVERAGE of the pad, and at most MAX_MULTILAYER_FRACTION of the covered area has
# more than MAX_LAYERS layers of fabric.
MIN_COVERAGE = 0.3
MAX_MULTILAYER_FRACTION = 0.5
MAX_LAYERS = 2


class GraspClass(IntEnum):
    """This enumeration classifies a grasp by the amount of fabric between the pads."""

    TOO_LITTLE = 0
    GOOD = 1
    TOO_MANY_LAYERS = 2
