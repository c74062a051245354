"""This module defines the interface between the trial runner and a policy."""

from collections.abc import Callable
from typing import Protocol

from foldline.policies.decision import Decision
from foldline.policies.failures import Failure


class Policy(Protocol):
    """A policy controls one cell for one trial, and observes the garment only through that cell's sensors."""

    @property
    def strategy(self) -> str | None:
        """Return the name of the chosen strategy, such as "shoulder_to_shoulder", or None if there is none yet."""

    @property
    def attempts(self) -> int:
        """Return the number of grasps that the policy has attempted."""

    def run(self, on_decision: Callable[[Decision], None]) -> Failure | None:
        """Execute the task, calling `on_decision` as each state begins.

        Return None on completion, or the failure that caused the policy to abort.
        """
