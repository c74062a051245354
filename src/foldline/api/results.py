"""Define the result types of `foldline.api`. At run time each is a plain dict, which `--json` prints unchanged.

Pixels are (x, y) from the top left of the image. Canonical coordinates are (u, v) on the template, from 0 to 1.
"""

from typing import Any, Literal, NotRequired, TypedDict

JsonObject = dict[str, Any]
# Metric values by name. The names depend on the options and the data, so they cannot be declared.
Metrics = dict[str, Any]


class LocatedKeypoint(TypedDict):
    """The `keypoint` of `region` lies at the pixel (`x`, `y`), and is correct with the calibrated `probability`."""

    region: str
    keypoint: str
    x: int
    y: int
    probability: float
    # With depth and intrinsics: the grasp pose in the camera frame. Both are None if there is a `no_position_reason`.
    position_m: NotRequired[list[float] | None]
    orientation_xyzw: NotRequired[list[float] | None]
    no_position_reason: NotRequired[str]


class LocateResult(TypedDict):
    """The result of `locate` for the photo `image` lists its confident keypoints in `points`."""

    image: str
    # The garment class, or None if the photo shows no supported garment.
    garment: str | None
    # The calibrated probability of that class. A square and a rectangle count as one.
    garment_probability: NotRequired[float]
    points: list[LocatedKeypoint]
    # Why the object is not a supported garment.
    rejection_reason: NotRequired[str]
    # Why the photo could not be processed.
    error: NotRequired[str]


class MatchResult(TypedDict):
    """A match gives the `region` and `canonical` coordinates of one pixel. Both are None if there is an `error`."""

    region: str | None
    canonical: list[float] | None
    # It is 0 for a pixel off the garment.
    probability: float
    # Whether `probability` reaches the model's threshold.
    confident: bool
    # The distance on the flat pattern to its outline, or None for a pixel off the garment.
    outline_distance_m: float | None
    # The corresponding pixel in the second photo, or None if that photo shows no garment of the same class.
    to: NotRequired[list[int] | None]
    error: NotRequired[str]


class TrialSummary(TypedDict):
    """A trial summary gives the outcome of the trial that ran with `seed`.

    On a real station, `viable` and `success` are None until an operator labels the trial.
    """

    seed: int
    # The pair of keypoints that the policy grasped.
    strategy: str | None
    # Whether the final two grasps were a valid pair.
    viable: bool | None
    success: bool | None
    # The failure message, or None if no failure was detected.
    failure: str | None
    # On a simulated station: whether the garment was laid down before the final fold.
    used_table: NotRequired[bool]
    # On a simulated station: whether the policy received ground-truth descriptors, as a diagnostic.
    oracle_perception: NotRequired[bool]
    # The directory that holds trial.json.
    folder: str


class PlannedGrasp(TypedDict):
    """A dry run plans the first grasp, for the left or right `arm`, without executing it."""

    arm: str
    # The grasp position (x, y, z) in the cell's frame, and its pixel in the camera's image.
    point_m: list[float]
    pixel: list[int]
    # Why the policy chose this position.
    reason: str
    # The image file that shows the position and the gripper's path.
    picture: str


class SessionResult(TypedDict):
    """A session's result lists its `trials` in seed order. A dry run has none, and has a `planned` grasp instead."""

    trials: list[TrialSummary]
    planned: NotRequired[PlannedGrasp]


class ReplayResult(TypedDict):
    """A replay reports its count of `trials` and its output `file`, which is None if the viewer was opened."""

    trials: int
    file: str | None


class ActionPoint(TypedDict):
    """An action point is a `pixel` of the image with its table position `table_m`, which is None without a station."""

    pixel: list[int]
    table_m: list[float] | None


class ImageAction(TypedDict):
    """An image action is one pick-and-place step, with one point in `picks` and `places` for each moving gripper."""

    picks: list[ActionPoint]
    places: list[ActionPoint]


class PlanActions(TypedDict):
    """The result of `imitate` on an image lists the plan's `steps`, located on that image."""

    steps: list[ImageAction]


class InstructedAction(ImageAction):
    """An instructed action executes one `instruction`, which was parsed as the fold named `fold`."""

    instruction: str
    fold: str
    # Whether the step had no photo, so the model saw the last photo with the earlier folds applied.
    imagined: bool


class InstructionActions(TypedDict):
    """The result of `instruct` on images gives the detected `garment` type and the located `steps`."""

    garment: str
    steps: list[InstructedAction]


class TaughtTarget(TypedDict):
    """A target is a pick or place position in `canonical` coordinates, with its `region` and match `probability`."""

    region: str
    canonical: list[float]
    probability: float


class TaughtStep(TypedDict):
    """A step of a plan has one target in `picks` and one in `places` for each moving gripper."""

    picks: list[TaughtTarget]
    places: list[TaughtTarget]
    # Whether each place position is aligned with its pick, straight across the garment.
    across: bool


class TaughtPlan(TypedDict):
    """A taught plan has the fields of a plan file, and applies to the garment class `garment`."""

    format: str
    garment: str
    # Whether the garment is flattened before the first step.
    smooth: bool
    steps: list[TaughtStep]


class RecogniserResult(TypedDict):
    """The result of `train_recogniser` gives the count of detected `hands` and each classifier's accuracy on them.

    `training_accuracy` is that of the new classifier, and is present only if one was trained.
    """

    hands: int
    default_accuracy: float
    training_accuracy: NotRequired[float]


class SessionGraspsResult(TypedDict):
    """The result of `add_session_grasps` gives the count of new `grasps` of the `station`."""

    station: str
    grasps: int


