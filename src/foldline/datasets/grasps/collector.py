"""Collect grasps into a batch, one shirt at a time."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from foldline.affordance.network import AffordanceNetwork
from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cell.cell import Cell
from foldline.cell.station_config import Station
from foldline.core.errors import FoldlineError, InputError, SolverError
from foldline.core.io.files import compute_content_hash, find_shards, write_atomically
from foldline.core.limits import MAX_COUNT
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import Split, make_rng
from foldline.datasets.garment_selection import DEFAULT_GARMENT_TYPE, make_selected_garment
from foldline.datasets.grasps.batches import UNKNOWN_LABEL
from foldline.datasets.grasps.grasp_files import write_collected_grasp
from foldline.datasets.grasps.ground_truth import GraspGroundTruth
from foldline.descriptors.predictor import load_cached_descriptor_model
from foldline.garments.garment import GarmentSettings
from foldline.garments.garment_file import GarmentFile
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.reachable_cells import ArmView
from foldline.policies.grasp_collection import collect_grasps
from foldline.policies.grasp_sampling import GraspSampling, SampledGrasp
from foldline.skills.manipulator import Manipulator
from foldline.touch.classifier import TouchClassifier

_MAX_EMPTY_ROUNDS = 3
# This exceeds every shirt index, so a replacement is never another batch's shirt.
_REPLACEMENT_INDEX_STRIDE = MAX_COUNT


@dataclass(frozen=True)
class GraspCollector:
    """This collector executes grasps and labels them with the touch classifier in `touch_bundle`.

    Without `touch_bundle`, grasps stay unlabelled. With `affordance_bundle`, grasp points are sampled by that model's
    uncertainty instead of uniformly. A simulated cell drops garments of `garment_type`, sampled from
    `garment_settings`, or always the garment of `garment_file` if that is set.
    """

    touch_bundle: Path | None
    affordance_bundle: Path | None = None
    garment_settings: GarmentSettings = field(default_factory=GarmentSettings)
    garment_type: str = DEFAULT_GARMENT_TYPE
    garment_file: GarmentFile | None = None
    # The descriptors that estimate a shirt's outline and identify the grasped fabric. Without them, both are unknown.
    descriptor_bundle: Path | None = None
    sampling: GraspSampling = field(default_factory=GraspSampling)

    def collect_shirt(
        self,
        cell: Cell,
        garment_name: str,
        grasp_count: int,
        rng: np.random.Generator,
        path_prefix: Path,
        ground_truth: GraspGroundTruth | None = None,
    ) -> None:
        """Execute up to `grasp_count` grasps, sampled with `rng`, on the shirt named `garment_name` in `cell`.

        Each grasp is written immediately, to `path_prefix` followed by its index. In a simulation, `ground_truth`
        supplies the true labels, which are stored with it.
        """
        manipulator = Manipulator(cell, TouchClassifier.load(self.touch_bundle) if self.touch_bundle else None)
        affordance = AffordanceNetwork.load(self.affordance_bundle) if self.affordance_bundle else None
        descriptors = None
        if self.descriptor_bundle is not None and self.garment_type == DEFAULT_GARMENT_TYPE:
            descriptors = load_cached_descriptor_model(self.descriptor_bundle)
        shirt_fields = {
            "station": cell.station.name,
            "garment": garment_name,
            "sampling": "uniform" if affordance is None else "uncertainty",
            "labelled_by": compute_content_hash(self.touch_bundle) if self.touch_bundle else "",
            "true_grasp": UNKNOWN_LABEL,
        }

        def choose_grasp(view: ArmView, observation: GarmentObservation) -> SampledGrasp | None:
            grasp = self.sampling.sample_grasp(view, affordance, rng)
            if grasp is not None and ground_truth is not None:
                ground_truth.record_aim(observation.points_m[view.view.point_indices[tuple(grasp.cell)]])
            return grasp

        for index, attempt in enumerate(
            islice(collect_grasps(manipulator, descriptors, choose_grasp, rng), grasp_count)
        ):
            sequence = attempt.grasp_result.tactile_sequence
            if sequence is None:
                raise InputError(
                    f"Station '{cell.station.name}' has no tactile sensors to label grasps. Use a station with them."
                )
            true_labels = {} if ground_truth is None else ground_truth.get_labels(attempt.view.arm)
            path = path_prefix.with_name(f"{path_prefix.name}g{index:04}.npz")
            write_collected_grasp(path, attempt, sequence, shirt_fields | true_labels)

    def collect_simulated_shirt(
        self, station: Station, split: Split, seed: int, shirt_index: int, grasp_count: int, batch_directory: Path
    ) -> None:
        """Collect up to `grasp_count` grasps on one shirt in a simulation of `station`, into `batch_directory`.

        `split`, `seed` and `shirt_index` seed the shirt and its grasps. A solver error ends the collection early. The
        stored true labels are for evaluation only.
        """
        key = (split, seed, shirt_index)
        garment_rng = make_rng("collect shirt", *key)
        garment = make_selected_garment(self.garment_type, self.garment_file, self.garment_settings, garment_rng)
        # A name identifies a garment across batches, and decides whether it is held out.
        name_suffix = "" if self.garment_type == DEFAULT_GARMENT_TYPE else f"-{self.garment_type}"
        garment_name = self.garment_file.label if self.garment_file else f"{split}-{seed}-{shirt_index}{name_suffix}"
        with (
            suppress(SolverError),
            open_simulated_cell(station, garment, make_rng("collect world", *key)) as (cell, world),
        ):
            self.collect_shirt(
                cell,
                garment_name,
                grasp_count,
                make_rng("collect", *key),
                make_path_prefix(batch_directory, shirt_index),
                GraspGroundTruth(world),
            )

    def fill_simulated_batch(
        self, station: Station, split: Split, seed: int, target_count: int, grasps_per_shirt: int, batch_directory: Path
    ) -> None:
        """Simulate shirts on `station` in parallel until `batch_directory` has `target_count` grasps.

        `split` and `seed` select the shirts, and each is grasped at most `grasps_per_shirt` times. New shirts replace
        those that were interrupted or could not be picked up.
        """
        empty_round_count = 0
        grasp_count = len(find_shards(batch_directory))
        while grasp_count < target_count:
            first_index = find_next_shirt_index(batch_directory) + empty_round_count
            missing_counts = range(target_count - grasp_count, 0, -grasps_per_shirt)
            shirt_quotas = [min(grasps_per_shirt, missing_count) for missing_count in missing_counts]
            jobs = [
                partial(self.collect_simulated_shirt, station, split, seed, shirt_index, quota, batch_directory)
                for shirt_index, quota in enumerate(shirt_quotas, first_index)
            ]
            run_in_parallel(jobs, "collecting grasps")
            previous_grasp_count = grasp_count
            grasp_count = len(find_shards(batch_directory))
            empty_round_count = empty_round_count + 1 if grasp_count == previous_grasp_count else 0
            if empty_round_count == _MAX_EMPTY_ROUNDS:
                raise FoldlineError(
                    f"Station '{station.name}' collected no grasps in {empty_round_count} consecutive rounds. "
                    "Check its arms' reach and its camera."
                )


def make_grasp_batch(
    collector: GraspCollector,
    station: Station,
    split: Split,
    seed: int,
    shirt_index: int,
    grasp_count: int,
    output_directory: Path,
) -> None:
    """Create `output_directory` atomically, with up to `grasp_count` grasps on one shirt in a simulation of `station`.

    `split`, `seed` and `shirt_index` select the shirt, and `collector` executes and labels the grasps. A shirt that
    gives no grasp is replaced, a limited number of times.
    """
    with write_atomically(output_directory) as directory:
        directory.mkdir()
        for round_index in range(_MAX_EMPTY_ROUNDS):
            index = shirt_index + round_index * _REPLACEMENT_INDEX_STRIDE
            collector.collect_simulated_shirt(station, split, seed, index, grasp_count, directory)
            if find_shards(directory):
                break


def make_path_prefix(batch_directory: Path, shirt_index: int) -> Path:
    """Return the prefix of the paths of the grasps on the shirt `shirt_index` in `batch_directory`."""
    return batch_directory / f"s{shirt_index:04}"


def find_next_shirt_index(batch_directory: Path) -> int:
    """Return one more than the highest shirt index in `batch_directory`, or 0 if it has no grasps.

    The index is read from the file names: `s0003g0012.npz` belongs to shirt 3.
    """
    shirt_indices = [int(path.stem[1:].split("g")[0]) for path in find_shards(batch_directory)]
    return max(shirt_indices, default=-1) + 1
