"""Test the analysis of tactile videos."""

import numpy as np
import pandas as pd
import pytest

from foldline import api
from foldline.core.errors import InputError
from foldline.core.io.videos import open_video_writer
from tests.helpers import ROOT
from tests.touch.helpers import render_rest_frame


@pytest.mark.parametrize("video_index", [2, 3, 5])
def test_shear_matches_vendor_marker_tracks(real_data, video_index):
    directory = real_data / "gelsight/mini_markers"
    tracks = pd.read_csv(
        directory / f"marker_locations_{video_index}.csv", names=["frame", "row", "col", "x0", "y0", "x", "y"]
    )
    vendor_px = (tracks[["x", "y"]] - tracks[["x0", "y0"]].to_numpy()).groupby(tracks.frame).mean()
    measured_px = [frame["shear_px"] for frame in api.touch(directory / f"video_{video_index}.avi")["frames"]]
    assert np.linalg.norm(measured_px - vendor_px.to_numpy(), axis=1).mean() < 0.75


def test_touch_rejects_video_whose_first_frame_is_not_at_rest():
    with pytest.raises(InputError, match=r"glitch-first\.mp4.*Cut the start"):
        api.touch(ROOT / "tests/data/glitch-first.mp4")


def test_touch_reports_no_shear_while_markers_are_lost(tmp_path):
    sheared = np.roll(render_rest_frame(), 3, axis=1)
    with open_video_writer(tmp_path / "gel.mp4", 25) as write:
        for frame in (render_rest_frame(), sheared, np.zeros_like(sheared), sheared):
            write(frame)
    shears_px = [frame["shear_px"] for frame in api.touch(tmp_path / "gel.mp4")["frames"]]
    assert shears_px[2] is None
    np.testing.assert_allclose([shears_px[1], shears_px[3]], [(3, 0), (3, 0)], atol=0.3)
