"""This module provides synthetic grasps, and scene configurations that are fast to simulate and render."""

import numpy as np

from foldline.core.gripper import GraspClass
from foldline.core.seeds import make_rng
from foldline.datasets.grasps import batches
from foldline.datasets.scenes.generation import SceneConfig
from foldline.garments.fabric import Fabric
from foldline.sim.tactile_sensor import IndentationModel, get_tactile_optics
from foldline.touch.processing import TactileSequence

COARSE_MESH = {"spacing_m": 0.03}
SHIRT_CONFIG = SceneConfig(garments=COARSE_MESH | {"shirt": {"sleeveless_share": 0.5}}, render={"samples": 1})
SQUARE_CONFIG = SceneConfig(
    garments=COARSE_MESH | {"shirt": {"share": 0}, "square": {"share": 1}}, render={"samples": 1}
)
LAYER_COUNTS = {GraspClass.TOO_LITTLE: 0, GraspClass.GOOD: 1, GraspClass.TOO_MANY_LAYERS: 5}


def write_synthetic_grasp(path, side, grasp_class, garment_name, label=batches.UNKNOWN_LABEL):
    """Write to `path` a grasp of the garment `garment_name` by the arm on `side`, and return its tactile sequence.

    The tactile frames show `grasp_class`, and the stored label is `label`.
    """
    rng = make_rng(path.stem)
    optics = get_tactile_optics(side)
    imprint = IndentationModel(np.full((12, 16), LAYER_COUNTS[grasp_class]), Fabric(), rng)
    depths_mm = [None, *map(imprint.compute_depth_mm, np.linspace(0.3, 1, 5))]
    sequence = TactileSequence(
        [optics.render_frame(depth_mm, np.zeros(2), rng) for depth_mm in depths_mm], optics.calibration
    )
    fields = {
        "depth_m": np.zeros((96, 48)),
        "cell": (3, 4),
        "arm": side,
        "garment": garment_name,
        "sampling": "uniform",
        "grasp": label,
        "true_grasp": batches.UNKNOWN_LABEL,
    }
    batches.write_grasp(path, sequence, None, fields)
    return sequence
