"""Run one `dvc repro`, and report each stage of DVC's graph as a Prefect task."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from dvc.repo import Repo
from prefect import State
from prefect.states import Completed

from foldline.core.errors import FoldlineError
from foldline.orchestration.decorators import uncached_task
from foldline.workspace.repository import DVC_FAILURE_MESSAGE, lock_repository, start_dvc

# DVC prints "Running stage 'NAME'" before it runs a stage, and "Stage 'NAME'" when it skips one.
_STAGE_HEADER_PATTERN = re.compile(r"(Running stage|Stage) '([^']+)'")


class _StageHeader(NamedTuple):
    name: str
    is_executed: bool


def reproduce_stages(workspace: Path, *targets: str) -> list[str]:
    """Run `dvc repro` in `workspace`, and return the names of the stages that were executed.

    `targets` are the stages to reproduce. If none is given, the whole pipeline is reproduced.
    """
    with lock_repository(workspace):
        with Repo(str(workspace)) as dvc_repository:
            graph = dvc_repository.index.graph
        dependencies = {
            stage.addressing: [upstream.addressing for upstream in graph.successors(stage)] for stage in graph
        }
        with start_dvc(workspace, "repro", *targets, stdout=subprocess.PIPE) as process:
            return _report_stages_as_tasks(process, dependencies)


def _report_stages_as_tasks(process: subprocess.Popen[str], dependencies: dict[str, list[str]]) -> list[str]:
    header = _read_next_header(process)

    def wait_for_stage(is_executed: bool) -> State | None:
        nonlocal header
        header = _read_next_header(process)
        return None if is_executed else Completed(name="Unchanged")

    states: dict[str, State] = {}
    executed_stages = []
    while header is not None:
        name, is_executed = header
        if is_executed:
            executed_stages.append(name)
        upstream_states = [states[upstream] for upstream in dependencies[name] if upstream in states]
        stage_task = uncached_task(wait_for_stage).with_options(name=name, task_run_name=name)
        states[name] = stage_task(is_executed, wait_for=upstream_states, return_state=True)
        if states[name].is_failed():
            raise FoldlineError(f"The stage '{name}' failed. {DVC_FAILURE_MESSAGE}")
    return executed_stages


def _read_next_header(process: subprocess.Popen[str]) -> _StageHeader | None:
    """Print the output of the DVC `process` up to the next stage header, and return that header.

    At the end of the output, return None if DVC succeeded, and otherwise raise FoldlineError.
    """
    for line in process.stdout or ():
        if match := _STAGE_HEADER_PATTERN.match(line):
            return _StageHeader(name=match[2], is_executed=match[1] == "Running stage")
        if line.strip():
            print(line.rstrip())
    if process.wait():
        raise FoldlineError(DVC_FAILURE_MESSAGE)
    return None
