"""These fixtures provide workspaces that share one real Prefect server on loopback."""

import json
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from foldline.affordance.finetuning import SIM2REAL, FinetuneSettings, load_network_and_prior, train_network_on_grasps
from foldline.core.io.files import find_shards
from foldline.datasets.grasps.batches import read_grasps
from foldline.learning.registry import get_shipped_bundle
from foldline.learning.training import TrainingRun, TrainSettings
from foldline.workspace.repository import get_state_path
from foldline.workspace.template import create_workspace
from tests.orchestration.helpers import FLOW_NAMES, PrefectWorkspace, omit_api_url
from tests.process_helpers import WorkspaceShell, edit_yaml, kill_process_tree, make_environment, wait_until

# Prefect is imported last, after the helpers have imported the package that disables its analytics.
# isort: split
from prefect import get_client
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="package")
def server_workspace(tmp_path_factory):
    """Yield the workspace `first`, whose `foldline serve` runs the shared server. `empty` is an unserved copy."""
    root = tmp_path_factory.mktemp("operations")
    port = find_free_port()
    environment = make_environment(root / "prefect", port)
    WorkspaceShell(root, environment).run("foldline", "init", "first", "--profile", "smoke")
    workspace = PrefectWorkspace(root / "first", environment)
    edit_yaml(
        workspace.directory / "params.yaml",
        operations__schedules=dict.fromkeys(FLOW_NAMES),
        operations__least_new_grasps=4,
        gate__trials=0,
        gate__confidence=0.8,
        policy__time_limit_s=1,
        collect__shirts__gate=4,
        collect__grasps_per_shirt=5,
        finetune__consistency_weight=20,
        finetune__train__learning_rate=0.01,
        finetune__train__steps=30,
    )
    edit_yaml(workspace.directory / "robot_jobs/jobs/collect.yaml", grasps=6, per_shirt=6)
    workspace.run("git", "commit", "-qam", "Reduce the workload")
    shutil.copytree(workspace.directory, root / "empty")

    log_path = root / "server.log"
    with log_path.open("w") as log:
        shell = WorkspaceShell(workspace.directory, omit_api_url(environment))
        process = shell.start("foldline", "serve", "--port", port, log=log)

    def is_serving():
        assert process.poll() is None, log_path.read_text()
        return "Serving" in log_path.read_text()

    try:
        wait_until(is_serving, 600)
        environment["PREFECT_API_AUTH_STRING"] = get_state_path(workspace.directory, "password").read_text()
        yield workspace
    finally:
        kill_process_tree(process)


@pytest.fixture(scope="package")
def empty_template(server_workspace):
    return PrefectWorkspace(server_workspace.directory.with_name("empty"), server_workspace.environment)


@pytest.fixture(scope="package")
def trained_template(empty_template):
    """Return a workspace after one pipeline run. Its affordance champion was trained on inverted gate labels."""
    directory = shutil.copytree(empty_template.directory, empty_template.directory.with_name("trained"))
    workspace = PrefectWorkspace(directory, empty_template.environment)
    workspace.run("dvc", "repro", "collect")

    models_directory = directory.with_name("inverted")
    network, prior = load_network_and_prior(get_shipped_bundle("affordance"))
    gate_grasps = read_grasps(find_shards(directory / "data/grasps/gate"))
    inverted_grasps = gate_grasps | {"grasp": gate_grasps["grasp"] != 1}
    settings = FinetuneSettings(consistency_weight=0, train=TrainSettings(steps=50, batch_size=10))
    train_network_on_grasps(
        network, prior, inverted_grasps, {}, settings, TrainingRun("", 0, models_directory / "checkpoint")
    )
    prior.save(models_directory / "affordance" / SIM2REAL)
    network.save(models_directory / "affordance")

    workspace.run("foldline", "models", "promote", "affordance", "--from", models_directory)
    workspace.run("dvc", "repro")
    return workspace


@pytest.fixture
def trained_workspace(trained_template, tmp_path):
    return trained_template.copy_with_remotes(tmp_path)


@pytest.fixture
def empty_workspace(empty_template, tmp_path):
    return empty_template.copy_with_remotes(tmp_path)


@pytest.fixture
def notifications(empty_template):
    """Register the block `custom-webhook/lab`, and yield the list of messages that its webhook receives."""
    messages = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        payload = {"subject": "{{subject}}", "body": "{{body}}"}
        script = (
            "from prefect.blocks.notifications import CustomWebhookNotificationBlock\n"
            f"CustomWebhookNotificationBlock(name='n', url={url!r}, json_data={payload!r}).save('lab', overwrite=True)"
        )
        empty_template.run("python", "-c", script)
        yield messages
        server.shutdown()


@pytest.fixture
def prefect_client(server_workspace, tmp_path, monkeypatch):
    """Yield a client of the shared server. The working directory is a second workspace named `first`."""
    create_workspace(tmp_path / "first", "smoke")
    monkeypatch.chdir(tmp_path / "first")
    connection_settings = {
        PREFECT_API_URL: server_workspace.environment["PREFECT_API_URL"],
        PREFECT_API_AUTH_STRING: server_workspace.environment["PREFECT_API_AUTH_STRING"],
    }
    with temporary_settings(connection_settings), get_client(sync_client=True) as client:
        yield client
