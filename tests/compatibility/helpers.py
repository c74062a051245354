"""These helpers provide files as release 0.1.0 wrote them."""

import shutil

from foldline.workspace.repository import commit_files, run_git
from tests.helpers import ROOT

RELEASED_DIRECTORY = ROOT / "tests/data/released"


def create_released_workspace(directory):
    """Create in `directory` the smoke workspace that `foldline init` of release 0.1.0 created."""
    shutil.unpack_archive(RELEASED_DIRECTORY / "smoke-workspace.tar.gz", directory)
    run_git(directory, "init", "-q")
    commit_files(directory, "Start a smoke workspace", ["**"], automatic=False)
