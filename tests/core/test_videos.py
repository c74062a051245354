"""Test the video readers."""

from fractions import Fraction
from itertools import product

import av
import numpy as np
import pytest

from foldline.core.errors import InputError
from foldline.core.io.videos import read_video, sample_frames
from tests.helpers import ROOT


def write_video(path, image, rotation_deg=0, mirror=False, pixel_aspect=1):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"crf": "1"})
        stream.cctx.height, stream.cctx.width = image.shape[:2]
        stream.cctx.sample_aspect_ratio = Fraction(pixel_aspect)
        stream.set_display_rotation(rotation_deg, hflip=mirror)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())


@pytest.mark.parametrize("has_duration_header", [True, False])
def test_video_readers_reject_duration_over_one_hour(tmp_path, has_duration_header):
    path = tmp_path / "long.mkv"
    with av.open(path, "w", options={"live": "0" if has_duration_header else "1"}) as container:
        stream = container.add_stream("ffv1", 1, width=16, height=16)
        for time_s in (0, 1, 3700):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            frame.pts = time_s
            container.mux(stream.encode(frame))
    with pytest.raises(InputError, match="longer than 60 minutes"):
        if has_duration_header:
            read_video(path)
        else:
            list(sample_frames(path, 1, 16))


@pytest.mark.parametrize(("rotation_deg", "mirror"), list(product((0, 90, 180, 270), (False, True))))
def test_read_video_applies_rotation_and_mirror_flag(tmp_path, rotation_deg, mirror):
    stored = np.zeros((48, 80, 3), np.uint8)
    stored[:16, :32] = 255
    write_video(tmp_path / "a.mov", stored, rotation_deg, mirror)
    expected = np.rot90(stored, rotation_deg // 90)
    if mirror:
        expected = np.fliplr(expected)
    np.testing.assert_allclose(next(read_video(tmp_path / "a.mov")[0]), expected, atol=20)


def test_read_video_shows_the_mirrored_patch_at_the_top_right():
    image = next(read_video(ROOT / "tests/data/mirror.mov")[0])
    y, x = np.argwhere((image[..., 0] > 200) & (image[..., 1] < 80)).mean(0)
    assert y < image.shape[0] / 2 and x > image.shape[1] / 2


@pytest.mark.parametrize(("rotation_deg", "expected_shape"), [(0, (48, 120, 3)), (90, (120, 48, 3))])
def test_readers_return_square_pixels(tmp_path, rotation_deg, expected_shape):
    write_video(tmp_path / "a.mp4", np.zeros((48, 80, 3), np.uint8), rotation_deg, pixel_aspect=1.5)
    assert next(read_video(tmp_path / "a.mp4")[0]).shape == expected_shape
    assert next(sample_frames(tmp_path / "a.mp4", 1, 60))[1].shape[:2] == tuple(np.divide(expected_shape[:2], 2))
