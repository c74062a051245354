"""Manage one command's use of a real station: its lock, speed, arming, operator requests and device log."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from foldline.bringup.device_log import log_devices
from foldline.bringup.hardware_cell import NotReadyError, get_device_config, open_cell
from foldline.bringup.operator_actions import OperatorAction
from foldline.bringup.station_lease import RunAuthorisation, StationLease, acquire_station
from foldline.cell.calibration.store import CalibrationStore
from foldline.cell.cell import Cell
from foldline.cell.station_config import Station
from foldline.core.errors import StoppedError
from foldline.core.gripper import Side
from foldline.core.io.files import compute_content_hash

if TYPE_CHECKING:
    from foldline.bringup.emulated_cell import Rehearsal

_logger = logging.getLogger(__name__)
FIRST_RUN_SPEED_FRACTION = 0.25
_MAX_ARMING_RETRIES = 3
_STAND_CLEAR = "Stand clear, and press Enter."


class StationSession:
    """A session arms and disarms the station in `lease`, and is the only source of an armed real cell.

    Devices are disconnected during every operator request. The cell stops at the end time of `authorisation`, if it has
    one.

    A physical station runs at `FIRST_RUN_SPEED_FRACTION` of its speed limits until a run with its current station file
    and calibration has succeeded. Unattended runs use that fraction until a run at full speed has succeeded.
    """

    def __init__(self, lease: StationLease, authorisation: RunAuthorisation | None = None) -> None:
        self.station = lease.station
        self.rehearsal: Rehearsal | None = lease.rehearsal
        self._lease = lease
        self._authorisation = authorisation
        self._cell: Cell | None = None
        self._cell_stack = ExitStack()
        self._log_stack = ExitStack()
        self._operator_is_clear = False
        self._devices_are_checked = False

        calibrations = CalibrationStore(get_device_config(self.station).calibration)
        self.calibration_hash = calibrations.compute_hash()
        description = self.station.model_dump_json(exclude={"devices": {"calibration"}})
        self._slow_run_marker = (
            calibrations.directory / "proven" / compute_content_hash(description, self.calibration_hash)
        )
        self._full_speed_marker = self._slow_run_marker.with_suffix(".full-speed")
        unattended = authorisation is not None and authorisation.end_time is not None
        required_marker = self._full_speed_marker if unattended else self._slow_run_marker
        at_full_speed = not self.station.physical or required_marker.exists()
        self.speed_fraction = 1.0 if at_full_speed else FIRST_RUN_SPEED_FRACTION
        self._must_announce_full_speed = (
            bool(self.station.physical) and at_full_speed and not self._full_speed_marker.exists()
        )

    def set_log_directory(self, directory: Path) -> None:
        """Close the current device log, and write subsequent records to the log file in `directory`."""
        self._log_stack.close()
        self._log_stack.enter_context(log_devices(directory))
        _logger.info("station '%s', speed_fraction=%g", self.station.name, self.speed_fraction)

    def connect_unarmed_cell(self) -> Cell:
        """Reconnect the devices read-only, and return a cell that reads sensors and plans but rejects every motion."""
        self.disconnect()
        return self._open_cell(armed=False)

    def ask_operator(self, request: str, action: str, side: Side | None = None, index: int = 0) -> str:
        """Disconnect the devices, send the prompt `request` to the operator, and return the answer.

        `request` must tell the operator to stand clear before answering. A scripted operator instead performs step
        `index` of the `OperatorAction` `action` for the arm on `side`.
        """
        if not self._devices_are_checked:
            # A missing device or calibration ends the command before the operator does any work.
            self.connect_unarmed_cell()
            self._devices_are_checked = True
        self.disconnect()
        self._operator_is_clear = False
        _logger.info("operator request: %s", request)
        answer = self._lease.operator(request, action, side, index)
        self._operator_is_clear = True
        return answer

    def arm_cell(self) -> Cell:
        """Return the armed cell, which is valid until the next operator request. Grippers may move during the call."""
        if self._cell is not None:
            return self._cell
        if self._must_announce_full_speed:
            self.ask_operator(
                f"This is the first run at full speed: stay at the emergency stop. {_STAND_CLEAR}",
                OperatorAction.STAND_CLEAR,
            )
            self._must_announce_full_speed = False
        if not self._operator_is_clear:
            self.ask_operator(_STAND_CLEAR, OperatorAction.STAND_CLEAR)
        self.disconnect()
        self._cell = self._open_armed_cell()
        _logger.info("armed")
        return self._cell

    def record_success(self) -> None:
        """Record that the station has grasped without a fault at this session's speed."""
        if self.station.physical:
            marker = self._full_speed_marker if self.speed_fraction == 1 else self._slow_run_marker
            marker.parent.mkdir(exist_ok=True)
            marker.touch()

    def disconnect(self) -> None:
        """Stop all motion, end the controllers' programs and disconnect every device."""
        was_armed = self._cell is not None
        self._cell = None
        self._cell_stack.close()
        if was_armed:
            _logger.info("disarmed")

    def close(self) -> None:
        """Disconnect every device, and close the device log."""
        with self._log_stack:
            self.disconnect()

    def _open_armed_cell(self) -> Cell:
        for _ in range(_MAX_ARMING_RETRIES):
            try:
                return self._open_cell(armed=True)
            except NotReadyError as error:
                self.ask_operator(f"{error} {_STAND_CLEAR}", OperatorAction.STAND_CLEAR)
        return self._open_cell(armed=True)

    def _open_cell(self, armed: bool) -> Cell:
        return self._cell_stack.enter_context(
            open_cell(
                self.station,
                armed,
                self._lease.libraries,
                monitors=[self._authorisation] if self._authorisation else [],
                speed_fraction=self.speed_fraction,
                clock=self._lease.clock,
            )
        )


@contextmanager
def open_session(
    station: Station, authorisation: RunAuthorisation | None = None, log_directory: Path | None = None
) -> Iterator[StationSession]:
    """Lock `station` and yield its session, with no device connected.

    SIGINT and SIGTERM raise StoppedError within the block. If they are given, the operator of `authorisation` replaces
    the terminal prompt, and the device log is written to `log_directory`.
    """
    with acquire_station(station, authorisation) as lease, ExitStack() as stack, _raise_on_signals():
        session = StationSession(lease, authorisation)
        stack.callback(session.close)
        if log_directory is not None:
            session.set_log_directory(log_directory)
        yield session


@contextmanager
def _raise_on_signals() -> Iterator[None]:
    def raise_stopped_error(signal_number: int, _: object) -> None:
        cause = "Ctrl-C" if signal_number == signal.SIGINT else signal.Signals(signal_number).name
        raise StoppedError(f"The session was stopped by {cause}.")

    in_main_thread = threading.current_thread() is threading.main_thread()
    signal_numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous_handlers = {number: signal.signal(number, raise_stopped_error) for number in signal_numbers}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
