"""Test that a workspace's Prefect server accepts only its owner's requests."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import httpx
import pytest
from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_CSRF_SUPPORT_ENABLED, temporary_settings

from foldline.core.errors import InputError
from foldline.orchestration.authentication import require_authentication
from foldline.workspace.repository import get_state_path
from foldline.workspace.template import create_workspace
from tests.orchestration.helpers import omit_api_url
from tests.process_helpers import WorkspaceShell, make_environment

# This flow queries its own temporary server, with and without credentials.
PROBE_FLOW = """
import httpx
import foldline.orchestration.decorators as decorators
from prefect import get_client

@decorators.define_flow
def probe():
    client = get_client(sync_client=True)
    response = httpx.post(f"{client.api_url}flows/filter", headers={"Origin": "http://example.invalid"})
    open("result", "w").write(f"{len(client.read_flows())} {response.status_code}")

decorators.run_from_shell(probe)
"""


def test_server_rejects_foreign_origin_and_host(server_workspace):
    url = f"{server_workspace.environment['PREFECT_API_URL']}/health"
    assert httpx.get(url).status_code == 200
    for header in ({"Origin": "http://example.invalid"}, {"Host": "example.invalid"}):
        assert httpx.get(url, headers=header).status_code == 403


def test_server_rejects_requests_without_workspace_password(server_workspace):
    url = server_workspace.environment["PREFECT_API_URL"]
    for path in ("flows/count", f"flow_runs/{uuid4()}/resume"):
        assert httpx.post(f"{url}/{path}").status_code == 401
        assert httpx.post(f"{url}/{path}", auth=("foldline", "wrong")).status_code == 401
    assert server_workspace.call_api("flows/count") >= 4
    assert get_state_path(server_workspace.directory, "password").stat().st_mode & 0o077 == 0
    server_log = server_workspace.directory.with_name("server.log").read_text()
    assert server_workspace.environment["PREFECT_API_AUTH_STRING"] not in server_log


def test_require_authentication_rejects_only_server_without_password(prefect_client):
    class OpenApiHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"[]")

    require_authentication()
    with HTTPServer(("127.0.0.1", 0), OpenApiHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/api"
        open_server = {PREFECT_API_URL: url, PREFECT_CLIENT_CSRF_SUPPORT_ENABLED: False}
        with temporary_settings(open_server), pytest.raises(InputError, match="has no password"):
            require_authentication()
        server.shutdown()


def test_temporary_server_of_manual_run_requires_password(tmp_path):
    directory = tmp_path / "lab"
    create_workspace(directory, "smoke")
    (directory / "probe.py").write_text(PROBE_FLOW)
    environment = omit_api_url(make_environment(tmp_path / "prefect", 0))
    WorkspaceShell(directory, environment).run("python", "probe.py")
    assert (directory / "result").read_text() == "1 401"
