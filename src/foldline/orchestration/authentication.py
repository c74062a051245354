"""Manage the password that restricts a workspace's Prefect server, and so the approval of motions, to its owner."""

import secrets
from pathlib import Path
from typing import Any

import httpx
from prefect import get_client
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_SERVER_API_AUTH_STRING,
    temporary_settings,
)

from foldline.core.errors import InputError
from foldline.orchestration.deployments import read_or_create_token
from foldline.workspace.repository import get_state_path

PASSWORD_FILE = "password"
URL_FILE = "server-url"


def get_password() -> str:
    """Return the server password from the user's Prefect settings, or the workspace's generated one if it is unset."""
    return PREFECT_SERVER_API_AUTH_STRING.value() or read_or_create_token(PASSWORD_FILE)


def get_server_settings() -> dict[Any, str]:
    """Return the Prefect settings that set the password of a server that this process starts, and of its clients."""
    return dict.fromkeys((PREFECT_API_AUTH_STRING, PREFECT_SERVER_API_AUTH_STRING), get_password())


def read_local_server_url() -> str | None:
    """Return the API URL of the server that `foldline serve` last started for this workspace, or None if it has not."""
    path = get_state_path(Path(), URL_FILE)
    return path.read_text() if path.exists() else None


def get_client_settings() -> dict[Any, str]:
    """Return the Prefect settings that authenticate a client with the configured server.

    They are empty unless it is the workspace's own server, so that the password is never sent to another.
    """
    configured_url = PREFECT_API_URL.value().rstrip("/").replace("//localhost", "//127.0.0.1")
    is_own_server = configured_url == read_local_server_url()
    return {PREFECT_API_AUTH_STRING: get_password()} if is_own_server else {}


def require_authentication() -> None:
    """Raise InputError if the Prefect server accepts a request with a wrong password."""
    wrong_password: dict[Any, str] = {PREFECT_API_AUTH_STRING: f"foldline:{secrets.token_urlsafe()}"}
    with temporary_settings(wrong_password), get_client(sync_client=True) as client:
        try:
            client.read_flows(limit=1)
        except httpx.HTTPStatusError as error:
            if error.response.is_client_error:
                return
            raise
    raise InputError(
        f"The Prefect server at {client.api_url} has no password, so anyone could start or approve a motion. "
        "Set PREFECT_SERVER_API_AUTH_STRING there and PREFECT_API_AUTH_STRING here, or unset PREFECT_API_URL."
    )
