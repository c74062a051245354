"""These helpers create test data that the touch tests share."""

import numpy as np

from foldline.core.seeds import make_rng
from foldline.sim.tactile_sensor import get_tactile_optics
from foldline.touch.processing import decode_tactile_frame

OPTICS = get_tactile_optics("left")


NO_LOAD = np.zeros(2)


def render_rest_frame():
    return decode_tactile_frame(OPTICS.render_frame(None, NO_LOAD, make_rng("rest")))


def render_press_frame(x_mm, y_mm, depth_mm=1.0):
    return decode_tactile_frame(OPTICS.render_ball_press(np.array([x_mm, y_mm]), depth_mm, make_rng("press")))
