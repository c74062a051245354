"""This module implements the policy that follows language instructions on the table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from foldline.cell.cell import Cell
from foldline.core.geometry.transforms import fit_planar_transform
from foldline.language.crop import GarmentCrop, compute_cell_centres
from foldline.language.folds import HALF_FOLDS, Fold, GarmentType, matches_fold
from foldline.language.instruction_templates import make_canonical_instruction
from foldline.language.parser import FoldCommand, FoldRequest, InstructionRejectedError, expand_requests
from foldline.language.predictor import EncodedFrame, FoldPredictor
from foldline.perception.depth_segmentation import GarmentObservation
from foldline.perception.garment_pose import GarmentPose, estimate_garment_pose
from foldline.perception.models import PolicyModels
from foldline.perception.table_view import GarmentOnTable, correct_parallax
from foldline.planning.fold_model import FoldModel
from foldline.policies.failures import FailureType
from foldline.policies.settings import PolicySettings
from foldline.policies.tabletop.base import TABLETOP_TUNING, PolicyAbortedError, TabletopPolicy
from foldline.skills.reorient import reorient_garment

_OUT_OF_VIEW_DETAIL = "it has left the camera's view"


class LanguagePolicy(TabletopPolicy):
    """This policy expands `requests` into commands for the detected garment, and executes them.

    The model `policy` predicts the picks and places of each command.
    """

    strategy = "language"

    def __init__(
        self,
        cell: Cell,
        models: PolicyModels,
        settings: PolicySettings,
        policy: FoldPredictor,
        requests: Sequence[FoldRequest],
    ) -> None:
        super().__init__(cell, models, settings)
        self._predictor = policy
        self._requests = requests
        # The encoded frame before each executed action, latest first.
        self._keyframes: list[EncodedFrame] = []
        self.commands: list[FoldCommand] = []

    def _execute_task(self) -> None:
        observation = self._observe_garment()
        garment_pose = self._estimate_pose(observation)
        try:
            self.commands = expand_requests(self._requests, garment_pose.garment_type, garment_pose.aspect_ratio)
        except InstructionRejectedError as error:
            raise PolicyAbortedError(FailureType.REFUSED, str(error)) from error
        for _ in range(TABLETOP_TUNING.max_reorientations):
            rotation_rad = self._reorient_garment_if_needed(observation, garment_pose)
            if rotation_rad is None:
                break
            observation = self._observe_garment()
            expected_heading_rad = garment_pose.crop.heading_rad + rotation_rad
            garment_pose = self._estimate_pose(observation, (garment_pose.garment_type, expected_heading_rad))
        self._execute_commands(observation, garment_pose)

    def _execute_commands(self, observation: GarmentObservation, garment_pose: GarmentPose) -> None:
        crop = garment_pose.crop
        # Yawing the corners outwards lays a single layer flatter, but drags a garment of two layers.
        yaw_outwards = garment_pose.garment_type == "towel"
        is_folded = False
        for step_number, command in enumerate(self.commands, 1):
            encoded_frame = self._predictor.encode_frame(self._crop_image(observation, crop))
            garment, action_m = self._predict_action(command.fold, observation, crop, encoded_frame)
            step_name = f"step {step_number}"
            if not action_m.size:
                self._report_state("skipping", f"{step_name}: there is nothing to do for {command.instruction!r}")
                continue
            model = FoldModel(garment.fabric_m, [action_m], is_folded)
            expected_model = self._execute_step(garment, model, step_name, yaw_outwards)
            self._keyframes.insert(0, encoded_frame)
            is_folded = is_folded or command.fold in HALF_FOLDS.values()
            if step_number < len(self.commands):
                observation = self._observe_garment()
                crop = self._track_crop(observation, crop, model, expected_model)

    def _reorient_garment_if_needed(self, observation: GarmentObservation, garment_pose: GarmentPose) -> float | None:
        """Reorient the flat garment at `garment_pose` in `observation`, if two arms cannot execute its first side fold.

        Return the rotation in radians, or None if no reorientation was attempted.
        """
        crop = garment_pose.crop
        encoded_frame = self._predictor.encode_frame(self._crop_image(observation, crop))
        fold = next((command.fold for command in self.commands if command.fold.family == "side"), None)
        if fold is None:
            return None
        garment, action_m = self._predict_action(fold, observation, crop, encoded_frame)
        picks_m = action_m[0]
        # The picks of the two half folds are the garment's four corners.
        _, (top_corners_m, _) = self._predict_action(HALF_FOLDS["top"], observation, crop, encoded_frame)
        _, (bottom_corners_m, _) = self._predict_action(HALF_FOLDS["bottom"], observation, crop, encoded_frame)
        if any(len(points_m) < 2 for points_m in (picks_m, top_corners_m, bottom_corners_m)):
            return None
        is_shirt = garment_pose.garment_type == "shirt"
        max_cost = TABLETOP_TUNING.max_shirt_action_cost if is_shirt else TABLETOP_TUNING.max_action_cost
        needs_two_arms = np.linalg.norm(np.diff(picks_m, axis=0)) > TABLETOP_TUNING.max_single_arm_edge_m
        if not needs_two_arms or self._compute_action_cost(action_m) <= max_cost:
            return None
        self._report_state("turning", "two arms cannot share the fold as the garment lies")
        corners_m = np.vstack([top_corners_m, bottom_corners_m[::-1]])
        direction = np.diff(action_m.mean(1), axis=0)[0]
        return reorient_garment(self._manipulator, garment, corners_m, direction, self._settings, self._report_grasp)

    def _track_crop(
        self, observation: GarmentObservation, crop: GarmentCrop, previous: FoldModel, expected: FoldModel
    ) -> GarmentCrop:
        """Return `crop` translated to follow a garment that was dragged or has slid during a step.

        `previous` is the fold model before the step. `expected` is the predicted model after it, and is aligned with
        the garment in `observation` to measure the slide.
        """
        drag_m = (expected.fabric - previous.apply_first_step().fabric).mean(0)
        crop = replace(crop, centre=crop.centre + drag_m)
        mask = self._predictor.predict_mask_and_type(self._crop_image(observation, crop))[0]
        if not mask.any():
            raise PolicyAbortedError(FailureType.NO_GARMENT, _OUT_OF_VIEW_DETAIL)
        aligned = expected.align_with_points(crop.plane_from_crop(compute_cell_centres(mask)))
        observed_from_expected = fit_planar_transform(expected.fabric, aligned.fabric)
        return replace(crop, centre=observed_from_expected(crop.centre[None])[0])

    def _predict_action(
        self, fold: Fold, observation: GarmentObservation, crop: GarmentCrop, encoded_frame: EncodedFrame
    ) -> tuple[GarmentOnTable, np.ndarray]:
        """Predict the action for `fold` from `encoded_frame`, which encodes the region `crop` of `observation`.

        Return the garment on the table, and the active grippers' picks and places in metres (2 x grippers x 2). Raise
        PolicyAbortedError if no garment is detected or the action does not match `fold`.
        """
        prediction = self._predictor.predict_action(make_canonical_instruction(fold), encoded_frame, self._keyframes)
        eye_m = observation.frame.camera.position_m
        # On average, fabric lies at half the height of the top surface.
        height_m = np.median(observation.points_m[:, 2]) / 2 if len(observation.points_m) else 0.0
        fabric_m = correct_parallax(crop.plane_from_crop(compute_cell_centres(prediction.mask)), eye_m, height_m)
        if not len(fabric_m):
            raise PolicyAbortedError(FailureType.NO_GARMENT, _OUT_OF_VIEW_DETAIL)
        if not matches_fold(fold, prediction.active_action):
            raise PolicyAbortedError(FailureType.REFUSED, f"the model predicts another motion than '{fold}'")
        action_m = correct_parallax(crop.plane_from_crop(prediction.active_action), eye_m, height_m)
        # A pick locates the outline more precisely than the mask's cells do.
        return GarmentOnTable(observation, np.vstack([fabric_m, action_m[0]]), fabric_m.mean(0)), action_m

    def _estimate_pose(
        self, observation: GarmentObservation, expected: tuple[GarmentType, float] | None = None
    ) -> GarmentPose:
        frame = observation.frame
        image = np.asarray(frame.colour)
        return estimate_garment_pose(
            image, frame.camera.table_from_pixels, self._models.descriptors, self._predictor, expected
        )

    def _crop_image(self, observation: GarmentObservation, crop: GarmentCrop) -> np.ndarray:
        frame = observation.frame
        return crop.crop_image(np.asarray(frame.colour), frame.camera.table_from_pixels, self._predictor.image_px)
