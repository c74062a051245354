"""Test tactile shear and contact measurements."""

import numpy as np
import pytest

from foldline.core.errors import DeviceError
from foldline.core.seeds import make_rng
from foldline.garments.fabric import Fabric
from foldline.sim.tactile_sensor import IndentationModel
from foldline.touch.processing import TactileProcessor, decode_tactile_frame
from tests.touch.helpers import NO_LOAD, OPTICS, render_press_frame, render_rest_frame


def test_measure_contact_recovers_depth_and_area_of_simulated_press():
    gel = TactileProcessor(render_rest_frame(), OPTICS.calibration.unwarp)
    gel.set_frame(render_press_frame(4, -3, 0.7))
    contact = gel.measure_contact(OPTICS.calibration)
    assert contact.depth_mm.max() == pytest.approx(0.7, abs=0.08)
    assert np.argwhere(contact.mask).mean(0) == pytest.approx((47.5 - 12, 63.5 + 16), abs=1)
    assert contact.area_mm2 == pytest.approx(np.pi * (3**2 - 2.65**2), rel=0.6)


def test_shear_tracks_random_loads_and_returns_to_zero():
    rng = make_rng("loads")
    gel = TactileProcessor(render_rest_frame(), OPTICS.calibration.unwarp)
    depth_mm = IndentationModel(np.full((12, 16), 2), Fabric(), rng).compute_depth_mm(1)
    for load_n in [*rng.normal(0, 1.5, (15, 2)), NO_LOAD]:
        gel.set_frame(decode_tactile_frame(OPTICS.render_frame(depth_mm, load_n, rng)))
        assert gel.require_shear_px() == pytest.approx(7 * np.tanh(2 * load_n / 7), abs=0.2)


def test_check_colour_drift_rejects_dimmed_light():
    calibration = OPTICS.calibration
    TactileProcessor(render_rest_frame(), calibration.unwarp).check_colour_drift(calibration, "left")
    with pytest.raises(DeviceError, match="left gel at rest differs"):
        TactileProcessor((render_rest_frame() * (1, 0.8, 1)).astype(np.uint8), calibration.unwarp).check_colour_drift(
            calibration, "left"
        )


def test_require_shear_raises_without_markers():
    gel = TactileProcessor(render_rest_frame(), OPTICS.calibration.unwarp)
    gel.set_frame(np.zeros_like(render_rest_frame()))
    with pytest.raises(DeviceError, match="0 of its 63 markers"):
        gel.require_shear_px()
