"""Define the `left` and `right` sections of a station file, and build the arms that they describe."""

from functools import cache
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, InstanceOf, field_validator, model_validator
from scipy.spatial.transform import Rotation

from foldline.core.config import Settings, find_closest_match
from foldline.core.geometry.transforms import make_pose
from foldline.core.gripper import GripperGeometry
from foldline.kinematics import ur
from foldline.kinematics.arm import MountedArm
from foldline.kinematics.arm_description import ArmDescription
from foldline.kinematics.catalogue import describe_catalogue_arm, list_catalogue_models
from foldline.kinematics.height_map import HeightMap

Point = tuple[float, float, float]
# The ranges of all settings admit any plausible cell, and reject millimetres, centimetres or degrees given by mistake.
Coordinate = Annotated[float, Field(ge=-5, le=5)]
Position = tuple[Coordinate, Coordinate, Coordinate]
Angle = Annotated[float, Field(ge=-360, le=360)]
ToolOffset = Annotated[float, Field(ge=-0.1, le=0.1)]
# Dumps omit these optional keys, because the hash of a real station's dump identifies its proven runs.
OMITTED_IF_UNSET = Field(exclude_if=lambda value: value is None)


class ArmMount(Settings):
    """A mount specifies an arm, by its model or a URDF file, and the pose of its base in the world frame."""

    model: Annotated[str | None, OMITTED_IF_UNSET] = None
    base_m: Position
    yaw_deg: Angle
    # Pitch and roll.
    tilt_deg: tuple[Angle, Angle] = (0, 0)
    # The pads' offset from their nominal position in `jaws`, in the flange frame.
    tool_offset_m: tuple[ToolOffset, ToolOffset, ToolOffset] = (0, 0, 0)
    # The position of the idle tool. None derives it.
    home_m: Annotated[Position | None, OMITTED_IF_UNSET] = None
    # The catalogue has no shapes or speeds, so its models need these.
    link_radius_m: Annotated[float | None, Field(ge=0.01, le=0.3), OMITTED_IF_UNSET] = None
    max_joint_speed_rad_s: Annotated[float | None, Field(ge=0.02, le=30), OMITTED_IF_UNSET] = None
    # In a station file, the path is relative to that file.
    urdf: Annotated[Path | None, OMITTED_IF_UNSET] = None
    flange_link: Annotated[str | None, OMITTED_IF_UNSET] = None
    # Set from the file `urdf`, by `load_station`.
    urdf_description: Annotated[InstanceOf[ArmDescription] | None, Field(exclude=True)] = None
    # Set from the controller and from `calibrate surface`.
    factory_kinematics: Annotated[ur.DHParameters | None, Field(exclude=True)] = None
    height_map: Annotated[HeightMap | None, Field(exclude=True)] = None

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: str | None) -> str | None:
        if model is None or model in ur.MODELS or model in list_catalogue_models():
            return model
        raise ValueError(f"The nearest valid value is '{find_closest_match(model, list_catalogue_models())}'")

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.model is None) == (self.urdf is None):
            raise ValueError("give either 'model' or 'urdf'")
        if self.flange_link is not None and self.urdf is None:
            raise ValueError("flange_link applies only with 'urdf'. Remove it")
        is_in_catalogue = self.model is not None and self.model not in ur.MODELS
        for key in ("link_radius_m", "max_joint_speed_rad_s"):
            if is_in_catalogue and getattr(self, key) is None:
                raise ValueError(f"the model '{self.model}' needs {key}. Take it from the arm's data sheet")
            if not is_in_catalogue and getattr(self, key) is not None:
                raise ValueError(f"{key} does not apply to a {self.model or 'URDF file'}, which has its own. Remove it")
        return self

    @property
    def description(self) -> ArmDescription | None:
        """Return the description of an arm from a URDF file or from the catalogue, or None for a built-in model."""
        if self.model is None:
            if self.urdf_description is None:
                raise ValueError("a station with 'urdf' must be read by load_station")
            return self.urdf_description
        if self.model in ur.MODELS:
            return None
        return describe_catalogue_arm(self.model, self.link_radius_m, self.max_joint_speed_rad_s)


@cache
def build_mounted_arm(mount: ArmMount, jaws: GripperGeometry) -> MountedArm:
    """Return the arm that `mount` specifies, with a gripper of geometry `jaws`."""
    rotation = Rotation.from_euler("ZYX", (mount.yaw_deg, *mount.tilt_deg), degrees=True).as_matrix()
    flange_from_tool = make_pose(np.add(mount.tool_offset_m, (0, 0, jaws.flange_to_pads_m)))
    world_from_base = make_pose(mount.base_m, rotation)
    description = mount.description
    model = str(mount.model) if description is None else description.name
    return MountedArm(
        model, world_from_base, flange_from_tool, jaws, mount.factory_kinematics, mount.height_map, description
    )