class CollectResult(TypedDict):
    """The result of `collect` gives the directory of the closed `batch`, and its counts of `grasps` and `garments`."""

    batch: str
    simulated: bool
    grasps: int
    garments: int
    # The grasp count for each label of the touch classifier. All are 0 in an unlabelled batch.
    too_little: int
    good: int
    too_many_layers: int


class DoctorFinding(TypedDict):
    """A finding reports one `check`. `finding` is the observed value if `ok` is true, or else the error message."""

    check: str
    ok: bool
    finding: str


class DoctorResult(TypedDict):
    """The result of `doctor` lists the `findings` of all checks. `ok` is true if every check passed."""

    ok: bool
    findings: list[DoctorFinding]


class SavedCalibration(TypedDict):
    """A saved calibration has a `file`, and the `residuals` of its fit by name. Each name ends in its unit."""

    file: str
    residuals: dict[str, float]


class CalibrateResult(TypedDict):
    """The result of a calibration lists the files that it wrote in `saved`."""

    saved: list[SavedCalibration]


class TouchFrameResult(TypedDict):
    """The result for one frame of a tactile video gives its count of detected `markers`, its shear and its contact."""

    markers: int
    # The shear (x, y) since the first frame, or None if the markers are not tracked.
    shear_px: list[float] | None
    # The maximum indentation and the contact area, which require a calibration.
    depth_mm: NotRequired[float]
    contact_mm2: NotRequired[float]


class TouchResult(TypedDict):
    """The result of `touch` lists the measurements of each frame of a tactile video in `frames`."""

    frames: list[TouchFrameResult]


class RebuildSceneResult(TypedDict):
    """The result of `rebuild_scene` gives the scene's directory as `folder`."""

    folder: str


class CocoExportResult(TypedDict):
    """The result of `export_coco` gives the path of the `annotations` file and the count of exported `images`."""

    annotations: str
    images: int


class LeRobotExportResult(TypedDict):
    """The result of `export_lerobot` gives the dataset's directory as `folder`, and its `episodes` and `frames`."""

    folder: str
    episodes: int
    frames: int
    # The count of trials that have no recording, or that did not succeed if only successes were requested.
    skipped: int


class KinectExportResult(TypedDict):
    """The result of `export_kinect` gives the output directory as `folder`, and the count of `captures` in it."""

    folder: str
    captures: int


class InitResult(TypedDict):
    """The result of `init` gives the `workspace` directory and the name of its `profile`."""

    workspace: str
    profile: str


class TrialCounts(TypedDict):
    """`judged` counts the trials whose outcome is known, and `successes` counts those that succeeded."""

    judged: int
    successes: int


class ModelInfo(TypedDict):
    """A registry entry describes one bundle of `model` on a station, identified by its content `hash`."""

    model: str
    status: Literal["former", "champion", "rolled back"]
    hash: str
    # Why the bundle was promoted.
    reason: str
    # The outcomes of its trials, by task.
    sessions: dict[str, TrialCounts]
    # ISO 8601 times.
    promoted: NotRequired[str]
    rolled_back: NotRequired[str]
    # The workspace's commit, the package version and the hash of the station's calibration at promotion.
    commit: NotRequired[str]
    foldline: NotRequired[str]
    calibration: NotRequired[str | None]
    # For a bundle from the pipeline: the hash of all inputs, the parameters, and each dependency's hash by path.
    inputs: NotRequired[str]
    params: NotRequired[JsonObject]
    data: NotRequired[dict[str, str]]


class PromoteResult(TypedDict):
    """The result of `promote` maps each promoted model's name to the reason for its promotion, in `promoted`."""

    promoted: dict[str, str]


class PhotoMetrics(TypedDict):
    """These metrics score the matched regions of labelled points. `points` is their count; the rest are fractions."""

    points: int
    region_accuracy: float
    # The fraction of matches that are confident, and the accuracy of those, which is None if there are none.
    confident_share: float
    confident_accuracy: float | None
    # The fraction of matches that are correct or not confident.
    safe_decision_rate: float


class KeypointScores(TypedDict):
    """These scores compare located points with labelled keypoints. A ratio or median of no values is None."""

    # The counts of visible labelled keypoints and of those that were found, and their ratio.
    visible: int
    found: int
    recall: float | None
    # The counts of scored points and of the correct ones, and their ratio.
    returned: int
    correct: int
    precision: float | None
    # The distance from a point to the nearest label of its region, also as a fraction of the box's diagonal.
    median_error_px: float | None
    median_relative_error: float | None


class ImageSetScores(KeypointScores):
    """These scores cover a count of `images`. `class_accuracy` is the fraction whose garment class is correct."""

    images: int
    class_accuracy: float
    # The count of returned points whose region does not exist on the labelled class. They are incorrect.
    wrong_class_points: int


class ClassScores(ImageSetScores):
    """These scores cover the images of one class, and `regions` has the scores of each type of keypoint."""

    regions: dict[str, KeypointScores]


class KeypointMetrics(ImageSetScores):
    """The result of `evaluate_keypoints` covers all images, and `classes` has the scores of each labelled class."""

    classes: dict[str, ClassScores]


class SamplingCurves(TypedDict):
    """The curves `uniform` and `uncertainty` give each sampling method's precision@k at each count in `grasps`."""

    grasps: list[int]
    uniform: list[float]
    uncertainty: list[float]


class BenchResult(TypedDict):
    """A benchmark compares the durations `ours` and `baseline`, both in `unit`. Some benchmarks add further keys."""

    ours: float
    baseline: float
    unit: str
    # The speed-up: `baseline` divided by `ours`.
    ratio: float
