"""Run a simulated trial as a stream of fixed-rate actions, and record it.

The actions drive the controller of the Gymnasium environments, so replaying them there reproduces the trial exactly.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from foldline.cell.action_layout import CONTROL_PERIOD_S
from foldline.cell.cell import Cell
from foldline.cell.servo import JointServo
from foldline.cell.servo_devices import ActionSampler
from foldline.cloth.simulation import FRAME_S
from foldline.core.errors import SolverError
from foldline.core.seeds import make_rng
from foldline.sim.world import World
from foldline.trials.observations import (
    CAMERA_IMAGE_NAME,
    SimulatedObservationCamera,
    read_joint_vector,
    read_tool_poses,
    read_touch_images,
)
from foldline.trials.recording import RECORDED_IMAGE_SIZE_PX, RecordingWriter

_FRAMES_PER_PERIOD = round(CONTROL_PERIOD_S / FRAME_S)


class SimulatedRecorder:
    """This recorder provides `policy_cell`, whose commands become actions that it executes on `cell` in `world`.

    `policy_cell` moves only within `record_trial`. `seed` determines the noise of the images.
    """

    def __init__(self, cell: Cell, world: World, seed: int) -> None:
        self._cell = cell
        self._world = world
        self._servo = JointServo(cell)
        self._sampler = ActionSampler(replace(world.get_devices(), clock=cell.clock, camera=cell.camera))
        self._camera = SimulatedObservationCamera(
            world, RECORDED_IMAGE_SIZE_PX, "rasteriser", make_rng("observation", seed)
        )
        self.policy_cell = Cell(cell.station, self._sampler.devices)

    @contextmanager
    def record_trial(self, trial_directory: Path) -> Iterator[None]:
        """Yield while one action is executed in each control period, and recorded in `trial_directory`."""
        with RecordingWriter(trial_directory) as writer:

            def handle_frame(frame_index: int) -> None:
                if frame_index % _FRAMES_PER_PERIOD == 0:
                    self._execute_action(writer)

            with self._world.report_frames(handle_frame):
                yield
                # The trial is evaluated where a replay of its last action ends.
                with suppress(SolverError):
                    self._cell.clock.sleep(-self._world.frame_count % _FRAMES_PER_PERIOD * FRAME_S)

    def _execute_action(self, writer: RecordingWriter) -> None:
        cell = self._cell
        action = self._sampler.sample_action()
        images = {CAMERA_IMAGE_NAME: self._camera.render_colour(), **read_touch_images(cell, RECORDED_IMAGE_SIZE_PX)}
        writer.add_frame(cell.clock.get_time_s(), read_joint_vector(cell), read_tool_poses(cell), action, images)
        self._servo.send_action(action)
