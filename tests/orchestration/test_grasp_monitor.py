"""Test that a drop in grasp success pauses the schedules."""

import os
import time
from datetime import UTC, datetime, timedelta

import pytest

from foldline.core.io.files import write_json
from foldline.orchestration.grasp_monitor import detect_success_drop
from tests.process_helpers import edit_yaml, wait_until


def make_trial_record(station_name, start_time, outcomes):
    grasps = [{"good": outcome} for outcome in outcomes]
    return {"station": station_name, "task": "fold", "started": start_time.isoformat(), "grasps": grasps}


def test_detect_success_drop_skips_damaged_records(tmp_path):
    for day, is_good in ((1, True), (2, False)):
        record = make_trial_record("lab", datetime(2026, 1, day), [is_good] * 20)
        write_json(tmp_path / f"{day}/trial-0/trial.json", record)
    for name, text in (("truncated", '{"station": "la'), ("list", "[]"), ("incomplete", '{"station": "lab"}')):
        (tmp_path / "3" / name).mkdir(parents=True)
        (tmp_path / "3" / name / "trial.json").write_text(text)
    assert detect_success_drop(tmp_path, "lab", 20, 0.2).startswith("0% of the last 20 grasps")


def test_detect_success_drop_uses_recent_trials_and_reports_once(tmp_path):
    for day in range(30):
        start_time = datetime(2026, 1, 1 + day, tzinfo=UTC)
        record = make_trial_record("lab", start_time, [day < 29] * 20)
        path = tmp_path / f"{day}/trial-0/trial.json"
        write_json(path, record if day > 15 else None)
        # One old trial was labelled after the last trial had ended.
        delay = timedelta(days=20 if day == 22 else 0, seconds=60)
        modified_s = (start_time + delay).timestamp()
        os.utime(path, (modified_s, modified_s))
    assert detect_success_drop(tmp_path, "lab", 20, 0.2).endswith("were good, against 100% before.")
    assert detect_success_drop(tmp_path, "lab", 20, 0.2) is None


@pytest.mark.slow
def test_success_drop_pauses_schedules_until_resumed(empty_workspace, notifications):
    workspace = empty_workspace
    edit_yaml(workspace.directory / "params.yaml", operations__notify="custom-webhook/lab")
    for age_days, success_rate in ((3, 0.9), (2, 0.85), (1, 0.3)):
        outcomes = [index < 40 * success_rate for index in range(40)]
        record = make_trial_record("simulated", datetime.now(UTC) - timedelta(days=age_days), outcomes)
        write_json(workspace.directory / f"sessions/{age_days}/trial-0/trial.json", record)
    with workspace.serve_flows():
        assert workspace.run_flow("deploy")["name"] == "Completed"
    assert [message["subject"] for message in notifications] == ["Foldline: pause"]

    with workspace.serve_flows():
        wait_until(lambda: workspace.directory.with_name("serve.log").read_text().count("Serving") == 2)
        time.sleep(3)
        assert all(deployment["paused"] for deployment in workspace.get_deployments().values())
        workspace.run("foldline", "serve", "--resume")
        assert workspace.run_flow("deploy")["name"] == "Completed"
        assert not any(deployment["paused"] for deployment in workspace.get_deployments().values())
