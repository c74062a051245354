"""This package contains the public functions, one for each `foldline` command.

`foldline.api.results` has the types of their results.
Parameters with the same name have the same meaning in every function:

- `models` is a directory with the bundles `descriptors`, `affordance` and `touch`. The default is the champions of
  the workspace that contains the working directory, or the shipped models outside a workspace.
- `station` is a station file. The default is the workspace's station, or the simulated cell outside a workspace.
- `arm` must equal the name of a physical station before that station moves. Flows pass a `permit` instead.

An invalid argument raises InputError. If only some inputs are invalid, BatchError holds the results for the others.
Each function imports its dependencies when it is called, so that the command starts quickly.
"""

from foldline.api.ablations import ablate
from foldline.api.adaptation import evaluate_adaptation
from foldline.api.benchmarks import bench
from foldline.api.datasets import add_session_grasps, export_coco, export_kinect, export_lerobot, rebuild_scene
from foldline.api.language import instruct
from foldline.api.model_evaluation import (
    evaluate_affordance,
    evaluate_cloth,
    evaluate_descriptors,
    evaluate_keypoints,
    evaluate_photos,
    evaluate_sampling,
    evaluate_touch,
)
from foldline.api.photos import locate, match, match_points
from foldline.api.station import calibrate, calibrate_gel, collect, doctor, print_board, touch
from foldline.api.teaching import imitate, teach, train_recogniser
from foldline.api.trial_evaluation import evaluate_language, evaluate_sessions, evaluate_table
from foldline.api.trials import fold, hang, replay
from foldline.api.workspace import init, list_models, promote, rollback, serve, show_model

__all__ = [
    "ablate", "add_session_grasps", "bench", "calibrate", "calibrate_gel", "collect", "doctor", "evaluate_adaptation",
    "evaluate_affordance", "evaluate_cloth", "evaluate_descriptors", "evaluate_keypoints", "evaluate_language",
    "evaluate_photos", "evaluate_sampling", "evaluate_sessions", "evaluate_table", "evaluate_touch", "export_coco",
    "export_kinect", "export_lerobot", "fold", "hang", "imitate", "init", "instruct", "list_models", "locate", "match",
    "match_points", "print_board", "promote", "rebuild_scene", "replay", "rollback", "serve", "show_model", "teach",
    "touch", "train_recogniser",
]  # fmt: skip
