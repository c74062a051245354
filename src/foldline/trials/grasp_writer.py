"""Store the side grasps of a trial as grasp files, so that they can become training data."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.gripper import GraspClass
from foldline.core.io.files import compute_content_hash
from foldline.datasets.grasps.batches import UNKNOWN_LABEL
from foldline.datasets.grasps.grasp_files import write_collected_grasp
from foldline.datasets.grasps.session_batches import TRIAL_GRASPS_DIRECTORY
from foldline.policies.decision import DebugObservation, Decision
from foldline.policies.grasp_collection import CollectedGrasp
from foldline.policies.grasp_sampling import SampledGrasp
from foldline.touch.processing import TactileSequence


class _WrittenGrasp(NamedTuple):
    grasp: CollectedGrasp
    sequence: TactileSequence
    aimed_template_m: np.ndarray


class TrialGraspWriter:
    """This class writes each side grasp in `cell` that has tactile frames into the trial's `directory`.

    The garment is named `garment_name`, and `touch_bundle` is the classifier that labels the grasps, if there is one.
    """

    def __init__(self, cell: Cell, directory: Path, garment_name: str, touch_bundle: Path | None) -> None:
        self._cell = cell
        self._directory = directory / TRIAL_GRASPS_DIRECTORY
        self._fields = {
            "station": cell.station.name,
            "garment": garment_name,
            "sampling": "policy",
            "labelled_by": compute_content_hash(touch_bundle) if touch_bundle else "",
            "true_grasp": UNKNOWN_LABEL,
        }
        self._grasp_count = 0
        self._search = DebugObservation()
        # A good grasp that no camera view has shown yet.
        self._unseen_grasp: _WrittenGrasp | None = None

    def handle_decision(self, decision: Decision) -> None:
        """Write the grasp that `decision` reports, or update the last one with what its view shows at the gripper."""
        debug = decision.debug_observation
        if self._unseen_grasp is not None and debug.candidates is not None:
            grasp, sequence, aimed_template_m = self._unseen_grasp
            tool_m = self._cell.get_tool_pose(grasp.view.arm)[:3, 3]
            seen_error_m = debug.candidates.measure_held_error_m(tool_m, aimed_template_m)
            self._write_grasp(replace(grasp, seen_error_m=seen_error_m), sequence)
            self._unseen_grasp = None
        if debug.arm_view is not None:
            self._search = debug
        elif debug.grasp_result is not None:
            self._unseen_grasp = None
            self._add_grasp(debug)
        elif decision.state in ("picking", "spreading") or debug.observation is not None:
            # The gripper may have opened since the grasp.
            self._unseen_grasp = None

    def _add_grasp(self, debug: DebugObservation) -> None:
        search = self._search
        result = debug.grasp_result
        if debug.target is None or debug.target.side_grasp is None or result is None or result.tactile_sequence is None:
            return
        if search.observation is None or search.arm_view is None or search.candidates is None:
            return
        cell_index = debug.target.side_grasp[:2]
        sampled_grasp = SampledGrasp(cell_index, int(debug.target.side_grasp[2]), explores=False)
        grasp = CollectedGrasp(search.observation, search.arm_view, sampled_grasp, result)
        self._grasp_count += 1
        self._write_grasp(grasp, result.tactile_sequence)
        if result.grasp == GraspClass.GOOD:
            point_index = search.arm_view.view.point_indices[tuple(cell_index)]
            self._unseen_grasp = _WrittenGrasp(
                grasp, result.tactile_sequence, search.candidates.template_m[point_index]
            )

    def _write_grasp(self, grasp: CollectedGrasp, sequence: TactileSequence) -> None:
        write_collected_grasp(self._directory / f"g{self._grasp_count - 1:04}.npz", grasp, sequence, self._fields)
