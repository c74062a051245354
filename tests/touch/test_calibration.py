"""Test tactile sensor calibration."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

from foldline import api
from foldline.core.errors import BatchError, InputError
from foldline.core.io.photos import read_photo
from foldline.core.io.videos import open_video_writer, read_video
from foldline.sim.tactile_sensor import PIXEL_MM, SIZE_PX
from foldline.touch.calibration import calibrate_gel, find_press
from foldline.touch.processing import TactileProcessor, UnwarpTransform
from tests.touch.helpers import render_press_frame, render_rest_frame


@pytest.mark.parametrize("half", [0, 1])
def test_calibration_reconstructs_held_out_real_presses(real_data, half):
    rest = read_photo(real_data / "gelsight/ball_presses/ref.jpg")
    pixel_mm = 0.10577
    frames = [(path.name, read_photo(path)) for path in sorted(real_data.glob("gelsight/ball_presses/sample_*"))]
    calibration = calibrate_gel(rest, dict(frames[half::2]), 7.6, np.multiply(pixel_mm, rest.shape[1::-1]))
    gel = TactileProcessor(rest, calibration.unwarp)
    errors_px = []
    for _, frame in frames[1 - half :: 2]:
        gel.set_frame(frame)
        depth_px = gel.measure_contact(calibration).depth_mm / pixel_mm
        press = find_press(gel.rest_colour, gel.compute_colour())
        errors_px.append(press.compute_rms_error_px(depth_px, 3.8 / pixel_mm))
    assert pixel_mm * np.sqrt(np.mean(np.square(errors_px))) < 0.1


def test_calibration_from_oblique_photos_measures_and_renders_video(tmp_path):
    corners_px = np.float32([(60, 30), (330, 55), (350, 250), (25, 275)])
    outline_px = np.float32([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.float32(SIZE_PX) - 0.5
    slant = cv2.getPerspectiveTransform(outline_px, corners_px)
    positions_mm = [(x, y) for x in (-9, 0, 9) for y in (-5, 5)]
    frames = [
        render_rest_frame(),
        *(render_press_frame(*position_mm) for position_mm in positions_mm),
        render_press_frame(3, 0, 0.8),
    ]
    frames = [cv2.warpPerspective(frame, slant, (400, 300), borderMode=cv2.BORDER_REPLICATE) for frame in frames]
    paths = [tmp_path / f"{index}.png" for index in range(len(frames) - 1)]
    for path, frame in zip(paths, frames, strict=False):
        Image.fromarray(frame).save(path)
    paths.append(tmp_path / "gone.png")
    with pytest.raises(BatchError, match=r"gone\.png"):
        api.calibrate_gel(paths[0], paths, tmp_path / "gel.json", 6, (32, 24), corners_px.ravel().tolist())
    with open_video_writer(tmp_path / "a: b.mp4", 25) as write:
        for frame in (frames[0], frames[-1]):
            write(frame)
    first, last = api.touch(tmp_path / "a: b.mp4", tmp_path / "gel.json", tmp_path / "out")["frames"]
    assert json.dumps(first) == '{"markers": 63, "shear_px": [0.0, 0.0], "depth_mm": 0.0, "contact_mm2": 0.0}'
    assert last["depth_mm"] == pytest.approx(0.8, abs=0.15)
    assert [frame.shape for frame in read_video(tmp_path / "out/a: b-touch.mp4")[0]] == [(240, 640, 3)] * 2
    with pytest.raises(InputError, match="exists"):
        api.calibrate_gel(paths[0], paths, tmp_path / "gel.json")


def test_invalid_presses_and_videos_are_rejected(tmp_path):
    view_mm = np.multiply(SIZE_PX, PIXEL_MM)
    valid_frames = {str(x): render_press_frame(x, 0) for x in (-8, 0, 8)}
    for frames, ball_mm, message in (
        (valid_frames | {"b": render_rest_frame()}, 6, "b shows no press"),
        (valid_frames, 2, "wider"),
        ({}, 6, "few"),
    ):
        with pytest.raises(InputError, match=message):
            calibrate_gel(render_rest_frame(), frames, ball_mm, view_mm)
    with pytest.raises(InputError, match="run around"):
        UnwarpTransform.from_frame(render_rest_frame(), 1.3, [0, 0, 9, 9, 9, 0, 0, 9])
    with open_video_writer(tmp_path / "wall.mp4", 25) as write:
        write(np.full((64, 64, 3), 128, np.uint8))
    (tmp_path / "text.avi").write_text("no video")
    for name, message in (("wall.mp4", "no gel with markers"), ("text.avi", "Cannot read"), ("gone.avi", "No such")):
        with pytest.raises(InputError, match=message):
            api.touch(tmp_path / name)
