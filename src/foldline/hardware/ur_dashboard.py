"""Implement a client of a UR controller's dashboard server. Unlike ur_rtde's, each of its calls has a timeout."""

import logging
import socket
from collections.abc import Sequence

from foldline.cell import device_ports

_logger = logging.getLogger(__name__)
_STOP_TIMEOUT_S = 0.5


def send_requests(host: str, requests: Sequence[str], timeout_s: float) -> list[str]:
    """Send `requests` to the dashboard server at `host`, and return one reply line for each.

    Raise OSError if the connection fails or the server does not respond within `timeout_s`.
    """
    replies = []
    with (
        socket.create_connection((host, device_ports.UR_DASHBOARD_PORT), timeout_s) as link,
        link.makefile("rb") as lines,
    ):
        lines.readline()
        for request in requests:
            link.sendall(f"{request}\n".encode())
            if not (reply := lines.readline()):
                raise ConnectionError("the dashboard server closed the connection")
            replies.append(reply.decode(errors="replace").strip())
    return replies


def stop_program(host: str, arm_name: str) -> None:
    """Stop the program at `host`, whether it is playing or paused, and log the outcome under `arm_name`.

    ur_rtde's `stopScript` sends nothing to a paused program, which resumes when a safeguard stop ends.
    """
    try:
        (reply,) = send_requests(host, ["stop"], _STOP_TIMEOUT_S)
    except OSError as error:
        _logger.warning("%s: the dashboard's stop failed, so the watchdog must end the program: %s", arm_name, error)
    else:
        _logger.info("%s: the dashboard answered stop with '%s'", arm_name, reply)
