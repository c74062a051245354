"""Run a Prefect server on loopback, with its scheduler and its web interface."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prefect import get_client
from prefect.settings import get_current_settings

from foldline.core.errors import FoldlineError
from foldline.core.io.loopback_server import open_server_socket, serve_application
from foldline.core.process.supervisor import run_supervised_process

_STARTUP_TIMEOUT_S = 180


@contextmanager
def run_local_server(port: int) -> Iterator[None]:
    """Start a Prefect server on `port`, yield once it passes its health check, and stop it when the block ends.

    The current Prefect settings must contain its URL and password.
    """
    # This raises an error early if the port is in use.
    open_server_socket(port).close()
    command = [sys.executable, "-m", __name__, str(port)]
    environment = os.environ | get_current_settings().to_environment_variables(exclude_unset=True)
    environment["PREFECT_UI_API_URL"] = "/api"
    with run_supervised_process(command, env=environment) as server, get_client(sync_client=True) as client:
        deadline_s = time.monotonic() + _STARTUP_TIMEOUT_S
        while client.api_healthcheck() is not None:
            if server.poll() is not None or time.monotonic() > deadline_s:
                raise FoldlineError("The Prefect server did not start. Its output is above.")
            time.sleep(0.2)
        yield


if __name__ == "__main__":
    from prefect.server.api.server import create_app

    serve_application(create_app(final=True), open_server_socket(int(sys.argv[1])))
