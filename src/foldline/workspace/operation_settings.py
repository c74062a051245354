"""Define the `operations` section of params.yaml, which configures flows, schedules and pushes."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from foldline.core.config import Count, CountOrZero, Fraction, Positive, Settings
from foldline.workspace.context import read_section

_DAY_S = 86400
TimeoutSeconds = Annotated[Positive, Field(le=7 * _DAY_S)]
IntervalSeconds = Annotated[Positive, Field(le=366 * _DAY_S)]


class Schedules(Settings):
    """Each flow's schedule is a cron expression in local time, an interval in seconds, or None for no schedule."""

    collect: str | IntervalSeconds | None = None
    retrain: str | IntervalSeconds | None = None
    deploy: str | IntervalSeconds | None = None
    demonstrations: str | IntervalSeconds | None = None


class OperationSettings(Settings):
    """These settings control when flows run, and their timeouts and notifications. See docs/operating.md."""

    schedules: Schedules = Schedules()
    collect_job: Path = Path("robot_jobs/jobs/collect.yaml")
    deploy_job: Path = Path("robot_jobs/jobs/fold.yaml")
    # Retraining is skipped with fewer new grasps than this.
    least_new_grasps: CountOrZero = 200
    max_late_s: TimeoutSeconds = 600
    # The timeout for an operator's answer.
    patience_s: Annotated[int, Field(ge=1, le=7 * _DAY_S, strict=True)] = 3600
    # The schedules pause if the success rate of the last `watched_grasps` grasps drops by `pausing_fall`.
    watched_grasps: Count = 40
    pausing_fall: Fraction = 0.2
    # A Prefect notification block, as "type/name".
    notify: str | None = None
    # Applies to `collect` and `deploy` together, and separately to `retrain` and `demonstrations`.
    max_concurrent_runs: Annotated[int, Field(ge=1, le=64, strict=True)] = 2
    # How long Prefect keeps a finished run, with its logs and images.
    retention_days: Annotated[int, Field(ge=1, le=36500, strict=True)] = 30
    git_push_timeout_s: TimeoutSeconds = 60
    dvc_push_timeout_s: TimeoutSeconds = 3600


def read_operation_settings(workspace: Path = Path()) -> OperationSettings:
    """Return the `operations` section of the params.yaml of `workspace`.

    The default is the working directory, because flows run in their workspace.
    """
    return read_section(workspace, "operations", OperationSettings)
