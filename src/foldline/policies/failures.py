"""This module defines the reasons for which a trial can fail."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class FailureType(StrEnum):
    """This enumeration names the cause of a failed trial.

    The values are stored in trial records, and are the keys of `failures` metrics.
    """

    # The policy aborted.
    OUT_OF_ATTEMPTS = "out of attempts"
    OUT_OF_TIME = "out of time"
    NO_GARMENT_ON_TABLE = "no garment on the table"
    GARMENT_OUT_OF_REACH = "the garment is out of reach"
    UNSAFE_MOTION = "unsafe motion"
    NO_GARMENT = "no garment"
    STEP_OUT_OF_REACH = "out of reach"
    MISSED_GRASP = "missed grasp"
    REFUSED = "refused"

    # A device or the simulator failed, or the process ended.
    FAULT = "fault"
    SOLVER_DIVERGED = "the solver diverged"
    KILLED = "the process was killed before the trial ended"

    # A fold or hang from the air missed its success criterion.
    SLIPPED_GRASP = "slipped grasp"
    TOO_MANY_LAYERS = "too many layers"
    DIAGONAL_GRASP = "diagonal grasp"
    WRONG_CORRESPONDENCE = "wrong correspondence"
    UNTIDY_FOLD = "untidy fold"
    NOT_ON_PEG = "not on the peg"

    # A plan failed, in the classes of Ganapathi et al., 2020, or aborted.
    GRASP = "grasp"
    CORRESPONDENCE = "correspondence"
    PHYSICS = "physics"
    GAVE_UP = "gave up"

    # An instruction was parsed into other folds than intended, or into none that moves fabric.
    MISREAD = "misread"
    IDLE = "idle"


@dataclass(frozen=True)
class Failure:
    """A failure has a machine-readable `type` and a human-readable `message`."""

    type: FailureType
    message: str
    # The part of the message that follows the type's value.
    detail: str | None = None

    @classmethod
    def from_type(cls, failure_type: FailureType, detail: str | None = None) -> Self:
        """Return a failure whose message is the value of `failure_type`, followed by `detail` if there is one."""
        return cls(failure_type, failure_type.value if detail is None else f"{failure_type}: {detail}", detail)
