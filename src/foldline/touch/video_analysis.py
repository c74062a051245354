"""Measure shear and depth in each frame of a tactile sensor's video."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from foldline.core.errors import InputError
from foldline.core.io.videos import open_video_writer, read_video
from foldline.touch.markers import MIN_MARKER_COUNT
from foldline.touch.processing import GelCalibration, TactileProcessor, UnwarpTransform
from foldline.touch.visualisation import render_tactile_frame


def analyse_tactile_video(
    video_path: Path, calibration: GelCalibration | None, output_path: Path | None
) -> Iterator[dict[str, Any]]:
    """Yield the measurements of each frame of the video at `video_path`, relative to its first frame.

    With a `calibration`, they include the depth and the contact area, and shear is in unwarped pixels instead of the
    video's. Shear is None if too few markers are detected. An annotated video is written to `output_path` if given.
    """
    frames, frames_per_s = read_video(video_path)
    rest_frame = next(frames)
    unwarp = calibration.unwarp if calibration else UnwarpTransform.from_frame(rest_frame)
    processor = TactileProcessor(rest_frame, unwarp)
    shear_scale = 1 if calibration else np.divide(unwarp.raw_size_px, unwarp.size_px)
    has_markers = len(processor.markers.rest_px) >= MIN_MARKER_COUNT
    if calibration is None and not has_markers:
        raise InputError(f"{video_path} starts with no gel with markers. For a plain gel's depth, give --calibration.")
    is_tracked = []
    with ExitStack() as stack:
        write_frame = stack.enter_context(open_video_writer(output_path, frames_per_s)) if output_path else None
        for raw_frame in chain([rest_frame], frames):
            processor.set_frame(raw_frame)
            shear_px = processor.measure_shear_px()
            is_tracked.append(shear_px is not None)
            # Adding 0 turns -0.0 into 0.0.
            rounded_shear_px = None if shear_px is None else ((shear_px * shear_scale).round(3) + 0).tolist()
            record = {"markers": int(processor.markers.is_visible.sum()), "shear_px": rounded_shear_px}
            contact = processor.measure_contact(calibration) if calibration else None
            if contact is not None:
                record["depth_mm"] = round(float(contact.depth_mm.max()), 3)
                record["contact_mm2"] = round(contact.area_mm2, 1)
            if write_frame is not None:
                write_frame(render_tactile_frame(processor, contact))
            yield record
        if has_markers and len(is_tracked) > 1 and not any(is_tracked[1:]):
            raise InputError(
                f"The markers of the first frame of {video_path} are in no later frame, so that frame does not show "
                "the gel at rest. Cut the start off the video."
            )
