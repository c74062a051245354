"""Learn a plan from a person's demonstration, and run it on another garment."""

from dataclasses import replace
from pathlib import Path
from typing import cast

from foldline.api.context import AnyPath, find_descriptor_bundle
from foldline.api.image_actions import locate_plan_actions
from foldline.api.outputs import check_output_is_new, ensure_output_directory, save_output_image
from foldline.api.results import PlanActions, RecogniserResult, SessionResult, TaughtPlan
from foldline.api.trial_execution import configure_trial, make_seed_range, reject_options, run_session
from foldline.core.errors import return_or_raise_batch_error

_GRASP_PROBABILITY_THRESHOLD = 0.5


def teach(
    video: AnyPath,
    out: AnyPath | None = None,
    recogniser: AnyPath | None = None,
    sam: str | None = None,
    models: AnyPath | None = None,
) -> TaughtPlan:
    """Return the plan that `video` demonstrates. Write it to the file `out`, with an image of each step beside it.

    `recogniser` is a grasp classifier file from `train_recogniser`. `sam` selects the segmentation model by hub id or
    path. The directory `models` overrides the default bundles.
    """
    from foldline.core.io.videos import read_video

    check_output_is_new(out)
    # An unreadable video is rejected before the slow imports.
    read_video(Path(video))
    from foldline.descriptors.predictor import load_cached_descriptor_model
    from foldline.teaching import plan_from_video
    from foldline.teaching.grasp_classifier import load_grasp_classifier
    from foldline.teaching.segmentation import DEFAULT_SAM_MODEL

    classifier = load_grasp_classifier(None if recogniser is None else Path(recogniser))
    descriptor_model = load_cached_descriptor_model(find_descriptor_bundle(models))
    plan, step_images = plan_from_video.make_plan_from_video(
        Path(video), descriptor_model, classifier, sam or DEFAULT_SAM_MODEL
    )
    if out is not None:
        plan_path = Path(out)
        ensure_output_directory(plan_path.parent)
        plan.save(plan_path)
        for step_number, step_image in enumerate(step_images, 1):
            save_output_image(step_image, plan_path.parent, f"{plan_path.stem}-step-{step_number}")
    return cast(TaughtPlan, plan.model_dump(mode="json"))


def train_recogniser(opened: AnyPath, grasping: AnyPath, out: AnyPath | None = None) -> RecogniserResult:
    """Return the default grasp classifier's accuracy on the directories `opened` and `grasping`.

    They contain photos or videos of hands. With `out`, also train a classifier on them and write it to that file.
    """
    import numpy as np

    from foldline.core.io.files import write_json
    from foldline.teaching.batch import read_hand_landmarks
    from foldline.teaching.grasp_classifier import load_grasp_classifier

    check_output_is_new(out)
    problems: list[str] = []
    open_hands = read_hand_landmarks(Path(opened), problems)
    grasping_hands = read_hand_landmarks(Path(grasping), problems)
    hands = np.concatenate([open_hands, grasping_hands])
    is_grasping = np.repeat([False, True], [len(open_hands), len(grasping_hands)])

    def compute_accuracy(probabilities: np.ndarray) -> float:
        predictions = probabilities > _GRASP_PROBABILITY_THRESHOLD
        return float((predictions == is_grasping).mean())

    default_classifier = load_grasp_classifier(None)
    result = RecogniserResult(
        hands=len(hands), default_accuracy=compute_accuracy(default_classifier.predict_grasp_probabilities(hands))
    )
    if out is not None:
        trained_classifier = default_classifier.fit_weights(hands, is_grasping)
        write_json(Path(out), trained_classifier.model_dump())
        result["training_accuracy"] = compute_accuracy(trained_classifier.predict_grasp_probabilities(hands))
    return return_or_raise_batch_error(result, problems)


def imitate(
    plan: AnyPath,
    station: AnyPath | None = None,
    seed: int = 0,
    trials: int = 1,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    video: bool = True,
    arm: str | None = None,
    image: AnyPath | None = None,
    in_air: bool = False,
    simulated: bool = False,
    record: bool = False,
) -> SessionResult | PlanActions:
    """Run `plan`, a file or the name of a shipped plan, and return the outcome of each trial.

    `trials` trials run on the station that the file `station` defines, with consecutive seeds from `seed`, and are
    recorded in the directory `out`. `video` enables a video of each simulated trial, and the directory `models`
    overrides the default bundles. A physical station moves only if `arm` is its name; with `simulated`, it supplies
    only its layout. `in_air` folds a crumpled shirt by the first step's two picks. `record` is as in `fold`.

    With `image` nothing moves, and the result is the plan's actions on that photo.
    """
    from foldline.planning.plan import read_plan

    parsed_plan = read_plan(Path(plan))
    if image is not None:
        reject_options("--image moves nothing", {"--record": record})
        return locate_plan_actions(parsed_plan, Path(image), station, out, models)
    from foldline.policies.in_air.grasp_pairs import make_demonstrated_goal
    from foldline.trials.in_air_task import InAirTask
    from foldline.trials.plan_task import PlanTask

    seeds = make_seed_range(seed, trials)
    trial = configure_trial(station, models, "fold", simulated)
    task = InAirTask(make_demonstrated_goal(*parsed_plan.get_grasp_pair())) if in_air else PlanTask(parsed_plan)
    return run_session(replace(trial, task=task, record_video=video, record_states=record), seeds, out, arm)
