"""Validate the keyword arguments of the environments, and build the trial that they describe."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from foldline.cell.station_config import load_station
from foldline.core.config import Settings, read_yaml
from foldline.core.errors import InputError
from foldline.core.seeds import Split
from foldline.datasets.garment_selection import resolve_garment
from foldline.garments.garment import GarmentSettings
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.settings import PolicySettings
from foldline.trials.in_air_task import InAirTask
from foldline.trials.observations import ObservationRendererName
from foldline.trials.recording import DEFAULT_IMAGE_SIZE_PX
from foldline.trials.task import Trial
from foldline.workspace.context import parse_shared_params, read_section
from foldline.workspace.template import TEMPLATE

Flag = Annotated[bool, Field(strict=True)]


class EnvOptions(Settings):
    """These settings are the keyword arguments of `gymnasium.make`."""

    task: Literal["fold", "hang"]
    control: Literal["joints", "tools", "pick_and_place"] = "joints"
    renderer: ObservationRendererName = "rasteriser"
    image_size_px: Annotated[int, Field(ge=32, le=1024, strict=True)] = DEFAULT_IMAGE_SIZE_PX
    touch: Flag = True
    depth: Flag = False
    ground_truth: Flag = False
    # A type, or the path of a garment file.
    garment: str | Path = "shirt"
    split: Split = "test"
    # A station file, which supplies only the layout. The default is that of `workspace`.
    station: Path | None = None
    # The workspace whose params.yaml applies. The working directory has no effect.
    workspace: Path = TEMPLATE
    # Whether the limits on grasp attempts and robot time end an episode.
    enforce_limits: Flag = True
    render_mode: Literal["rgb_array"] | None = None

    def make_trial(self) -> Trial:
        """Return the simulated trial that these options describe. Raise InputError if a file is invalid."""
        params = read_yaml(self.workspace / "params.yaml") or {}
        station = load_station(self.station or self.workspace / parse_shared_params(params).station)
        station = station.model_copy(update={"kind": "simulated", "devices": None, "physical": None})
        if self.task == "hang" and station.peg is None:
            raise InputError(f"The station '{station.name}' has no peg. Add one to its file.")
        garment_type, garment_file = resolve_garment(self.garment, station, "garment")
        return Trial(
            station,
            bundles={},
            policy_settings=read_section(self.workspace, "policy", PolicySettings),
            task=InAirTask(make_goal(self.task), garment_type, garment_file),
            split=self.split,
            garment_settings=read_section(self.workspace, "garments", GarmentSettings),
        )
