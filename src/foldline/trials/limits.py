"""Measure a trial's grasp attempts and robot time, for controllers that do not limit them themselves."""

import math

from foldline.cell.commands import CellCommand
from foldline.cell.devices import Clock
from foldline.policies.failures import Failure, FailureType

MAX_GRASP_ATTEMPTS = 12
# No grasp may start after the time limit, and the trial ends at this multiple of it.
FINAL_DEADLINE_FACTOR = 1.25
# Grippers that close within this interval make one attempt together.
_SIMULTANEOUS_CLOSING_S = 0.05


class TrialLimits:
    """This class counts `attempts` from a cell's commands, and compares the time on `clock` with `time_limit_s`."""

    def __init__(self, clock: Clock, time_limit_s: float) -> None:
        self.attempts = 0
        self._clock = clock
        start_s = clock.get_time_s()
        self._grasp_deadline_s = start_s + time_limit_s
        self._final_deadline_s = start_s + FINAL_DEADLINE_FACTOR * time_limit_s
        self._last_attempt_s = -math.inf

    def handle_command(self, command: CellCommand) -> None:
        """Count `command` if it starts a grasp attempt."""
        if command.type == "close" and command.time_s - self._last_attempt_s > _SIMULTANEOUS_CLOSING_S:
            self.attempts += 1
            self._last_attempt_s = command.time_s

    def find_violation(self) -> Failure | None:
        """Return the failure for the limit that has been exceeded, or None if there is none."""
        if self.attempts > MAX_GRASP_ATTEMPTS:
            return Failure.from_type(FailureType.OUT_OF_ATTEMPTS)
        if self._last_attempt_s > self._grasp_deadline_s or self._clock.get_time_s() > self._final_deadline_s:
            return Failure.from_type(FailureType.OUT_OF_TIME)
        return None
