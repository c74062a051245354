"""Define the plan format: picks and places in canonical coordinates, valid for any garment of a class in any pose."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from foldline.core.config import Settings, find_closest_match, parse_settings
from foldline.core.errors import InputError
from foldline.core.io.files import read_json, write_json
from foldline.garments.garment import GARMENT_CLASSES

SHIPPED_PLAN_DIRECTORY = Path(__file__).parents[1] / "shipped/plans"
MAX_STEPS = 50
# A move is lengthwise if its component along the garment exceeds this multiple of its component across it.
_LENGTHWISE_SLOPE = 3
_UnitInterval = Annotated[float, Field(ge=0, le=1)]


class PlanPoint(Settings):
    """A plan point is a pick or place in canonical coordinates, with the probability of the match that produced it."""

    region: str = ""
    canonical: tuple[_UnitInterval, _UnitInterval]
    probability: _UnitInterval = 1.0


class PlanStep(Settings):
    """A plan step is one pick-and-place action of one or two grippers.

    Each pick moves to the position that the fabric of its place point has when the step begins.
    """

    picks: Annotated[list[PlanPoint], Field(min_length=1, max_length=2)]
    places: list[PlanPoint]
    # Whether the step goes straight across the garment. Each place is then level with its pick, for any sleeve cut.
    across: bool = False

    @model_validator(mode="after")
    def _validate_moves(self) -> Self:
        if len(self.places) != len(self.picks):
            raise ValueError(
                f"there are {len(self.picks)} picks and {len(self.places)} places. Give one place for each pick"
            )
        if self.across and self.is_lengthwise:
            raise ValueError("the step runs along the garment, so it cannot go straight across. Set `across` to false")
        return self

    @property
    def is_lengthwise(self) -> bool:
        """Return whether any move runs mostly along the garment, so that levelling it would leave little motion."""
        moves = zip(self.picks, self.places, strict=True)
        distances = np.abs([np.subtract(pick.canonical, place.canonical) for pick, place in moves])
        return bool((distances[:, 1] > _LENGTHWISE_SLOPE * distances[:, 0]).any())

    def locate_action(self, locate: Callable[[list[tuple[float, float]]], np.ndarray], down: np.ndarray) -> np.ndarray:
        """Return the picks and places (2 x grippers x 2) on a garment whose length runs along the unit vector `down`.

        `locate` maps canonical coordinates to positions on that garment.
        """
        picks = locate([target.canonical for target in self.picks])
        places = locate([target.canonical for target in self.places])
        levelling_offsets = np.where(self.across, np.outer((places - picks) @ down, down), 0)
        return np.array([picks, places - levelling_offsets])


class Plan(Settings):
    """A plan is a sequence of pick-and-place steps for one garment class."""

    format: Literal["foldline.plan/1"] = "foldline.plan/1"
    garment: str = "shirt"
    # Whether the garment is flattened first.
    smooth: bool = False
    steps: Annotated[list[PlanStep], Field(max_length=MAX_STEPS)]

    @model_validator(mode="after")
    def _validate_garment_and_steps(self) -> Self:
        if self.garment not in GARMENT_CLASSES:
            closest_name = find_closest_match(self.garment, GARMENT_CLASSES)
            raise ValueError(f"there is no garment '{self.garment}'. The nearest is '{closest_name}'")
        if not self.steps and not self.smooth:
            raise ValueError("there is no step. Add one to `steps`, or set `smooth` to true")
        return self

    def get_grasp_pair(self) -> list[tuple[float, float]]:
        """Return the canonical coordinates of the first step's two picks, for folding a shirt in the air."""
        if self.garment != "shirt" or not self.steps or len(self.steps[0].picks) != 2:
            raise InputError("Folding in the air needs a shirt's plan whose first step has two picks. Use such a plan.")
        return [pick.canonical for pick in self.steps[0].picks]

    def save(self, path: Path) -> None:
        """Write the plan to `path` as JSON."""
        write_json(path, self.model_dump())


def read_plan(path: Path) -> Plan:
    """Return the validated plan from the JSON file `path`, which may also be the name of a shipped plan."""
    if not path.exists() and not path.suffix:
        names = sorted(shipped_path.stem for shipped_path in SHIPPED_PLAN_DIRECTORY.glob("*.json"))
        if str(path) not in names:
            raise InputError(f"There is no plan '{path}'. Give a file, or one of {', '.join(names)}.")
        path = SHIPPED_PLAN_DIRECTORY / f"{path}.json"
    return parse_settings(Plan, read_json(path), str(path))
