"""These helpers support the tests that run the real drivers against emulators on loopback."""

from pathlib import Path

from foldline.cell.tool_poses import get_home_pose, make_tool_pose
from foldline.core.gripper import SIDES
from foldline.sim.emulators.server import CellEmulator

SCRIPT_DIRECTORY = Path(__file__).with_name("scripts")


def get_reports(rehearsal, key):
    """Return the ground-truth value of `key` in the emulator of `rehearsal`, for the left and the right side."""
    return [rehearsal.call_method(CellEmulator.get_report, side)[key] for side in SIDES]


def assert_nothing_was_sent(rehearsal):
    assert get_reports(rehearsal, "upload_count") == [0, 0]
    assert get_reports(rehearsal, "gripper_command_count") == [0, 0]


def start_sweep(cell):
    """Start moving both arms of `cell` away from their home poses and back."""
    cell.start_motion(
        {
            side: [
                make_tool_pose(side, get_home_pose(cell.station, side)[:3, 3] + (0, -0.3, 0.25)),
                get_home_pose(cell.station, side),
            ]
            for side in SIDES
        }
    )
