"""This module describes each command that a cell sends to its arms and grippers."""

from dataclasses import dataclass
from typing import Literal

from foldline.core.gripper import Side


@dataclass(frozen=True)
class CellCommand:
    """This record describes one command that the safety layer has accepted."""

    # The time on the cell's clock.
    time_s: float
    arm: Side
    type: Literal["move", "open", "close"]
    # The goal and planned duration of a move. A move that is stopped early does not reach its goal.
    joints_rad: list[float] | None = None
    tool_position_m: list[float] | None = None
    duration_s: float | None = None
