"""Define the exclusive lease of a real station: its lock, its operator and, in a rehearsal, its emulators."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from foldline.bringup.hardware_cell import get_device_config
from foldline.bringup.locks import lock_station
from foldline.cell.devices import Clock, Operator
from foldline.cell.station_config import Station
from foldline.core.errors import StoppedError
from foldline.core.gripper import Side
from foldline.core.process.clocks import WallClock

if TYPE_CHECKING:
    from foldline.bringup.emulated_cell import Rehearsal


def prompt_operator(request: str, action: str, side: Side | None = None, index: int = 0) -> str:
    """Print `request` to stderr, and return the next line of stdin, stripped. Raise StoppedError if stdin is closed.

    This function implements `Operator` for a terminal, so it ignores the machine-readable `action`, `side` and `index`.
    """
    if sys.stdin.isatty():
        _flush_terminal_input()
    print(request, end=" ", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not answer:
        raise StoppedError("This command needs an operator at the terminal, but stdin is closed.")
    return answer.strip()


def _flush_terminal_input() -> None:
    """Discard buffered keystrokes, so that an early Enter cannot start the arms while someone is in the cell."""
    if sys.platform == "win32":
        import msvcrt

        while msvcrt.kbhit():
            msvcrt.getwch()
    else:
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


@dataclass(frozen=True)
class RunAuthorisation:
    """An authorisation permits a real station to move with `operator` answering requests instead of the terminal.

    If `end_time` is set, the run is unattended, and the cell stops at that time.
    """

    operator: Operator
    end_time: datetime | None = None

    def fault(self, in_motion: bool) -> str | None:
        """Return a fault message if `end_time` has passed, and None otherwise. `in_motion` is ignored."""
        if self.end_time is not None and datetime.now() >= self.end_time:
            return f"The unattended window closed at {self.end_time:%H:%M}, so the cell was stopped."
        return None


@dataclass(frozen=True)
class StationLease:
    """A lease holds a locked `station` and its `operator`. `rehearsal` is None if the station is physical."""

    station: Station
    operator: Operator
    rehearsal: Rehearsal | None = None

    @property
    def libraries(self) -> dict[str, Any]:
        """Return the stubs that replace vendor libraries, keyed by module name. A physical station has none."""
        return self.rehearsal.libraries if self.rehearsal else {}

    @property
    def clock(self) -> Clock:
        """Return the clock of heartbeat timeouts: the emulator's in a rehearsal, and real time otherwise."""
        return self.rehearsal.clock if self.rehearsal else WallClock()


@contextmanager
def acquire_station(station: Station, authorisation: RunAuthorisation | None = None) -> Iterator[StationLease]:
    """Lock `station`, start its emulators unless it is physical, and yield its lease.

    If `authorisation` is given, its operator answers all requests instead of the terminal.
    """
    # A simulated station is rejected before any lock is taken.
    get_device_config(station)
    with lock_station(station):
        if station.physical:
            yield StationLease(station, authorisation.operator if authorisation else prompt_operator)
            return
        from foldline.bringup.emulated_cell import Rehearsal
        from foldline.bringup.scripted_operator import ScriptedOperator

        with Rehearsal(station) as rehearsal:
            operator = ScriptedOperator(rehearsal, authorisation.operator if authorisation else None)
            yield StationLease(station, operator, rehearsal)
