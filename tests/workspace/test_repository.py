"""Test the locks, commits and pushes of a workspace against real git and DVC."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from foldline.core.errors import FoldlineError
from foldline.core.io.files import compute_content_hash, write_json
from foldline.learning.registry import ChampionRegistry, get_shipped_bundle
from foldline.workspace import promotion
from foldline.workspace.data_tracking import commit_plans
from foldline.workspace.remotes import push_workspace
from foldline.workspace.repository import lock_repository, run_git
from foldline.workspace.template import create_workspace
from tests.process_helpers import edit_yaml, wait_until


@pytest.fixture
def workspace(tmp_path):
    directory = tmp_path / "my lab"
    create_workspace(directory, "quick")
    run_git(directory, "config", "user.name", "User")
    run_git(directory, "config", "user.email", "user@example.invalid")
    return directory


@pytest.fixture
def origin(workspace, tmp_path):
    run_git(tmp_path, "init", "-q", "--bare", "origin.git")
    run_git(workspace, "remote", "add", "origin", str(tmp_path / "origin.git"))
    run_git(workspace, "push", "-qu", "origin", "HEAD")
    return tmp_path / "origin.git"


def kill_lock_holder(workspace):
    script = f"import os, pathlib, {lock_repository.__module__} as repository\n"
    script += f"with repository.{lock_repository.__name__}(pathlib.Path()): os._exit(9)"
    assert subprocess.run([sys.executable, "-c", script], cwd=workspace).returncode == 9


def raise_error_while_locked(workspace):
    with pytest.raises(FoldlineError), lock_repository(workspace):
        raise FoldlineError("An ordinary error.")


def save_plan(workspace, name):
    write_json(workspace / "plans" / f"{name}.json", {})
    assert commit_plans(workspace)
    return run_git(workspace, "rev-parse", "HEAD")


@pytest.mark.parametrize("end_previous_holder", [raise_error_while_locked, kill_lock_holder])
def test_open_user_commit_keeps_its_lock(workspace, tmp_path, end_previous_holder):
    end_previous_holder(workspace)
    (workspace / "dvc.yaml").write_text("stages: {}\n")
    editor_started = tmp_path / "started"
    environment = os.environ | {"GIT_EDITOR": f"touch '{editor_started}'; head -n 1 >"}
    with subprocess.Popen(["git", "commit", "-qa"], cwd=workspace, env=environment, stdin=subprocess.PIPE) as user:
        wait_until(editor_started.exists)
        with lock_repository(workspace):
            assert (workspace / ".git/index.lock").exists()
        user.communicate(b"My commit\n")
    assert user.returncode == 0
    assert run_git(workspace, "log", "-1", "--format=%s") == "My commit"


def test_stale_files_are_removed_only_after_kill(workspace):
    index_lock = workspace / ".git/index.lock"
    index_lock.touch()
    raise_error_while_locked(workspace)
    with lock_repository(workspace):
        assert index_lock.exists()
    kill_lock_holder(workspace)
    truncated_paths = [workspace / "dvc.lock", workspace / ".dvc/tmp/rwlock"]
    for path in truncated_paths:
        path.write_text('{"wri')
    with lock_repository(workspace):
        assert not any(path.exists() for path in (index_lock, *truncated_paths))


def test_recovery_keeps_live_dvc_lock_and_merge_conflict(workspace):
    kill_lock_holder(workspace)
    lock_table = workspace / ".dvc/tmp/rwlock"
    lock_table.write_text(json.dumps({"write": {"data": {"pid": os.getpid(), "cmd": "dvc repro"}}}))
    (workspace / "dvc.lock").write_text("<<<<<<< HEAD\n=======\n>>>>>>> other\n")
    with lock_repository(workspace):
        assert lock_table.exists()
    lock_table.unlink()
    with lock_repository(workspace):
        assert (workspace / "dvc.lock").exists()


def test_promotion_commits_only_its_own_files_and_plans(workspace, station, tmp_path):
    stray_paths = ["models/notes.txt", "models/old/a.bin", "models/champions/copy.json", "robot_jobs/todo.txt"]
    for path in (*stray_paths, "plans/fold [1].json", "plans/._fold.json", "data/videos/._a.mp4.dvc", "staged.txt"):
        write_json(workspace / path, {})
    write_json(workspace / "models/store/backup/bundle.json", {})
    run_git(workspace, "add", "staged.txt")
    initial_commit = run_git(workspace, "rev-parse", "HEAD")
    bundle = shutil.copytree(get_shipped_bundle("touch"), tmp_path / "touch")
    (bundle / "notes.txt").write_text("A different hash.")
    promotion.promote_bundles(workspace, station, {"touch": (bundle, "test")}, from_pipeline=False)
    pointers = {f"models/store/{compute_content_hash(path)}.dvc" for path in (bundle, get_shipped_bundle("touch"))}
    expected_paths = {*pointers, f"models/champions/{station.name}.json", "plans/fold [1].json"}
    assert set(run_git(workspace, "diff", "--name-only", initial_commit, "HEAD").splitlines()) == expected_paths
    assert run_git(workspace, "diff", "--name-only", "--cached") == "staged.txt"


def test_promotion_changes_nothing_while_index_is_locked(workspace, station, monkeypatch):
    monkeypatch.setattr("foldline.workspace.repository._INDEX_LOCK_TIMEOUT_S", 0)
    (workspace / ".git/index.lock").touch()
    with pytest.raises(FoldlineError, match="Another git command holds"):
        promotion.promote_bundles(
            workspace, station, {"touch": (get_shipped_bundle("touch"), "test")}, from_pipeline=False
        )
    assert not ChampionRegistry(workspace / "models", station.name).get_history("touch")


def test_commit_records_deleted_plans(workspace):
    for name in ("deleted", "removed"):
        save_plan(workspace, name)
    (workspace / "plans/deleted.json").unlink()
    run_git(workspace, "rm", "-q", "plans/removed.json")
    assert commit_plans(workspace)
    assert not run_git(workspace, "status", "--porcelain")


@pytest.mark.parametrize("user_options", [["--allow-empty"], ["--amend"]])
def test_push_stops_before_first_user_commit(workspace, origin, user_options, caplog):
    expected_hash = save_plan(workspace, "first")
    if "--amend" in user_options:
        save_plan(workspace, "amended")
    run_git(workspace, "commit", "-qm", "Private", *user_options)
    save_plan(workspace, "last")
    run_git(workspace, "branch", "private")
    run_git(workspace, "config", "push.default", "matching")
    push_workspace(workspace)
    assert run_git(origin, "for-each-ref", "--format=%(objectname)") == expected_hash
    assert "were not pushed" in caplog.text


def test_push_times_out_on_unresponsive_remote(workspace, origin):
    run_git(workspace, "config", "remote.origin.receivepack", "sleep 600 #")
    edit_yaml(workspace / "params.yaml", operations__git_push_timeout_s=1)
    commit_hash = save_plan(workspace, "first")
    with pytest.raises(FoldlineError, match=r"git_push_timeout_s \(1 s\)"):
        push_workspace(workspace)
    assert run_git(workspace, "rev-parse", "HEAD") == commit_hash
