"""Run one trial on the emulators that the calling test serves. The arguments are a station file and a trial directory.

The `__main__` guard is omitted on purpose. The devices run on the wall clock, as a physical station's do.
"""

import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from foldline.bringup.emulated_cell import Rehearsal
from foldline.bringup.session import open_session
from foldline.bringup.station_lease import StationLease, acquire_station
from foldline.cell.station_config import load_station
from foldline.core.errors import FoldlineError
from foldline.perception.models import PolicyModels
from foldline.policies.decision import Decision
from foldline.policies.settings import PolicySettings
from foldline.skills.manipulator import Manipulator
from foldline.trials.station_environment import run_station_trials
from foldline.trials.task import Trial
from tests.bringup.helpers import start_sweep

station_path, trial_directory = map(Path, sys.argv[1:])
station = load_station(station_path)


class SweepPolicy:
    """This policy moves both arms, and prints an empty line once they have started."""

    strategy = None
    attempts = 0

    def __init__(self, cell):
        self._cell = cell

    def run(self, on_decision):
        on_decision(Decision(0.0, "picking", "start"))
        start_sweep(self._cell)
        print(flush=True)
        self._cell.wait_for_motion()


class SweepTask:
    """This task runs `SweepPolicy` and has no success criterion."""

    name = "sweep"
    starts_crumpled = False
    rest_time_s = 0.0
    snapshot_states = ()

    def get_record_fields(self):
        return {}

    def create_policy(self, trial, cell, models, seed):
        return SweepPolicy(cell)


class BlankCameraRehearsal(Rehearsal):
    """This rehearsal supplies a Kinect stub with empty depth images, and needs no emulator or renderer process."""

    def get_snapshot(self):
        return object()

    def render_depth_mm(self, snapshot):
        return np.zeros((1080, 1920), np.uint16)


class BlankCameraLease(StationLease):
    """This lease has no rehearsal of its own, and only replaces the Kinect SDK."""

    libraries = BlankCameraRehearsal(station).libraries


def replace_function(owner, function, replacement):
    setattr(owner, function.__name__, replacement)


with trial_directory.with_name("executions").open("a") as executions:
    print(__name__, file=executions)

lease = BlankCameraLease(station, lambda *_: "")
replace_function(sys.modules[open_session.__module__], acquire_station, lambda *_: nullcontext(lease))
replace_function(Manipulator, Manipulator.drop_garment, lambda _: None)
replace_function(PolicyModels, PolicyModels.load, lambda _: SimpleNamespace(touch=None))
try:
    run_station_trials(Trial(station, {}, PolicySettings(), SweepTask()), {0: trial_directory}, None)
except FoldlineError as error:
    sys.exit(str(error))
