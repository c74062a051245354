"""Create workspaces from the template of pipeline files, and merge newer templates into them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from foldline.core.config import find_closest_match, read_yaml
from foldline.core.errors import FoldlineError, InputError
from foldline.core.io.files import find_files
from foldline.workspace.context import find_workspace
from foldline.workspace.repository import FALLBACK_IDENTITY_OPTIONS, commit_files, run_git

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
_PACKAGED_TEMPLATE = _PACKAGE_DIRECTORY / "template"
# A wheel contains the template inside the package. In a checkout, the repository's root is the template.
TEMPLATE = _PACKAGED_TEMPLATE if _PACKAGED_TEMPLATE.is_dir() else _PACKAGE_DIRECTORY.parents[1]
_TEMPLATE_PATTERNS = (
    "dvc.yaml", "params.yaml", ".gitignore", ".dvc/config", ".dvc/.gitignore", "data/*/.gitkeep",
    "stages/*.py", "flows/*.py", "robot_jobs/*/*.yaml", "robot_jobs/calibrations/rehearsal/*.json", ".dvcignore",
)  # fmt: skip
# The template's own params.yaml has this profile. The other profiles override parts of it.
_BASE_PROFILE = "quick"
_TEMPLATE_COMMIT_PATTERN = "^(Start|Upgrade) a [a-z]+ workspace$"


def create_workspace(directory: Path, profile: str) -> None:
    """Create a workspace with the settings of `profile` in `directory`, which must be new or empty."""
    profiles = [_BASE_PROFILE, *sorted(path.stem for path in find_files(TEMPLATE / "profiles", "*.yaml"))]
    if profile not in profiles:
        closest_name = find_closest_match(profile, profiles)
        raise InputError(f"There is no profile '{profile}'. The nearest is '{closest_name}', of {', '.join(profiles)}.")
    if directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} is not an empty directory. Choose a new one.")
    if shutil.which("git") is None:
        raise FoldlineError("A workspace is a git repository, and git is not installed. Install it.")
    _write_template(directory, profile)
    run_git(directory, "init", "-q")
    # DVC experiments need an initial commit.
    commit_files(directory, f"Start a {profile} workspace", ["**"], automatic=False)


def upgrade_workspace(directory: Path) -> str:
    """Merge the installed template into the workspace at `directory`, and return the name of its profile.

    The template is committed on top of the previous template's commit, so git's merge preserves the user's edits.
    """
    base_commit, profile = _find_template_commit(directory)
    with TemporaryDirectory(prefix="foldline-") as temporary_directory:
        worktree = Path(temporary_directory)
        run_git(directory, "worktree", "add", "--detach", temporary_directory, base_commit)
        try:
            run_git(worktree, "rm", "-rq", ".")
            _write_template(worktree, profile)
            run_git(worktree, "add", ".")
            commit_files(worktree, f"Upgrade a {profile} workspace", ["**"], automatic=False)
            template_commit = run_git(worktree, "rev-parse", "HEAD")
            merge_arguments = ("merge", "--no-gpg-sign", "-qm", "Merge the upgrade", template_commit)
            run_git(directory, *FALLBACK_IDENTITY_OPTIONS, *merge_arguments)
        except FoldlineError:
            conflicted_paths = run_git(directory, "diff", "--name-only", "--diff-filter=U").splitlines()
            if not conflicted_paths:
                raise
            raise FoldlineError(
                f"You and the upgrade changed the same lines of {', '.join(conflicted_paths)}. "
                "Resolve the merge conflicts, and commit."
            ) from None
        finally:
            run_git(directory, "worktree", "remove", "--force", temporary_directory)
    return profile


def _find_template_commit(directory: Path) -> tuple[str, str]:
    """Return the hash and profile of the last commit that created or upgraded the workspace at `directory`."""
    log_line = ""
    if find_workspace(directory) == directory.resolve():
        log_line = run_git(directory, "log", "-1", "--format=%H %s", "-E", f"--grep={_TEMPLATE_COMMIT_PATTERN}")
    if not log_line:
        raise InputError(f"{directory} is not a workspace that 'foldline init' created. Give a workspace's root.")
    commit_hash, *_, profile, _ = log_line.split()
    return commit_hash, profile


def _write_template(directory: Path, profile: str) -> None:
    for pattern in _TEMPLATE_PATTERNS:
        for source in TEMPLATE.glob(pattern):
            destination = directory / source.relative_to(TEMPLATE)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, destination)
    if profile != _BASE_PROFILE:
        yaml = YAML()
        yaml.width = 120
        params = yaml.load(directory / "params.yaml")
        _apply_profile(profile, params)
        yaml.dump(params, directory / "params.yaml")


def _apply_profile(profile: str, params: Any) -> None:
    overrides = read_yaml(TEMPLATE / "profiles" / f"{profile}.yaml")
    if "extends" in overrides:
        _apply_profile(overrides.pop("extends"), params)
    _merge_overrides(params, overrides)


def _merge_overrides(section: Any, overrides: dict[str, Any]) -> None:
    for key, value in overrides.items():
        if isinstance(value, dict):
            _merge_overrides(section[key], value)
        else:
            section[key] = value
