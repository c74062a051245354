"""Execute the environments' pick-and-place actions with the skills of the shipped policies."""

import numpy as np
from gymnasium.spaces import Box

from foldline.cell.cell import Cell
from foldline.cell.commands import CellCommand
from foldline.cell.station_config import Station, get_outward_sign
from foldline.cell.tool_poses import make_tool_pose
from foldline.core.errors import UnsafeMotionError
from foldline.core.geometry.transforms import translate_pose
from foldline.core.gripper import SIDES, Side
from foldline.perception.table_view import GarmentOnTable
from foldline.skills.hang_on_peg import hang_on_peg
from foldline.skills.manipulator import Manipulator
from foldline.skills.pick_and_place import carry_fabric, pick_fabric, release_and_retreat
from foldline.trials.in_air_criteria import REST_TIMES_S

_ARM_ELEMENT_COUNT = 5
_LIFT_HEIGHT_M = 0.15
_LIFT_SPEED_M_S = 0.25


class PickAndPlaceController:
    """This controller's action is, for each arm of `cell`, a flag to use it, a pick and a place on the table.

    For the `task` "hang", a last flag carries the fabric to the peg instead of the places.
    """

    def __init__(self, cell: Cell, task: str) -> None:
        self._cell = cell
        self._task = task
        self._manipulator = Manipulator(cell, touch=None)

    @staticmethod
    def make_action_space(station: Station, task: str) -> Box:
        """Return the space of actions for `task`, whose positions lie in the workspace of `station`."""
        bounds = []
        for flag, corner_m in zip((-1, 1), station.limits.workspace_m, strict=True):
            peg_flags = [flag] if task == "hang" else []
            bounds.append(np.array([flag, *corner_m[:2], *corner_m[:2]] * len(SIDES) + peg_flags, np.float32))
        return Box(bounds[0], bounds[1])

    def execute_action(self, action: np.ndarray) -> str | None:
        """Execute `action`, move the arms home, and wait for the garment to rest.

        Return the safety layer's message if it rejected a motion, in which case the garment is dropped. Raise
        UnsafeMotionError if the arms then cannot move home.
        """
        rows = action[: _ARM_ELEMENT_COUNT * len(SIDES)].astype(float).reshape(len(SIDES), -1)
        rows_by_side = {side: row for side, row in zip(SIDES, rows, strict=True) if row[0] > 0}
        picks_m = {side: row[1:3] for side, row in rows_by_side.items()}
        places_m = {side: row[3:5] for side, row in rows_by_side.items()}
        uses_peg = self._task == "hang" and action[-1] > 0
        message = None
        if uses_peg and len(picks_m) < len(SIDES):
            message = "Hanging on the peg needs both arms."
        elif picks_m:
            message = self._move_fabric(picks_m, None if uses_peg else places_m)
        self._cell.clock.sleep(REST_TIMES_S[self._task])
        return message

    def _move_fabric(self, picks_m: dict[Side, np.ndarray], places_m: dict[Side, np.ndarray] | None) -> str | None:
        """Grasp at `picks_m` and carry to `places_m`, or to the peg if that is None. Return any rejection message."""
        manipulator = self._manipulator
        observation = manipulator.observe_garment(colour=False)
        # Depth does not detect flat fabric, so the picks stand in for its extent.
        fabric_m = np.array(list(picks_m.values()))
        garment = GarmentOnTable(observation, fabric_m, fabric_m.mean(0))
        commands: list[CellCommand] = []
        try:
            with self._cell.report_commands(commands.append):
                pick_fabric(manipulator, garment, picks_m, lambda *_: None, places_m, max_attempts=1)
                if places_m is None:
                    self._lift_for_hanging()
                    hang_on_peg(manipulator)
                else:
                    carry_fabric(manipulator, places_m, fabric_m)
                    release_and_retreat(manipulator, list(picks_m))
        except UnsafeMotionError as error:
            if commands:
                manipulator.drop_garment()
            return str(error)
        return None

    def _lift_for_hanging(self) -> None:
        """Raise both tools to the hang height, side by side above the table's centre, at their current distance."""
        cell = self._cell
        half_span_m = cell.get_span_m() / 2
        waypoints = {
            side: [
                translate_pose(cell.get_tool_pose(side), (0, 0, _LIFT_HEIGHT_M)),
                make_tool_pose(side, (get_outward_sign(side) * half_span_m, 0, cell.station.hang_height_m)),
            ]
            for side in SIDES
        }
        cell.move_tools(waypoints, _LIFT_SPEED_M_S)
