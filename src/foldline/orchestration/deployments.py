"""Name and tag a workspace's Prefect deployments, to distinguish them from other workspaces' on the same server."""

import secrets
from pathlib import Path

from filelock import FileLock
from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, DeploymentFilterName, DeploymentFilterTags
from prefect.client.schemas.responses import DeploymentResponse

from foldline.core.io.files import compute_content_hash
from foldline.workspace.repository import get_state_path

_TAG_PREFIX = "foldline-workspace-"


def get_workspace_tag() -> str:
    """Return the tag of the deployments and runs of the workspace in the working directory."""
    # The random part distinguishes equal paths on two machines, and the path distinguishes copies.
    return _TAG_PREFIX + compute_content_hash(read_or_create_token("workspace-id"), str(Path.cwd().resolve()))[:8]


def read_or_create_token(name: str) -> str:
    """Return the random token in the workspace's state file `name`, creating the file with mode 0600 if necessary."""
    path = get_state_path(Path(), name)
    with FileLock(f"{path}.lock"):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(f"foldline:{secrets.token_urlsafe()}")
        return path.read_text().strip()


def belongs_to_other_workspace(tags: list[str]) -> bool:
    """Return whether `tags` mark a deployment or run as another workspace's."""
    return get_workspace_tag() not in tags and any(tag.startswith(_TAG_PREFIX) for tag in tags)


def read_own_deployments() -> list[DeploymentResponse]:
    """Return the deployments that have this workspace's tag."""
    return _read_deployments(DeploymentFilter(tags=DeploymentFilterTags(all_=[get_workspace_tag()])))


def choose_deployment_name() -> str:
    """Return the name of this workspace's deployments.

    For new deployments it is the workspace directory's name, with a suffix if another workspace already uses that.
    """
    if own_deployments := read_own_deployments():
        return own_deployments[0].name
    name = Path.cwd().name
    same_name_deployments = _read_deployments(DeploymentFilter(name=DeploymentFilterName(any_=[name])))
    if any(belongs_to_other_workspace(deployment.tags) for deployment in same_name_deployments):
        return f"{name}-{get_workspace_tag().removeprefix(_TAG_PREFIX)}"
    return name


def _read_deployments(deployment_filter: DeploymentFilter) -> list[DeploymentResponse]:
    with get_client(sync_client=True) as client:
        return client.read_deployments(deployment_filter=deployment_filter)
