"""Test the pipeline on a Ray cluster of two nodes on loopback."""

import os
import secrets
import shutil
import sys

import psutil
import pytest

from foldline.core.io.files import compute_content_hash
from tests.process_helpers import WorkspaceShell, edit_yaml, kill_process_tree, make_environment, wait_until

pytestmark = pytest.mark.slow
RAY_VARIABLES = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "token"}
# The head node's API server queries cloud metadata endpoints even with usage reports off, so it is never started.
CLUSTER_SCRIPT = """
import sys
from ray._private.node import Node
from ray.cluster_utils import Cluster

Node.start_api_server = lambda *_, **__: None
cluster = Cluster()
for _ in range(2):
    cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False, object_store_memory=10**8)
open(sys.argv[1], "w").write(cluster.address)
input()
"""


def find_ray_workers(cluster):
    return [process for process in cluster.children(recursive=True) if process.name().startswith("ray::_run_in")]


def collect_batch(workspace):
    summary = workspace.run_foldline_json("collect", "--grasps", 4, "--per-shirt", 2)
    return workspace.directory / summary["batch"]


def run_fold_trials(workspace):
    """Run two trials in `workspace`, and return the path of the second one's final state."""
    summary = workspace.run_foldline_json("imitate", "single-fold", "--trials", 2, "--no-video")
    return workspace.directory / summary["trials"][1]["folder"] / "final.npz"


def test_cluster_results_match_local_results_after_worker_is_killed(tmp_path):
    environment = make_environment(tmp_path, 0) | RAY_VARIABLES | {"RAY_AUTH_TOKEN": secrets.token_hex()}
    shell = WorkspaceShell(tmp_path, environment)
    shell.run("foldline", "init", "local", "--profile", "smoke")
    local = WorkspaceShell(tmp_path / "local", environment)
    distributed = WorkspaceShell(shutil.copytree(local.directory, tmp_path / "ray"), environment)
    address_path = tmp_path / "address"
    log_path = tmp_path / "log"
    read_descriptor, write_descriptor = os.pipe()
    cluster = shell.start(sys.executable, "-c", CLUSTER_SCRIPT, address_path, stdin=read_descriptor)

    def is_rendering_on_both_nodes():
        has_shards = any(distributed.directory.glob("scratch/render/[!.l]*"))
        return has_shards and len(find_ray_workers(cluster)) == 2

    try:
        address = wait_until(lambda: address_path.exists() and address_path.read_text(), 60)
        assert address.startswith("127.0.0.1:")
        edit_yaml(distributed.directory / "params.yaml", cluster=address)
        dvc_process = distributed.start("dvc", "repro", "render", log=log_path.open("w"))
        wait_until(lambda: dvc_process.poll() is not None or is_rendering_on_both_nodes())
        assert len({worker.ppid() for worker in find_ray_workers(cluster)}) == 2, log_path.read_text()
        psutil.Process.kill(find_ray_workers(cluster)[0])
        assert dvc_process.wait(300) == 0, log_path.read_text()
        batches = (collect_batch(local), collect_batch(distributed))
        final_states = (run_fold_trials(local), run_fold_trials(distributed))
    finally:
        kill_process_tree(cluster)
        os.close(write_descriptor)

    local.run("dvc", "repro", "render")
    views = (local.directory / "data/views", distributed.directory / "data/views")
    for local_path, distributed_path in (views, batches, final_states):
        assert compute_content_hash(local_path) == compute_content_hash(distributed_path) != compute_content_hash()
