"""Test, by the libraries' own behaviour, that usage reporting is disabled in Rerun and Hugging Face."""

import os
import subprocess
import sys

import pytest

from foldline.trials.replay import disable_rerun_analytics
from tests.process_helpers import BIN_DIRECTORY


def count_rerun_event_queues(home):
    """Run Rerun with the new home directory `home`, and return the number of analytics queues that it creates.

    Rerun sends no events in its first run with a new home directory.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    home.mkdir()
    command = [BIN_DIRECTORY / "rerun", "analytics", "config"]
    subprocess.run(command, env=environment | {"HOME": str(home)}, check=True, capture_output=True)
    return len(list(home.glob("**/analytics/*.json")))


def test_rerun_records_no_events_when_analytics_are_disabled(tmp_path, monkeypatch):
    pytest.importorskip("rerun")
    monkeypatch.delenv("CI", raising=False)
    with disable_rerun_analytics():
        assert count_rerun_event_queues(tmp_path / "disabled") == 0
    assert count_rerun_event_queues(tmp_path / "default") > 0


def test_hub_telemetry_is_off_even_if_library_was_imported_first():
    script = """
from huggingface_hub.utils import build_hf_headers
from foldline.core.io.model_hub import load_model_with_cache
print(build_hf_headers()["user-agent"])
print(load_model_with_cache(lambda local_files_only: build_hf_headers()["user-agent"]))
"""
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment.pop("DO_NOT_TRACK", None)
    result = subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True, text=True)
    default_agent, agent = result.stdout.splitlines()
    assert "torch" in default_agent
    assert "torch" not in agent
