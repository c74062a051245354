"""Test the scheduling, pausing and retention of a workspace's deployments on a real Prefect server."""

import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest
from filelock import FileLock
from prefect.client.schemas.objects import FlowRun

from foldline.orchestration.deployments import choose_deployment_name, get_workspace_tag
from foldline.orchestration.pause import is_run_paused, pause_workspace, resume_workspace
from foldline.orchestration.retention import delete_expired_runs
from foldline.workspace.repository import get_state_path
from tests.orchestration.helpers import POLL_INTERVAL_S
from tests.process_helpers import edit_yaml, wait_until


def create_deployment(client):
    flow_id = client.create_flow_from_name("deploy")
    return client.create_deployment(flow_id, choose_deployment_name(), tags=[get_workspace_tag()])


def test_serve_runs_flows_on_its_own_server(server_workspace):
    wait_until(server_workspace.has_all_deployments, interval_s=POLL_INTERVAL_S)
    assert server_workspace.run_flow("retrain")["message"].startswith("Only 0 grasps are new")


def test_workspaces_with_same_name_have_separate_deployments(server_workspace, prefect_client):
    deployment_id = create_deployment(prefect_client)
    assert prefect_client.read_deployment(deployment_id).name == choose_deployment_name() != "first"
    pause_workspace()
    assert prefect_client.read_deployment(deployment_id).paused
    other_deployments = server_workspace.get_deployments().values()
    assert [(deployment["name"], deployment["paused"]) for deployment in other_deployments] == [("first", False)] * 4


def test_pause_applies_to_served_runs_and_to_earlier_manual_runs(prefect_client):
    deployment_id = create_deployment(prefect_client)
    served_run = prefect_client.create_flow_run_from_deployment(deployment_id)
    earlier_run = FlowRun(flow_id=uuid4(), expected_start_time=datetime.now(UTC) - timedelta(hours=1))
    later_run = FlowRun(flow_id=uuid4(), expected_start_time=datetime.now(UTC) + timedelta(hours=1))
    runs = (served_run, earlier_run, later_run)
    prefect_client.pause_deployment(deployment_id)
    assert list(map(is_run_paused, runs)) == [True, False, False]
    pause_workspace()
    assert list(map(is_run_paused, runs)) == [True, True, False]
    resume_workspace()
    assert list(map(is_run_paused, runs)) == [False, False, False]


def test_pause_skips_run_that_waits_for_cell(server_workspace):
    deployment_id = server_workspace.get_deployments()["collect"]["id"]
    with FileLock(get_state_path(server_workspace.directory, "cell-simulated.lock")):
        run_id = server_workspace.trigger_flow("collect")
        server_workspace.wait_for_state(run_id, "RUNNING")
        time.sleep(3)
        assert server_workspace.get_run_state(run_id)["type"] == "RUNNING"
        server_workspace.call_api(f"deployments/{deployment_id}/pause_deployment")
        state = server_workspace.wait_for_final_state(run_id)
    server_workspace.call_api(f"deployments/{deployment_id}/resume_deployment")
    assert state["name"] == "Skipped"
    assert "paused" in state["message"]
    assert not server_workspace.hash_grasps()


def test_retention_deletes_only_own_expired_runs_and_their_artifacts(server_workspace, prefect_client):
    call_api = server_workspace.call_api
    database_path = server_workspace.directory.with_name("prefect") / "prefect.db"

    def create_run(age_days, tags, deployment_id=None, state_type="COMPLETED"):
        if deployment_id is None:
            flow_id = str(prefect_client.create_flow_from_name("deploy"))
            run_id = call_api("flow_runs/", {"flow_id": flow_id, "tags": tags})["id"]
        else:
            run_id = call_api(f"deployments/{deployment_id}/create_flow_run")["id"]
        prefect_client.update_flow_run(run_id, tags=tags)
        call_api(f"flow_runs/{run_id}/set_state", {"state": {"type": state_type}, "force": True})
        end_time = datetime.now(UTC) - timedelta(days=age_days)
        with closing(sqlite3.connect(database_path, timeout=60)) as database:
            database.execute("UPDATE flow_run SET end_time = ? WHERE id = ?", (f"{end_time:%F %T.%f}", run_id))
            database.commit()
        call_api("artifacts/", {"type": "image", "data": "data:image/png;base64,", "flow_run_id": run_id})
        return run_id

    own_tags = [get_workspace_tag()]
    expired_ids = {create_run(31, own_tags), create_run(31, [], create_deployment(prefect_client))}
    kept_ids = {create_run(29, own_tags), create_run(31, ["other"]), create_run(31, own_tags, state_type="RUNNING")}
    delete_expired_runs(timedelta(days=30))
    id_filter = {"any_": [*expired_ids, *kept_ids]}
    assert {run["id"] for run in call_api("flow_runs/filter", {"flow_runs": {"id": id_filter}})} == kept_ids
    artifacts = call_api("artifacts/filter", {"artifacts": {"flow_run_id": id_filter}})
    assert {artifact["flow_run_id"] for artifact in artifacts} == kept_ids


@pytest.mark.slow
@pytest.mark.parametrize(("max_late_s", "message"), [(600, "still active"), (0.001, "max_late_s")])
def test_overlapping_or_late_scheduled_run_is_skipped(empty_workspace, max_late_s, message):
    directory = empty_workspace.directory
    edit_yaml(directory / "params.yaml", operations__schedules__collect=15, operations__max_late_s=max_late_s)
    with FileLock(get_state_path(directory, "collect.lock")), empty_workspace.serve_flows():
        first_run = empty_workspace.wait_for_started_run("collect")
        assert message in empty_workspace.wait_for_final_state(first_run["id"])["message"]
        assert not empty_workspace.hash_grasps()
