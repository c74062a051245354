"""Process directories of demonstration videos and photos of hands."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image

from foldline.core.errors import InputError
from foldline.core.io import images
from foldline.core.io.files import write_atomically, write_json
from foldline.core.io.photos import read_photos
from foldline.core.io.videos import sample_frames
from foldline.descriptors.predictor import load_cached_descriptor_model
from foldline.teaching.grasp_classifier import load_grasp_classifier
from foldline.teaching.hand_landmarks import open_hand_detector
from foldline.teaching.plan_from_video import MAX_FRAME_SIZE_PX, make_plan_from_video
from foldline.teaching.segmentation import DEFAULT_SAM_MODEL

_VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm")
_HAND_SAMPLE_INTERVAL_S = 0.25


def find_videos(directory: Path) -> list[Path]:
    """Return the sorted paths of the videos in `directory`, excluding hidden files."""
    return _find_files_by_suffix(directory, _VIDEO_SUFFIXES)


def read_hand_landmarks(directory: Path, error_messages: list[str]) -> np.ndarray:
    """Return the n x 21 x 3 pixel landmarks of the first hand detected in each photo and video frame in `directory`.

    Videos are sampled at four frames per second. An unreadable file is skipped, and its error is appended to
    `error_messages`. Raise InputError if no hand is detected.
    """
    hands: list[np.ndarray] = []
    with open_hand_detector(is_video=False) as detect_hands:
        for _, image in read_photos(_find_files_by_suffix(directory, images.IMAGE_SUFFIXES), error_messages):
            hands.extend(detect_hands(image, 0)[:1])
        for video_path in find_videos(directory):
            try:
                frames = sample_frames(video_path, _HAND_SAMPLE_INTERVAL_S, MAX_FRAME_SIZE_PX)
                hands += [hand for _, image in frames for hand in detect_hands(image, 0)[:1]]
            except InputError as error:
                error_messages.append(str(error))
    if not hands:
        message = f"No hand was found in {directory}. Give a directory of photos or videos of bare hands."
        raise InputError("\n".join([*error_messages, message]))
    return np.array(hands)


def write_video_plan(
    video_path: Path, video_name: str, bundle: Path, classifier_path: Path | None, output_directory: Path
) -> None:
    """Write the plan that the video at `video_path` demonstrates, and an image of each step, to `output_directory`.

    `bundle` is the descriptor model's directory, and `classifier_path` the grasp classifier's file, or None for the
    default. An InputError is written to problem.json with `video_name` instead of being raised, so that an unusable
    video does not stop a batch.
    """
    with write_atomically(output_directory) as directory:
        try:
            plan, step_images = make_plan_from_video(
                video_path,
                load_cached_descriptor_model(bundle),
                load_grasp_classifier(classifier_path),
                DEFAULT_SAM_MODEL,
            )
        except InputError as error:
            write_json(directory / "problem.json", {"video": video_name, "problem": str(error)})
            return
        plan.save(directory / "plan.json")
        for step_number, image in enumerate(step_images, 1):
            Image.fromarray(image).save(directory / f"step-{step_number}.png")


def _find_files_by_suffix(directory: Path, suffixes: Collection[str]) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.suffix.lower() in suffixes)
