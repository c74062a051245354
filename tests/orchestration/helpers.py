"""These helpers drive a workspace's flows through the REST API of a Prefect server on loopback."""

import shutil
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx

from foldline.core.io.files import compute_content_hash, find_shards
from foldline.learning.registry import MODEL_NAMES, ChampionRegistry
from foldline.orchestration.deployments import get_workspace_tag
from tests.process_helpers import WorkspaceShell, kill_process_tree, wait_until

FLOW_NAMES = ("collect", "retrain", "deploy", "demonstrations")
POLL_INTERVAL_S = 0.5
_FINAL_STATE_TYPES = ("COMPLETED", "FAILED", "CANCELLED", "CRASHED")


class PrefectWorkspace(WorkspaceShell):
    """This shell also queries the Prefect server that its environment names."""

    def copy_with_remotes(self, parent_directory):
        """Return a copy of the workspace in `parent_directory`, with its own git and DVC remotes there."""
        directory = shutil.copytree(self.directory, parent_directory / f"lab-{parent_directory.name}")
        workspace = PrefectWorkspace(directory, self.environment)
        workspace.run("git", "init", "-q", "--bare", parent_directory / "origin.git")
        workspace.run("git", "remote", "add", "origin", parent_directory / "origin.git")
        with (directory / ".dvc/config").open("a") as config:
            config.write(f"    remote = store\n['remote \"store\"']\n    url = {parent_directory}/store\n")
        workspace.run("git", "add", ".dvc")
        workspace.run("git", "commit", "-qm", "Add a remote")
        workspace.run("git", "push", "-qu", "origin", "HEAD")
        return workspace

    def clone_origin(self):
        """Return a new clone of the git remote that `copy_with_remotes` created."""
        directory = self.directory.with_name("clone")
        self.run("git", "clone", "-q", self.directory.with_name("origin.git"), directory)
        return PrefectWorkspace(directory, self.environment)

    def call_api(self, path, body=None):
        """POST `body` to the API endpoint `path`, and return the parsed response."""
        url = f"{self.environment['PREFECT_API_URL']}/{path}"
        credentials = tuple(self.environment["PREFECT_API_AUTH_STRING"].split(":"))

        def send_request():
            response = httpx.post(url, json=body or {}, auth=credentials, timeout=60)
            # The server returns 503 while its database is busy. Prefect's own client also retries then.
            return None if response.status_code == httpx.codes.SERVICE_UNAVAILABLE else response

        response = wait_until(send_request)
        return response.raise_for_status().json() if response.content else None

    def get_deployments(self):
        """Return the workspace's deployments by flow name."""
        with chdir(self.directory):
            tag = get_workspace_tag()
        deployments = self.call_api("deployments/filter", {"deployments": {"tags": {"all_": [tag]}}})
        return {Path(deployment["entrypoint"].split(":")[0]).stem: deployment for deployment in deployments}

    def trigger_flow(self, flow_name):
        """Create a run of the deployment of `flow_name`, and return its ID."""
        deployment_id = self.get_deployments()[flow_name]["id"]
        return self.call_api(f"deployments/{deployment_id}/create_flow_run", {"parameters": {}})["id"]

    def cancel_run(self, run_id):
        """Request the cancellation of the run `run_id`."""
        self.call_api(f"flow_runs/{run_id}/set_state", {"state": {"type": "CANCELLING"}})

    def wait_for_runs(self, flow_name):
        """Wait until `flow_name` has runs, and return them in order of their scheduled start."""
        deployment_id = self.get_deployments()[flow_name]["id"]
        query = {"deployments": {"id": {"any_": [deployment_id]}}, "sort": "EXPECTED_START_TIME_ASC"}
        return wait_until(lambda: self.call_api("flow_runs/filter", query), interval_s=POLL_INTERVAL_S)

    def wait_for_started_run(self, flow_name):
        """Return the first run of `flow_name` that starts. Prefect may replace runs that are only scheduled."""

        def get_started_runs():
            return [run for run in self.wait_for_runs(flow_name) if run["state_type"] != "SCHEDULED"]

        return wait_until(get_started_runs, interval_s=POLL_INTERVAL_S)[0]

    def get_run_resources(self, resource_type, run_id):
        """Return the objects of `resource_type`, such as "artifacts", that belong to the run `run_id`."""
        return self.call_api(f"{resource_type}/filter", {"flow_runs": {"id": {"any_": [run_id]}}})

    def get_run_state(self, run_id):
        """Return the Prefect state of the flow run `run_id`, as a dictionary."""
        return self.get_run_resources("flow_runs", run_id)[0]["state"]

    def wait_for_state(self, run_id, *state_types):
        """Wait until the state type of the flow run `run_id` is one of `state_types`."""
        wait_until(lambda: self.get_run_state(run_id)["type"] in state_types, interval_s=POLL_INTERVAL_S)

    def wait_for_final_state(self, run_id):
        """Wait until the flow run `run_id` has ended, and return its final Prefect state."""
        self.wait_for_state(run_id, *_FINAL_STATE_TYPES)
        return self.get_run_state(run_id)

    def run_flow(self, flow_name):
        """Trigger `flow_name`, and return the final state of its run."""
        return self.wait_for_final_state(self.trigger_flow(flow_name))

    def has_all_deployments(self):
        """Return whether every flow is deployed."""
        return len(self.get_deployments()) == len(FLOW_NAMES)

    @contextmanager
    def serve_flows(self):
        """Run `foldline serve` within the block, and yield its process."""
        log_path = self.directory.with_name("serve.log")
        with log_path.open("a") as log:
            process = self.start("foldline", "serve", log=log)
        try:
            wait_until(lambda: process.poll() is not None or self.has_all_deployments(), interval_s=POLL_INTERVAL_S)
            assert process.poll() is None, log_path.read_text()
            yield process
        finally:
            kill_process_tree(process)

    def hash_champions(self):
        """Return the hash of each champion, after checking that every stored bundle is intact."""
        bundles = ChampionRegistry(self.directory / "models", "simulated").get_champions(*MODEL_NAMES)
        assert all(bundle.name in (model, compute_content_hash(bundle)) for model, bundle in bundles.items())
        return {model: compute_content_hash(bundle) for model, bundle in bundles.items()}

    def hash_grasps(self):
        """Return the sorted hashes of the grasps in all batches."""
        return sorted(compute_content_hash(path) for path in find_shards(self.directory / "data/batches"))


def omit_api_url(environment):
    """Return `environment` without PREFECT_API_URL, so that commands start their own server."""
    return {name: value for name, value in environment.items() if name != "PREFECT_API_URL"}
