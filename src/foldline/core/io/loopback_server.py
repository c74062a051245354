"""Serve an ASGI application on the loopback interface, and reject cross-origin requests."""

import socket

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from foldline.core.errors import InputError

LOOPBACK_HOST = "127.0.0.1"


def open_server_socket(port: int) -> socket.socket:
    """Return a socket that listens on `port` of the loopback interface. Raise InputError if it is unavailable."""
    try:
        return socket.create_server((LOOPBACK_HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on port {port}: {error}. Choose another with --port.") from error


def serve_application(app: ASGIApp, server_socket: socket.socket) -> None:
    """Serve `app` on `server_socket` until interrupted. Requests for another host or from another origin get 403."""
    port = server_socket.getsockname()[1]
    allowed_hosts = {f"{LOOPBACK_HOST}:{port}", f"localhost:{port}"}

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or _is_same_origin(Headers(scope=scope), allowed_hosts):
            await app(scope, receive, send)
        else:
            await PlainTextResponse("This server answers only its own pages.", 403)(scope, receive, send)

    uvicorn.Server(uvicorn.Config(handle_request, log_level="warning")).run([server_socket])


def _is_same_origin(headers: Headers, allowed_hosts: set[str]) -> bool:
    allowed_origins = {None, *(f"http://{host}" for host in allowed_hosts)}
    return (
        headers.get("host") in allowed_hosts
        and headers.get("origin") in allowed_origins
        and headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    )
