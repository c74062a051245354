"""This module defines the state that the Robotiq and WSG-50 emulators share."""

from foldline.sim.gripper import SimulatedGripper


class GripperState:
    """This class holds a simulated gripper, its injected faults and its command counters."""

    def reset(self, hand: SimulatedGripper) -> None:
        """Clear all injected conditions and counters, and use the simulated gripper `hand`."""
        self.hand = hand
        self.broken = False
        self.emergency_stop = False
        # The compressed thickness of the fabric between the pads, at which closing ends.
        self.thickness_m = 0.0
        # A gap that an operator has set manually.
        self.gap_m: float | None = None
        # All motion commands, and the activation or homing strokes among them.
        self.command_count = 0
        self.initialization_count = 0

    def get_gap_m(self) -> float:
        """Return the distance between the pads, in metres."""
        return max(self.hand.gap_m, self.thickness_m) if self.gap_m is None else self.gap_m

    def start_motion(self, motion: str) -> None:
        """Start `motion`, which is "open", "close" or "stop"."""
        self.command_count += 1
        motions = {"open": self.hand.open, "close": self.hand.close, "stop": self.hand.stop}
        motions[motion]()
