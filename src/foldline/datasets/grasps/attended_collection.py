"""Collect grasps on a real station, whose operator changes and names the shirts."""

from collections import Counter
from pathlib import Path

from foldline.bringup.session import StationSession
from foldline.core.io.files import find_shards, read_arrays
from foldline.core.seeds import make_rng
from foldline.datasets.grasps.batches import FORMAT, HELD_OUT_MARKER, read_held_out_flags
from foldline.datasets.grasps.collector import GraspCollector, find_next_shirt_index, make_path_prefix
from foldline.skills.basic_manipulator import BasicManipulator


def fill_attended_batch(
    collector: GraspCollector, session: StationSession, target_count: int, grasps_per_shirt: int, batch_directory: Path
) -> None:
    """Collect in `session` until `batch_directory` has `target_count` grasps, at most `grasps_per_shirt` per shirt.

    `collector` executes and labels the grasps. The operator names each shirt. During that prompt the cell is disarmed
    and, after the first shirt, the arms are at their home poses.
    """
    is_held_out = (batch_directory / HELD_OUT_MARKER).exists()
    held_out_flags = read_held_out_flags(batch_directory.parent)
    request = "Put a shirt on the table that is kept for the gate" if is_held_out else "Put a shirt on the table"
    while len(paths := find_shards(batch_directory)) < target_count:
        grasp_counts = Counter(str(read_arrays(path, FORMAT, ["garment"])["garment"]) for path in paths)
        shirt_index = find_next_shirt_index(batch_directory)
        answer = session.ask_operator(f"{request}, stand clear, and type its name:", "shirt", None, shirt_index)
        name = " ".join(answer.lower().split())
        if not name:
            continue
        if held_out_flags.get(name, is_held_out) != is_held_out:
            purpose = "training" if is_held_out else "the gate"
            request = f"That shirt is kept for {purpose}. Put another on the table"
            continue
        if grasp_counts[name] >= grasps_per_shirt:
            request = f"That shirt has given {grasps_per_shirt} grasps. Put another on the table"
            continue
        quota = min(grasps_per_shirt - grasp_counts[name], target_count - len(paths))
        cell = session.arm_cell()
        BasicManipulator(cell).drop_garment()
        rng = make_rng("collect", name, len(paths))
        collector.collect_shirt(cell, name, quota, rng, make_path_prefix(batch_directory, shirt_index))
        BasicManipulator(cell).drop_garment()
        is_incomplete = len(find_shards(batch_directory)) - len(paths) < quota
        request = "The shirt is out of reach. Put it back" if is_incomplete else "Put a new shirt on the table"
    session.record_success()
