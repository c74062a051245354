"""Serve a workspace's flows on their schedules, and start the deployment job after each promotion."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path

import httpx
from filelock import FileLock, Timeout
from prefect import get_client
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_API_URL, PREFECT_HOME, get_current_settings, temporary_settings

from foldline.core.errors import FoldlineError, InputError
from foldline.core.io.loopback_server import LOOPBACK_HOST
from foldline.core.process.preemption import preempt_for_sessions
from foldline.core.process.supervisor import run_supervised_process
from foldline.learning.registry import MODEL_NAMES, ChampionRegistry
from foldline.orchestration import authentication
from foldline.orchestration.deployments import choose_deployment_name
from foldline.orchestration.job_config import load_job
from foldline.orchestration.pause import resume_workspace
from foldline.orchestration.prefect_server import run_local_server
from foldline.orchestration.runner import POLL_INTERVAL_S, make_deployment, run_deployments
from foldline.workspace.operation_settings import read_operation_settings
from foldline.workspace.repository import get_state_path

_CELL_FLOWS = ("collect", "deploy")
_BACKGROUND_FLOWS = ("retrain", "demonstrations")


def serve_workspace(registry: ChampionRegistry, port: int, resume: bool) -> None:
    """Serve the flows of the workspace in the working directory, and deploy the promotions in `registry`.

    Unless a server is configured, one is started on `port`. `resume` resumes paused schedules; if another process
    already serves the workspace, the function then returns.
    """
    # Invalid job files are reported now, instead of at their first scheduled run.
    load_job(read_operation_settings().collect_job, "collect")
    load_job(read_operation_settings().deploy_job, "fold", "hang")
    try:
        serve_lock = FileLock(get_state_path(Path(), "serve.lock")).acquire(timeout=0)
    except Timeout:
        if not resume:
            raise FoldlineError("This workspace is already being served. Stop that 'foldline serve' first.") from None
        with _connect_to_server(PREFECT_API_URL.value() or authentication.read_local_server_url()):
            return _resume_schedules()
    url = PREFECT_API_URL.value()
    server_context = _connect_to_server(url) if url else _start_server(port)
    with serve_lock, server_context:
        # Two workspaces that start together must not choose the same deployment name.
        with FileLock(PREFECT_HOME.value() / "foldline-deployments.lock"):
            deployments = {name: make_deployment(name) for name in (*_CELL_FLOWS, *_BACKGROUND_FLOWS)}
            for deployment in deployments.values():
                deployment.apply()
        if resume:
            _resume_schedules()
        deployment_name = choose_deployment_name()
        print(f"Serving {deployment_name}. Its runs are at {PREFECT_API_URL.value().removesuffix('/api')}.", flush=True)
        deploy_promotions = partial(_deploy_promotions, registry, deployment_name)
        with _run_in_thread(_serve_background_flows), _run_in_thread(deploy_promotions):
            return run_deployments([make_deployment(name) for name in _CELL_FLOWS])


@contextmanager
def _start_server(port: int) -> Iterator[None]:
    """Start a password-protected local server on `port`, and yield with the Prefect settings pointing to it."""
    url = f"http://{LOOPBACK_HOST}:{port}/api"
    with temporary_settings({PREFECT_API_URL: url, **authentication.get_server_settings()}), run_local_server(port):
        get_state_path(Path(), authentication.URL_FILE).write_text(url)
        # Other users may be able to read a log file.
        if sys.stdout.isatty():
            print(f"The server's password is {authentication.get_password()}")
        else:
            print(f"The server's password is in {get_state_path(Path.cwd(), authentication.PASSWORD_FILE)}.")
        yield


@contextmanager
def _connect_to_server(url: str | None) -> Iterator[None]:
    """Yield with the Prefect settings pointing to the server at `url`. Raise FoldlineError if a request to it fails."""
    if url is None:
        raise InputError("This workspace is served through another Prefect server. Set PREFECT_API_URL to its address.")
    with temporary_settings({PREFECT_API_URL: url}), temporary_settings(authentication.get_client_settings()):
        try:
            choose_deployment_name()
        except httpx.HTTPError as error:
            raise FoldlineError(
                f"Cannot use the Prefect server at {url}: {str(error).partition('\n')[0]}. "
                "Start it, or correct PREFECT_API_URL and PREFECT_API_AUTH_STRING."
            ) from error
        yield


def _resume_schedules() -> None:
    resume_workspace()
    print("The schedules are running.")


@contextmanager
def _run_in_thread(function: Callable[[threading.Event], None]) -> Iterator[None]:
    """Start `function` in a thread with the current Prefect settings, and yield.

    When the block ends, set the event that `function` receives as its argument, and join the thread.
    """
    stop_requested = threading.Event()
    thread = threading.Thread(target=function, args=[stop_requested], daemon=True, context=copy_context())
    thread.start()
    try:
        yield
    finally:
        stop_requested.set()
        thread.join()


def _serve_background_flows(stop_requested: threading.Event) -> None:
    """Run the background flows in a second runner process, restarting it on exit, until `stop_requested` is set.

    That runner never uses a cell flow's concurrency slot, and is suspended during a real session.
    """
    command = [sys.executable, "-m", "foldline.orchestration.runner", *_BACKGROUND_FLOWS]
    environment = os.environ | get_current_settings().to_environment_variables(exclude_unset=True)
    while not stop_requested.is_set():
        with run_supervised_process(command, env=environment) as runner, preempt_for_sessions(runner.pid):
            while runner.poll() is None and not stop_requested.is_set():
                stop_requested.wait(POLL_INTERVAL_S)
        stop_requested.wait(POLL_INTERVAL_S)


def _deploy_promotions(registry: ChampionRegistry, deployment_name: str, stop_requested: threading.Event) -> None:
    """Poll `registry` until `stop_requested` is set, and start a run of deploy/`deployment_name` after a promotion.

    No run is started while that deployment is paused.
    """
    previous_count = None
    while not stop_requested.is_set():
        with suppress(httpx.HTTPError, InputError, ObjectNotFound):
            promotion_count = sum(
                len(registry.get_history(model)) + len(registry.get_rolled_back_champions(model))
                for model in MODEL_NAMES
            )
            if previous_count is not None and promotion_count > previous_count:
                with get_client(sync_client=True) as client:
                    deployment = client.read_deployment_by_name(f"deploy/{deployment_name}")
                    if not deployment.paused:
                        client.create_flow_run_from_deployment(deployment.id, tags=["promotion"])
            previous_count = promotion_count
        stop_requested.wait(POLL_INTERVAL_S)
