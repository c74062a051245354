"""These clocks report the same time in every process that they are passed to."""

import time

from foldline.core.errors import DeviceError
from foldline.core.process.context import get_process_context

_POLL_INTERVAL_S = 0.002
_STALL_TIMEOUT_S = 60.0


class WallClock:
    """This clock measures real time, in seconds since the clock was created."""

    def __init__(self) -> None:
        self._start_s = time.monotonic()

    def get_time_s(self) -> float:
        """Return the elapsed time in seconds."""
        return time.monotonic() - self._start_s

    def sleep(self, duration_s: float) -> None:
        """Block for `duration_s` of real time."""
        time.sleep(duration_s)


class EmulatedClock:
    """An emulator process advances this clock, which runs slower than real time when the CPU is overloaded."""

    def __init__(self) -> None:
        self._time_s = get_process_context().RawValue("d")

    def set_time(self, time_s: float) -> None:
        """Publish `time_s` to all processes as the emulator's current time."""
        self._time_s.value = time_s

    def get_time_s(self) -> float:
        """Return the emulator's last published time in seconds."""
        return self._time_s.value

    def sleep(self, duration_s: float) -> None:
        """Wait for `duration_s` of emulated time. Raise DeviceError if the emulator no longer advances it."""
        end_s = self.get_time_s() + duration_s
        while (time_s := self.get_time_s()) < end_s:
            deadline_s = time.monotonic() + _STALL_TIMEOUT_S
            while self.get_time_s() == time_s:
                if time.monotonic() > deadline_s:
                    raise DeviceError(f"The emulated clock stalled for {_STALL_TIMEOUT_S:g} s. Run the command again.")
                time.sleep(_POLL_INTERVAL_S)
