"""This module defines the file locks that give one process on a machine exclusive access to a station's arms."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from filelock import Timeout

from foldline.cell.station_config import Station
from foldline.core.errors import DeviceError
from foldline.core.process.session_locks import get_arm_lock_path, is_locked, make_lock

# This exceeds the time for which `is_locked` in another process holds a lock.
_LOCK_TIMEOUT_S = 0.5


@contextmanager
def lock_station(station: Station) -> Iterator[None]:
    """Return a context manager that locks the arms of `station`, or raises DeviceError if one is in use.

    The locks are also released if the process exits. They are keyed by host address, so two station files for one cell
    exclude each other too.
    """
    with ExitStack() as stack:
        for host in _get_arm_hosts(station):
            try:
                stack.enter_context(make_lock(get_arm_lock_path(host), _LOCK_TIMEOUT_S))
            except Timeout:
                raise DeviceError(f"Another process is using the arm at {host}. Wait for it, or end it.") from None
        yield


def is_station_locked(station: Station) -> bool:
    """Return whether any process on this machine holds the lock of an arm of `station`."""
    return any(is_locked(get_arm_lock_path(host)) for host in _get_arm_hosts(station))


def _get_arm_hosts(station: Station) -> list[str]:
    devices = station.devices.list_devices() if station.devices else []
    return sorted({str(device.host or station.name) for role, _, device in devices if role == "arm"})
