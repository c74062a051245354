"""Define the life cycle of one batch of grasps: lock its directory, open or resume it, fill it and close it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foldline.bringup.session import open_session
from foldline.bringup.station_lease import RunAuthorisation
from foldline.cell.station_config import Station
from foldline.core.errors import FoldlineError
from foldline.core.io.files import find_shards
from foldline.datasets.grasps.attended_collection import fill_attended_batch
from foldline.datasets.grasps.batches import close_batch, count_batch_grasps, open_batch
from foldline.datasets.grasps.collector import GraspCollector

# The pipeline's stages sample garments from smaller seeds, so a batch never repeats their garments.
_FIRST_BATCH_SEED = 1000


def collect_batch(
    collector: GraspCollector,
    station: Station,
    station_directory: Path,
    *,
    grasp_count: int,
    grasps_per_garment: int,
    seed: int | None,
    held_out: bool,
    permit: RunAuthorisation | None,
    make_cluster_context: Callable[[Path], AbstractContextManager[None]],
    workspace_lock: AbstractContextManager[None],
) -> dict[str, Any]:
    """Fill the open batch in `station_directory` to `grasp_count` grasps, close it, and return its path and counts.

    `collector` executes at most `grasps_per_garment` grasps per garment on `station`. `held_out` reserves the batch for
    the gate. On a station that is not simulated, `permit` authorises the run in place of an operator at the terminal.

    `seed` selects the simulated garments; if it is None, each batch gets a different seed. Simulated jobs run in the
    context that `make_cluster_context` returns for the batch's directory. `workspace_lock` is held only while
    `close_batch` runs.
    """
    with _lock_batches(station_directory):
        batch = open_batch(station_directory, held_out)
        if station.kind == "simulated":
            if seed is None:
                seed = _choose_batch_seed(station_directory, batch)
            with make_cluster_context(batch):
                collector.fill_simulated_batch(station, "train", seed, grasp_count, grasps_per_garment, batch)
        elif len(find_shards(batch)) < grasp_count:
            with open_session(station, permit, log_directory=batch) as session:
                fill_attended_batch(collector, session, grasp_count, grasps_per_garment, batch)
        # A batch that appeared while a stage was running would be recorded as that stage's training data.
        with workspace_lock:
            closed_batch = close_batch(batch)
        return {"batch": str(closed_batch), "simulated": not station.physical, **count_batch_grasps(closed_batch)}


@contextmanager
def _lock_batches(station_directory: Path) -> Iterator[None]:
    try:
        with FileLock(station_directory / ".lock", timeout=0):
            yield
    except Timeout:
        raise FoldlineError(
            f"Another process is collecting into {station_directory}. Wait for it, or end it."
        ) from None


def _choose_batch_seed(station_directory: Path, batch: Path) -> int:
    """Return a seed that differs between the batches in `station_directory`, and is the same when `batch` resumes."""
    other_batches = {path.parent for path in find_shards(station_directory)} - {batch}
    return _FIRST_BATCH_SEED + len(other_batches)
