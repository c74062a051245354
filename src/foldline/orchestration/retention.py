"""Delete a workspace's old runs from Prefect. No file of the workspace is modified."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from prefect import get_client
from prefect.client.schemas import filters
from prefect.exceptions import ObjectNotFound
from prefect.states import StateType

from foldline.orchestration.deployments import get_workspace_tag, read_own_deployments

_FINAL_STATES = [StateType.COMPLETED, StateType.FAILED, StateType.CANCELLED, StateType.CRASHED]
# Each run deletes at most this many old ones, which bounds its delay.
_BATCH_SIZE = 20


def delete_expired_runs(retention: timedelta) -> None:
    """Delete this workspace's runs that ended more than `retention` ago, with their logs and artifacts.

    Prefect's own vacuum service would also delete the runs of other projects in the user's database.
    """
    expired = filters.FlowRunFilter(
        state=filters.FlowRunFilterState(type=filters.FlowRunFilterStateType(any_=_FINAL_STATES)),
        end_time=filters.FlowRunFilterEndTime.model_validate({"before_": datetime.now(UTC) - retention}),
    )
    # A run that was started manually has only the tag. One that predates the tag has only the deployment.
    owner_filters: list[dict[str, object]] = [{"tags": filters.FlowRunFilterTags(all_=[get_workspace_tag()])}]
    if deployment_ids := [deployment.id for deployment in read_own_deployments()]:
        owner_filters.append({"deployment_id": filters.FlowRunFilterDeploymentId(any_=deployment_ids)})
    # Another run may be deleting the same ones.
    with get_client(sync_client=True) as client, suppress(ObjectNotFound):
        for owner_filter in owner_filters:
            run_filter = expired.model_copy(update=owner_filter)
            for run in client.read_flow_runs(flow_run_filter=run_filter, limit=_BATCH_SIZE):
                artifact_filter = filters.ArtifactFilter(flow_run_id=filters.ArtifactFilterFlowRunId(any_=[run.id]))
                for artifact in client.read_artifacts(artifact_filter=artifact_filter):
                    client.delete_artifact(artifact.id)
                client.delete_flow_run(run.id)
