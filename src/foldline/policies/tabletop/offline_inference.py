"""Predict the picks and places for instructions from photos alone, without moving a robot."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from foldline.core.errors import InputError
from foldline.core.geometry.camera import Homography, make_pixel_grid
from foldline.core.geometry.crops import Crop
from foldline.core.geometry.transforms import normalise_vectors
from foldline.descriptors.categories import check_garment
from foldline.descriptors.predictor import DescriptorModel
from foldline.language.crop import PLANE_FROM_PHOTO, compute_cell_centres
from foldline.language.folds import REFINE, GarmentType, matches_fold
from foldline.language.parser import FoldCommand, FoldRequest, InstructionRejectedError, expand_requests
from foldline.language.predictor import EncodedFrame, FoldPrediction, FoldPredictor
from foldline.perception.garment_pose import estimate_garment_pose


@dataclass(frozen=True)
class FoldSynthesisTuning:
    """These settings define the appearance of a fold that is synthesised in an image."""

    # The size of the kernel that dilates the garment's mask, so that inpainting removes its outline too.
    dilation_size_px: int = 7
    # The neighbourhood radius of the inpainting.
    inpaint_radius_px: int = 3
    # The fraction by which the folded flap's shadow darkens the image.
    shadow_strength: float = 0.5
    # The standard deviation of that shadow's blur.
    shadow_sigma_px: float = 2


_TUNING = FoldSynthesisTuning()


@dataclass(frozen=True)
class PredictedStep:
    """This class holds a command and its predicted action."""

    command: FoldCommand
    # The picks, then the places, of the active grippers: 2 x grippers x 2.
    action_px: np.ndarray
    # Whether the model's input was synthesised from an earlier photo, because this step had none.
    is_synthesised: bool


class OfflinePredictor:
    """This class predicts fold actions on `photos` from a fixed camera, each taken before one step.

    The input images of the steps after the last photo are synthesised.
    """

    def __init__(
        self,
        photos: Sequence[np.ndarray],
        to_table: Homography | None,
        descriptors: DescriptorModel,
        policy: FoldPredictor,
    ) -> None:
        if len({photo.shape for photo in photos}) > 1:
            raise InputError("The images differ in size. Take them all with the same fixed camera.")
        self._pose = estimate_garment_pose(photos[0], to_table, descriptors, policy)
        self._policy = policy
        self._plane_from_pixels = to_table or PLANE_FROM_PHOTO
        self._crops = [self._pose.crop.crop_image(photo, self._plane_from_pixels, policy.image_px) for photo in photos]
        for image_number, crop in enumerate(self._crops[1:], 2):
            try:
                _check_cropped_garment(crop, policy)
            except InputError as error:
                raise InputError(f"Image {image_number}: {error}") from error

    @property
    def garment_type(self) -> GarmentType:
        """Return the garment's type, as detected in the first photo."""
        return self._pose.garment_type

    def predict_steps(self, requests: Sequence[FoldRequest]) -> list[PredictedStep]:
        """Expand `requests` into commands, and return one predicted step for each command.

        Raise InstructionRejectedError if an action contradicts its command, and InputError if there are more photos
        than commands.
        """
        commands = expand_requests(requests, self.garment_type, self._pose.aspect_ratio)
        if len(self._crops) > len(commands):
            raise InputError(
                f"There are {len(self._crops)} images for {len(commands)} steps. Give at most one image per step."
            )
        steps = []
        keyframes: list[EncodedFrame] = []
        crop = self._crops[0]
        for index, command in enumerate(commands):
            is_synthesised = index >= len(self._crops)
            if not is_synthesised:
                crop = self._crops[index]
            encoded_frame = self._policy.encode_frame(crop)
            prediction = self._policy.predict_action(command.prompt, encoded_frame, keyframes)
            if not matches_fold(command.fold, prediction.active_action):
                reason = f"means '{command.fold}', but the model predicts another motion on this image."
                raise InstructionRejectedError(command.instruction, reason)
            action_px = self._plane_from_pixels.inverse(self._pose.crop.plane_from_crop(prediction.active_action))
            steps.append(PredictedStep(command, action_px, is_synthesised))
            if action_px.size:
                keyframes.insert(0, encoded_frame)
                if command.fold != REFINE:
                    crop = _synthesise_folded_image(crop, prediction)
        return steps


def _check_cropped_garment(crop: np.ndarray, policy: FoldPredictor) -> None:
    """Raise InputError unless the mask that `policy` predicts on the image `crop` covers a flat or folded garment."""
    mask = policy.predict_mask_and_type(crop)[0]
    if not mask.any():
        raise InputError("No garment was found. Keep the camera and the garment where they were in the first image.")
    check_garment(crop, Crop.from_pixels(compute_cell_centres(mask) * len(crop)))


def _synthesise_folded_image(crop: np.ndarray, prediction: FoldPrediction) -> np.ndarray:
    """Return a synthetic image of the garment in the image `crop` after the fold in `prediction`.

    The fabric on the picks' side is mirrored in the crease, and the region that it covered is inpainted.
    """
    size_px = len(crop)
    pick_px, place_px = prediction.active_action.mean(1) * size_px - 0.5
    direction = normalise_vectors(place_px - pick_px)
    pixels = make_pixel_grid(size_px, size_px)
    # The distance from the crease is positive on the picks' side.
    crease_distance_px = ((pick_px + place_px) / 2 - pixels) @ direction
    mask = (cv2.resize(prediction.output.mask_logits[0].cpu().numpy(), (size_px, size_px)) > 0).astype(np.uint8)

    dilated_mask = cv2.dilate(mask, np.ones((_TUNING.dilation_size_px, _TUNING.dilation_size_px)))
    background = cv2.inpaint(crop, dilated_mask, _TUNING.inpaint_radius_px, cv2.INPAINT_TELEA)
    lower_layer = np.where((crease_distance_px > 0)[..., None], background, crop)

    mirrored_pixels = (pixels + 2 * crease_distance_px[..., None] * direction).astype(np.float32)
    is_flap = (cv2.remap(mask, mirrored_pixels, None, cv2.INTER_NEAREST) > 0) & (crease_distance_px <= 0)
    flap = cv2.remap(crop, mirrored_pixels, None, cv2.INTER_LINEAR)
    shadow = cv2.GaussianBlur(is_flap.astype(np.float32), (0, 0), _TUNING.shadow_sigma_px)
    brightness = 1 - _TUNING.shadow_strength * shadow[..., None]
    return np.where(is_flap[..., None], flap, lower_layer * brightness).astype(np.uint8)
