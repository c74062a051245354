"""Record a trial on a real station at a fixed rate, from background threads that only read the devices."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from foldline.cell.action_layout import CONTROL_PERIOD_S, JOINT_COUNT, pack_joint_vector
from foldline.cell.cell import Cell
from foldline.core.errors import DeviceError
from foldline.core.gripper import SIDES
from foldline.trials.observations import (
    CAMERA_IMAGE_NAME,
    crop_square_image,
    read_joint_vector,
    read_tool_poses,
    read_touch_images,
)
from foldline.trials.recording import RECORDED_IMAGE_SIZE_PX, RecordingWriter

_POLL_INTERVAL_S = 0.004
_IS_JOINT = np.tile(np.arange(JOINT_COUNT + 1) < JOINT_COUNT, len(SIDES))


@contextmanager
def record_station_trial(cell: Cell, read_colour: Callable[[], np.ndarray], trial_directory: Path) -> Iterator[None]:
    """Yield while the state of `cell`, and the RGB images from `read_colour`, are recorded in `trial_directory`.

    A device fault ends the recording, and is left to the cell to report. Any other error is raised on exit.
    """
    with RecordingWriter(trial_directory) as writer, ThreadPoolExecutor(2, "recorder") as pool:
        sampler = _StationSampler(cell, read_colour, writer)
        futures = [pool.submit(sampler.refresh_camera_image), pool.submit(sampler.write_frames)]
        try:
            yield
        finally:
            sampler.stop_event.set()
    for future in futures:
        future.result()


def complete_previous_actions(rows: list[dict[str, np.ndarray]]) -> None:
    """Update the actions of the two rows before the last of `rows`, from the last row's state and gripper commands.

    As in simulation, an action's joint angles are those of one and a half periods later, and its gripper commands are
    those at the end of its period.
    """
    if len(rows) >= 2:
        rows[-2]["action"] = rows[-1]["action"].copy()
    if len(rows) >= 3:
        rows[-3]["action"][_IS_JOINT] = (rows[-2]["state"] + rows[-1]["state"])[_IS_JOINT] / 2


class _StationSampler:
    """This class samples `cell` into `writer`. The camera has a thread of its own, so that it delays no state."""

    def __init__(self, cell: Cell, read_colour: Callable[[], np.ndarray], writer: RecordingWriter) -> None:
        self.stop_event = threading.Event()
        self._cell = cell
        self._clock = cell.clock
        self._read_colour = read_colour
        self._writer = writer
        self._camera_image = crop_square_image(read_colour(), RECORDED_IMAGE_SIZE_PX)

    def refresh_camera_image(self) -> None:
        with self._stop_on_exit():
            next_time_s = self._clock.get_time_s()
            while self._wait_until(next_time_s):
                next_time_s = self._clock.get_time_s() + CONTROL_PERIOD_S / 2
                self._camera_image = crop_square_image(self._read_colour(), RECORDED_IMAGE_SIZE_PX)

    def write_frames(self) -> None:
        with self._stop_on_exit():
            start_s = self._clock.get_time_s()
            # After a delay, frames are written back to back until their count matches the time again.
            while self._wait_until(start_s + len(self._writer.rows) * CONTROL_PERIOD_S):
                self._write_frame()

    def _write_frame(self) -> None:
        cell = self._cell
        time_s = self._clock.get_time_s()
        state = read_joint_vector(cell)
        tool_poses = read_tool_poses(cell)
        action = pack_joint_vector(cell.get_joints_rad(), {side: cell.is_gripper_closed(side) for side in SIDES})
        images = {CAMERA_IMAGE_NAME: self._camera_image, **read_touch_images(cell, RECORDED_IMAGE_SIZE_PX)}
        self._writer.add_frame(time_s, state, tool_poses, action, images)
        complete_previous_actions(self._writer.rows)

    def _wait_until(self, time_s: float) -> bool:
        """Block until the clock reaches `time_s` and return True, or return False once `stop_event` is set."""
        while self._clock.get_time_s() < time_s and not self.stop_event.is_set():
            self.stop_event.wait(_POLL_INTERVAL_S)
        return not self.stop_event.is_set()

    @contextmanager
    def _stop_on_exit(self) -> Iterator[None]:
        try:
            with suppress(DeviceError):
                yield
        finally:
            self.stop_event.set()
