"""Test the creation and upgrade of workspaces."""

import shutil

import pytest

from foldline.core.errors import FoldlineError, InputError
from foldline.pipeline.params.schema import check_params
from foldline.workspace.repository import commit_files, run_git
from foldline.workspace.template import create_workspace, upgrade_workspace
from tests.helpers import ROOT
from tests.process_helpers import replace_text


def read_stage_scripts(workspace):
    return {path.name: path.read_bytes() for path in (workspace / "stages").iterdir()}


@pytest.mark.parametrize("profile", ["smoke", "quick", "release", "paper"])
def test_create_workspace_writes_valid_params_for_profile(tmp_path, profile):
    create_workspace(tmp_path, profile)
    matches_template = check_params(tmp_path / "params.yaml") == check_params(ROOT / "params.yaml")
    assert matches_template == (profile == "quick")
    assert (tmp_path / "dvc.yaml").read_bytes() == (ROOT / "dvc.yaml").read_bytes()


def test_create_workspace_rejects_non_empty_directory(tmp_path):
    (tmp_path / "params.yaml").write_text("user content")
    with pytest.raises(InputError, match="not an empty directory"):
        create_workspace(tmp_path, "quick")
    assert (tmp_path / "params.yaml").read_text() == "user content"


def test_upgrade_workspace_merges_new_template_with_user_edits(tmp_path, monkeypatch):
    workspace = tmp_path / "lab"
    params_path = workspace / "params.yaml"
    create_workspace(workspace, "quick")
    new_template = shutil.copytree(workspace, tmp_path / "newer")
    monkeypatch.setattr("foldline.workspace.template.TEMPLATE", new_template)
    replace_text(params_path, "cameras: 3", "cameras: 5")
    commit_files(workspace, "Use five cameras", ["params.yaml"])
    replace_text(new_template / "params.yaml", "image_px: 252", "image_px: 280")
    (new_template / "stages/touch.py").rename(new_template / "stages/tactile.py")
    for _ in range(2):
        assert upgrade_workspace(workspace) == "quick"
        assert "cameras: 5" in params_path.read_text()
        assert "image_px: 280" in params_path.read_text()
        assert read_stage_scripts(workspace) == read_stage_scripts(new_template)
        assert not run_git(workspace, "status", "--porcelain")

    replace_text(new_template / "params.yaml", "cameras: 3", "cameras: 4")
    replace_text(params_path, "cameras: 5", "cameras: 6")
    with pytest.raises(FoldlineError, match="commit your changes"):
        upgrade_workspace(workspace)
    commit_files(workspace, "Use six cameras", ["params.yaml"])
    with pytest.raises(FoldlineError, match=r"same lines of params\.yaml"):
        upgrade_workspace(workspace)
    assert "cameras: 6" in params_path.read_text()
