"""Test that killed flows and failed writes lose no grasps and corrupt no champions."""

import json
import resource
import subprocess
import time
from functools import partial
from typing import NamedTuple

import pytest

from foldline.core.io.files import find_shards
from foldline.core.seeds import make_rng
from foldline.datasets.grasps.batches import read_tactile_sequence
from tests.process_helpers import edit_yaml, kill_process_tree, wait_until

pytestmark = pytest.mark.slow


class FlowPhase(NamedTuple):
    """A phase starts when `marker` appears in the log or the process list, and is killed within `max_delay_s`."""

    command: tuple
    marker: str
    max_delay_s: float


COLLECT_COMMAND = ("python", "flows/collect.py")
RETRAIN_COMMAND = ("python", "flows/retrain.py", 0)
COLLECTION = FlowPhase(COLLECT_COMMAND, "Acquired station 'simulated'", 9)
DATA_TRACKING = FlowPhase(COLLECT_COMMAND, "dvc --wait-for-lock add", 1.6)
TRAINING = FlowPhase(RETRAIN_COMMAND, "stages/finetune.py", 5)
PROMOTION = FlowPhase(RETRAIN_COMMAND, "Task run 'report' - Finished", 2.5)


def has_reached_phase(process, log_path, phase):
    assert process.poll() is None, log_path.read_text()[-3000:]
    commands = subprocess.run(["ps", "-o", "args=", "-g", str(process.pid)], capture_output=True, text=True).stdout
    return phase.marker in commands + log_path.read_text()


def run_with_file_size_limit(workspace, limit_bytes, *command):
    """Run `command` in `workspace` with files limited to `limit_bytes`, and return its exit status.

    The limit makes writes fail partway through, as a full disk does.
    """
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit_bytes, limit_bytes))
    return workspace.start(*command, preexec_fn=set_limit).wait()


def test_killed_flows_keep_grasps_and_champions_intact(trained_workspace):
    workspace = trained_workspace
    rng = make_rng("kills")
    log_path = workspace.directory.with_name("flow.log")
    initial_hashes = workspace.hash_champions()
    edit_yaml(workspace.directory / "robot_jobs/jobs/collect.yaml", grasps=4, per_shirt=4)

    known_grasps = set()
    phases = [phase for phase in (COLLECTION, DATA_TRACKING, TRAINING, PROMOTION) for _ in range(5)]
    for index, phase in enumerate(phases):
        if phase is TRAINING:
            edit_yaml(workspace.directory / "params.yaml", finetune__train__steps=31 + index)
        process = workspace.start(*phase.command, log=log_path.open("w"), start_new_session=True)
        wait_until(partial(has_reached_phase, process, log_path, phase))
        time.sleep(rng.uniform(0, phase.max_delay_s))
        known_grasps.update(workspace.hash_grasps())
        if process.poll() is None:
            kill_process_tree(process)
        assert known_grasps <= set(workspace.hash_grasps())
        assert all(map(read_tactile_sequence, find_shards(workspace.directory / "data/batches")))
        # This fails if a champion is incomplete.
        workspace.hash_champions()

    workspace.run(*COLLECT_COMMAND)
    workspace.run(*RETRAIN_COMMAND)
    assert len(known_grasps) > 15
    assert known_grasps <= set(workspace.hash_grasps())
    assert workspace.hash_champions()["affordance"] != initial_hashes["affordance"]
    assert not workspace.run("git", "status", "--porcelain")
    assert json.loads(workspace.run("dvc", "status", "-c", "--json")) == {}


def test_full_disk_keeps_grasps_and_champions_intact(trained_workspace):
    workspace = trained_workspace
    workspace.run(*COLLECT_COMMAND)
    grasp_hashes = workspace.hash_grasps()
    initial_hashes = workspace.hash_champions()
    assert run_with_file_size_limit(workspace, 20_000, *COLLECT_COMMAND) != 0
    assert run_with_file_size_limit(workspace, 3000, "python", "flows/retrain.py") != 0
    assert workspace.hash_grasps() == grasp_hashes
    assert workspace.hash_champions() == initial_hashes

    workspace.run("python", "-c", "from foldline.workspace.repository import *; run_dvc(Path(), 'repro')")
    for limit_bytes in (100, 100_000):
        assert run_with_file_size_limit(workspace, limit_bytes, "foldline", "models", "promote") != 0
        assert workspace.hash_champions() == initial_hashes

    workspace.run("python", "flows/retrain.py")
    assert workspace.hash_grasps() == grasp_hashes
    assert workspace.hash_champions()["affordance"] != initial_hashes["affordance"]
