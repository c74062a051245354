"""Run a workspace's flows as Prefect deployments. As a script, it runs the flows named in its arguments."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from prefect import get_client, serve
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.flows import load_flow_from_entrypoint
from prefect.schedules import Cron, Interval
from tzlocal import get_localzone_name

from foldline.core.errors import InputError
from foldline.orchestration.deployments import choose_deployment_name, get_workspace_tag
from foldline.workspace.operation_settings import read_operation_settings

POLL_INTERVAL_S = 2


def make_deployment(flow_name: str) -> RunnerDeployment:
    """Return the deployment of flows/`flow_name`.py, with its schedule from params.yaml."""
    schedule = getattr(read_operation_settings().schedules, flow_name)
    schedules = []
    try:
        if isinstance(schedule, str):
            schedules.append(Cron(schedule, timezone=get_localzone_name()))
        elif schedule is not None:
            schedules.append(Interval(schedule))
    except ValueError as error:
        raise InputError(f"params.yaml, operations.schedules.{flow_name}: {error}") from error
    name = choose_deployment_name()
    # A pause persists across restarts.
    is_paused = False
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        is_paused = client.read_deployment_by_name(f"{flow_name}/{name}").paused
    flow: Any = load_flow_from_entrypoint(f"flows/{flow_name}.py:{flow_name}")
    return flow.to_deployment(name, schedules=schedules, paused=is_paused, tags=[get_workspace_tag()])


def run_deployments(deployments: Sequence[RunnerDeployment]) -> None:
    """Execute the runs of `deployments`, at most `operations.max_concurrent_runs` at a time, until interrupted."""
    serve(
        *deployments,
        limit=read_operation_settings().max_concurrent_runs,
        pause_on_shutdown=False,
        print_starting_message=False,
        query_seconds=POLL_INTERVAL_S,
        prefetch_seconds=0,
    )


if __name__ == "__main__":
    run_deployments([make_deployment(flow_name) for flow_name in sys.argv[1:]])
