"""Once there are enough new grasps, bring the pipeline up to date and promote the models that pass the gate.

Run it in a workspace: python flows/retrain.py [LEAST_NEW_GRASPS]
"""

from pathlib import Path
from typing import Any

from foldline.api.context import resolve_station
from foldline.orchestration.artifacts import publish_pipeline_reports, publish_run_summary
from foldline.orchestration.decorators import define_flow, retrying_task, run_from_shell, skip_run, uncached_task
from foldline.orchestration.dvc_tasks import reproduce_stages
from foldline.workspace.data_tracking import add_session_grasps, commit_data, count_new_grasps, record_retraining
from foldline.workspace.operation_settings import read_operation_settings
from foldline.workspace.promotion import promote_passing_candidates
from foldline.workspace.remotes import push_workspace
from foldline.workspace.repository import lock_repository


@define_flow
def retrain(least_new_grasps: int | None = None) -> Any:
    """Reproduce the pipeline, and return the stages that ran and the models that were promoted.

    If fewer than `least_new_grasps` grasps are new, by default `operations.least_new_grasps`, return the state Skipped.
    """
    workspace = Path.cwd()
    station = resolve_station(None)
    if least_new_grasps is None:
        least_new_grasps = read_operation_settings().least_new_grasps

    with lock_repository(workspace):
        add_session_grasps(workspace, station.name)
        new_grasp_count = count_new_grasps(workspace, station.name)
        if new_grasp_count < least_new_grasps:
            return skip_run(f"Only {new_grasp_count} grasps are new, and retraining requires {least_new_grasps}.")

        uncached_task(commit_data)(workspace)
        executed_stages = reproduce_stages(workspace)
        publish_pipeline_reports(workspace)

        promotions = uncached_task(promote_passing_candidates)(workspace, station)
        publish_run_summary(workspace, promotions)
        retrying_task(push_workspace)(workspace)
        record_retraining(workspace, station.name)
    return {"stages": executed_stages, "promoted": promotions}


if __name__ == "__main__":
    run_from_shell(retrain)
