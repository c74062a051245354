"""Test that the `teach` stage preserves users' edits in data/plans/."""

import shutil

import pytest

from foldline.core.io.files import read_json
from foldline.workspace.plan_updates import hash_cached_plans, update_plan_directory
from foldline.workspace.template import create_workspace
from tests.process_helpers import run_command


def write_files(directory, texts):
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (directory / name).write_text(text)
    return directory


def read_files(directory):
    return {path.name: path.read_text() for path in directory.glob("[!.]*")}


def test_update_replaces_only_unedited_files(tmp_path):
    plans = tmp_path / "plans"
    first = write_files(tmp_path / "first", {"plan.json": "1", "step-1.png": "1", "step-2.png": "1"})
    update_plan_directory(first, plans, set())
    user_files = {"plan.json": "corrected", "copy.json": "1"}
    write_files(plans, user_files)
    for text in ("2", "3"):
        update_plan_directory(write_files(tmp_path / text, {"plan.json": text, "step-1.png": text}), plans, set())
        assert read_files(plans) == user_files | {"plan.taught.json": text, "step-1.png": text}
    write_files(plans, {"plan.taught.json": "also corrected"})
    update_plan_directory(first, plans, set())
    assert read_files(plans) == read_files(first) | user_files | {"plan.taught.json": "also corrected"}


def test_update_without_checksums_replaces_only_cached_files(tmp_path):
    old = write_files(tmp_path / "cache/old", {"plan.json": "1", "step-1.png": "1"})
    new = write_files(tmp_path / "cache/new", {"plan.json": "2", "step-1.png": "2"})
    plans = write_files(shutil.copytree(old, tmp_path / "plans"), {"plan.json": "corrected", "copy.json": "1"})
    update_plan_directory(new, plans, hash_cached_plans(tmp_path / "cache"))
    expected = {"plan.json": "corrected", "copy.json": "1", "plan.taught.json": "2", "step-1.png": "2"}
    assert read_files(plans) == expected


@pytest.mark.long
def test_dvc_repro_keeps_user_files_and_ignores_deleted_video(tmp_path):
    workspace = tmp_path / "lab"
    create_workspace(workspace, "smoke")
    videos = write_files(workspace / "data/videos", {"a.mp4": "a", "b.mp4": "b", "._a.mp4.dvc": "\0"})
    run_command(workspace, "dvc", "add", "data/videos/a.mp4", "data/videos/b.mp4")
    run_command(workspace, "dvc", "repro", "teach")
    user_files = {"plan.json": "corrected", "copy.json": "copy"}
    directories = [write_files(workspace / "data/plans" / name, user_files) for name in ("a.mp4", "b.mp4", "")]
    (videos / "a.mp4").unlink()
    run_command(workspace, "dvc", "repro", "teach")
    assert all((path / name).read_text() == text for path in directories for name, text in user_files.items())
    assert [row["video"] for row in read_json(workspace / "reports/teach.json")["videos"]] == ["b.mp4"]
