"""This module defines Foldline's exception classes, and checks that raise them."""

from collections.abc import Sequence
from typing import Any


class FoldlineError(Exception):
    """This is the base class of Foldline's errors. The message names the cause and, where there is one, the remedy."""


class InputError(FoldlineError):
    """A file, option or setting that the user supplied is invalid."""


class BatchError(InputError):
    """Some inputs of a batch are invalid. `problems` has their messages, and `results` has the output for the rest."""

    def __init__(self, results: Any, problems: Sequence[str]) -> None:
        super().__init__(results, problems)
        self.results = results
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(dict.fromkeys(self.problems))


class UnsafeMotionError(FoldlineError):
    """The safety layer rejected a motion before it started."""


class DeviceError(FoldlineError):
    """A device failed, or returned invalid readings."""


class StoppedError(FoldlineError):
    """An operator or the system requested a stop."""


class SolverError(FoldlineError):
    """The cloth simulation diverged."""


def return_or_raise_batch_error[T](results: T, error_messages: Sequence[str]) -> T:
    """Return `results`, or raise a BatchError that carries them if there are any `error_messages`."""
    if error_messages:
        raise BatchError(results, error_messages)
    return results


def check_count(option: str, value: int, minimum: int, maximum: int) -> None:
    """Raise InputError, naming `option` and the limit, unless `minimum <= value <= maximum`."""
    if value < minimum:
        raise InputError(f"{option} must be at least {minimum:,}, got {value}.")
    if value > maximum:
        raise InputError(f"{option} must be at most {maximum:,}, got {value}.")
