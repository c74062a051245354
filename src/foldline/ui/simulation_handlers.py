"""Handle the requests that start, poll and cancel the background simulation."""

import threading

from foldline.api.context import AnyPath
from foldline.api.results import JsonObject
from foldline.core.errors import InputError
from foldline.core.limits import MAX_SEED
from foldline.ui.draft import DraftPlan
from foldline.ui.simulation import Simulation


class SimulationHandlers:
    """These handlers run one simulation at a time with the bundles in `models`. All open pages share it."""

    def __init__(self, models: AnyPath | None) -> None:
        self._models = models
        self._simulation: Simulation | None = None
        self._lock = threading.Lock()

    def start_simulation(self, draft: DraftPlan, seed: str) -> JsonObject:
        """Start a background trial of `draft` on the garment that `seed` selects, and return its initial status.

        `seed` is a decimal string, because a JavaScript number cannot represent every seed.
        """
        plan = draft.to_plan()
        if not seed.isdecimal() or int(seed) > MAX_SEED:
            raise InputError(f"The seed must be a whole number from 0 to {MAX_SEED:,}.")
        with self._lock:
            if self._simulation is not None and self._simulation.is_running:
                raise InputError("A simulation is already running. Wait for it, or cancel it.")
            self._simulation = Simulation(plan, int(seed), self._models)
            return self._simulation.get_status()

    def get_simulation(self) -> JsonObject | None:
        """Return the latest simulation's status, or None if this server has not run one."""
        return None if self._simulation is None else self._simulation.get_status()

    def cancel_simulation(self) -> JsonObject | None:
        """Cancel the simulation if it is running, and return its final status, or None if none was started."""
        if self._simulation is not None:
            self._simulation.cancel()
        return self.get_simulation()
