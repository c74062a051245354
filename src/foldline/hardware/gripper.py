"""This module implements the base class of gripper drivers: a thread that sends one command at a time over TCP."""

import logging
import socket
import time
from abc import abstractmethod
from collections.abc import Callable
from typing import Self

from foldline.core.errors import DeviceError
from foldline.hardware.driver import CONNECT_TIMEOUT_S, Listener

_logger = logging.getLogger(__name__)
_POLL_INTERVAL_S = 0.01
_INITIALIZATION_TIMEOUT_S = 15.0


class SocketGripper(Listener):
    """This base class drives a gripper over TCP.

    Positions are in the device's units, and `foldline calibrate gripper` measures their range.
    """

    position = 0.0
    open_position = 0.0
    shut_position = 0.0

    @abstractmethod
    def initialize_gripper(self) -> None:
        """Activate or home the gripper, unless it is already initialised. This is called only when armed."""

    @abstractmethod
    def start_motion(self, motion: str) -> None:
        """Send the device commands that start `motion`, which is "open", "close" or "stop"."""

    @abstractmethod
    def poll_state(self) -> bool:
        """Update `position`, and return whether the jaws have finished moving. Raise DeviceError on a fault."""

    def announce_disconnect(self) -> None:
        """Notify the gripper that the connection is closing, if its protocol requires that."""

    def __enter__(self) -> Self:
        self._motions: list[str] = []
        self._finished_count = 0
        return super().__enter__()

    @property
    def identity(self) -> str:
        return f"{type(self).__name__} at {self.options.host}:{self.options.port}"

    @property
    def closure(self) -> float:
        """Return the measured position of the jaws, from 0 (open) to 1 (closed)."""
        travel = self.shut_position - self.open_position
        return min(max((self.position - self.open_position) / travel, 0.0), 1.0) if travel else 0.0

    def open(self) -> None:
        """Start opening the jaws."""
        self._queue_motion("open")

    def close(self) -> None:
        """Start closing the jaws."""
        self._queue_motion("close")

    def moving(self) -> bool:
        """Return whether a requested motion is unfinished."""
        return self._finished_count < len(self._motions) and not self._failure

    def stop(self) -> None:
        """Interrupt an unfinished motion."""
        # Stopping a gripper that has finished closing would release its grasp.
        if self.moving() and self._motions[-1] != "stop":
            self._queue_motion("stop")

    def listen(self) -> None:
        with socket.create_connection((self.options.host, self.options.port), CONNECT_TIMEOUT_S) as self._socket:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._socket.makefile("rb") as self._replies:
                _logger.info("%s: connected to %s, armed=%s", self.name, self.identity, self.context.armed)
                if self.context.armed:
                    self.initialize_gripper()
                self._run_commands()
                self.announce_disconnect()
        _logger.info("%s: disconnected", self.name)

    def wait_for_initialization(self, is_finished: Callable[[], bool], action: str) -> None:
        """Block until `is_finished` returns True.

        On a timeout or a disconnect, stop the jaws and raise DeviceError, whose message names the unfinished `action`.
        """
        deadline_s = time.monotonic() + _INITIALIZATION_TIMEOUT_S
        while not is_finished():
            if self.ending or time.monotonic() > deadline_s:
                self.start_motion("stop")
                raise DeviceError(f"The {self.name} does not {action}. Clear its fingers, and power it again.")
            time.sleep(_POLL_INTERVAL_S)

    def send_line(self, line: str) -> None:
        """Send `line` and a newline to the gripper."""
        self._socket.sendall(f"{line}\n".encode())

    def read_reply(self, max_length: int = -1) -> str:
        """Return the next line from the gripper, stripped. At most `max_length` bytes are read, unless it is -1."""
        if not (line := self._replies.readline(max_length)):
            raise ConnectionError("it closed the link")
        return line.decode("ascii").strip()

    def _run_commands(self) -> None:
        sent_count = 0
        while True:
            if sent_count < len(self._motions):
                sent_count = len(self._motions)
                _logger.info("%s: %s from position %g", self.name, self._motions[sent_count - 1], self.position)
                self.start_motion(self._motions[sent_count - 1])
            if self.poll_state() and self._finished_count < sent_count:
                _logger.info("%s: %s finished at position %g", self.name, self._motions[sent_count - 1], self.position)
                self._finished_count = sent_count
            if not self.heard() and sent_count == len(self._motions):
                return
            time.sleep(_POLL_INTERVAL_S)

    def _queue_motion(self, motion: str) -> None:
        if not self.context.armed:
            raise DeviceError(f"The {self.name} is not armed, so it does not move.")
        self._motions.append(motion)
