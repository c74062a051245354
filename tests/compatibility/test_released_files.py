"""Test that the files of release 0.1.0 still load completely."""

import json

import numpy as np
import pytest

from foldline import api
from foldline.affordance.finetuning import FinetuneSettings, finetune_network, score_grasps
from foldline.affordance.network import AffordanceNetwork
from foldline.core.geometry.crops import Crop
from foldline.core.io.files import compute_content_hash, read_arrays
from foldline.core.views import read_views
from foldline.datasets.grasps.batches import list_grasp_files, read_grasps, read_labels, read_tactile_samples
from foldline.datasets.scenes.states import read_state
from foldline.descriptors.predictor import DescriptorModel
from foldline.garments.garment import Garment
from foldline.language.predictor import load_shared_fold_predictor
from foldline.learning.compute import has_bf16
from foldline.learning.registry import get_shipped_bundle
from foldline.learning.training import TrainingRun, TrainSettings
from foldline.planning.plan import read_plan
from foldline.touch.classifier import TouchClassifier
from foldline.trials.record import FINAL_STATE_FORMAT, read_trial
from foldline.workspace.repository import run_git
from tests.compatibility.helpers import RELEASED_DIRECTORY, create_released_workspace

DATA_DIRECTORY = RELEASED_DIRECTORY / "data"
TRIAL_DIRECTORY = RELEASED_DIRECTORY / "sessions/20270109-154112/trial-7"


def test_released_garment_state_and_views_describe_one_mesh():
    garment = Garment.load(DATA_DIRECTORY / "garments/test/00000.npz")
    state = read_state(DATA_DIRECTORY / "states/test/00000.npz")
    views = read_views(DATA_DIRECTORY / "views/test/00000.npz")
    assert len(state.vertices_m) == len(garment.mesh.flat_m)
    assert len(views) == 2
    for view in views:
        assert np.abs(view.camera.project_points(state.vertices_m) - view.vertex_px).max() < 0.1


def test_released_grasp_batch_opens_with_its_labels():
    paths = list_grasp_files(DATA_DIRECTORY / "batches")
    labels = read_labels(paths[0].with_name("labels.csv"))
    grasps = read_grasps(paths, TouchClassifier.load(get_shipped_bundle("touch")))
    assert len(grasps["grasp"]) == len(paths) == 6
    assert len(read_tactile_samples(paths).get("grasp", ())) == len(labels)


def test_released_plan_loads_completely():
    path = RELEASED_DIRECTORY / "plans/sleeve-then-hem.json"
    assert read_plan(path).model_dump(mode="json", exclude_unset=True) == json.loads(path.read_text())


def test_released_trial_opens_and_replays(tmp_path):
    assert read_trial(TRIAL_DIRECTORY)["failure"] == "wrong correspondence"
    assert set(read_arrays(TRIAL_DIRECTORY / "final.npz", FINAL_STATE_FORMAT)) == {"vertices", "flat", "faces", "torso"}
    assert api.replay(TRIAL_DIRECTORY, tmp_path / "trial.mp4")["trials"] == 1


def test_released_language_bundle_loads():
    """The shipped bundle equals the released one. Before retraining it, add a bundle of its format to this test."""
    assert compute_content_hash(get_shipped_bundle("language")) == "e952d3755f1f9e03b3cd"
    assert load_shared_fold_predictor(get_shipped_bundle("language")) is not None


def test_released_touch_bundle_reproduces_the_labels_of_the_released_batch():
    paths = list_grasp_files(DATA_DIRECTORY / "batches")
    relabelled_grasps = read_grasps(paths, TouchClassifier.load(RELEASED_DIRECTORY / "touch"))
    assert relabelled_grasps["grasp"].tolist() == read_grasps(paths)["grasp"].tolist()


@pytest.mark.skipif(has_bf16(), reason="The expected probabilities were computed in float32.")
def test_released_affordance_gives_the_probabilities_that_it_gave():
    grasps = read_grasps(list_grasp_files(DATA_DIRECTORY / "batches"))
    expected = json.loads((RELEASED_DIRECTORY / "affordance.json").read_text())
    assert score_grasps(AffordanceNetwork.load(RELEASED_DIRECTORY / "affordance"), grasps) == pytest.approx(
        expected, abs=1e-3
    )


def test_released_affordance_is_fine_tuned_on_released_grasps_without_an_outline(tmp_path):
    grasps = read_grasps(list_grasp_files(DATA_DIRECTORY / "batches"))
    assert np.isnan(grasps["outline_m"]).all()
    settings = FinetuneSettings(train=TrainSettings(steps=6, batch_size=4, learning_rate=0.002))
    run = TrainingRun("fine-tuning", 0, tmp_path / "checkpoint")
    network, _ = finetune_network(RELEASED_DIRECTORY / "affordance", grasps, {}, settings, run)
    errors = [
        np.square(score_grasps(scored_network, grasps) - grasps["success"]).mean()
        for scored_network in (network, AffordanceNetwork.load(RELEASED_DIRECTORY / "affordance"))
    ]
    assert network.uses_outline
    assert errors[0] < errors[1]


@pytest.mark.skipif(has_bf16(), reason="The expected probabilities were computed in float32.")
def test_released_descriptors_give_the_probabilities_that_they_gave():
    """Release 0.1.0 wrote this small, untrained bundle with the shipped calibration, and computed descriptors.json."""
    image = np.uint8(np.indices((60, 80, 3)).prod(0) % 251)
    crop = Crop(np.zeros(2, int), np.array([80, 60]))
    model = DescriptorModel.load(RELEASED_DIRECTORY / "descriptors")
    descriptor_map = model.compute_descriptor_map(image, None, crop, single_pass=True, class_name="shirt")
    all_cells = np.ones((16, 16), bool)
    expected = json.loads((RELEASED_DIRECTORY / "descriptors.json").read_text())
    assert descriptor_map.match_cells(all_cells).probability[::32] == pytest.approx(
        expected["match_probabilities"], abs=2e-3
    )
    candidates = descriptor_map.find_keypoint_candidates(all_cells)
    assert [candidate.probability for candidate in candidates] == pytest.approx(
        expected["locate_probabilities"], rel=0.02
    )


def test_released_descriptors_survive_saving_in_the_current_format(tmp_path):
    released = DescriptorModel.load(RELEASED_DIRECTORY / "descriptors", trainable=True)
    released.save(tmp_path)
    assert DescriptorModel.load(tmp_path).card == released.card
    assert (tmp_path / "weights.safetensors").read_bytes() == (
        RELEASED_DIRECTORY / "descriptors/weights.safetensors"
    ).read_bytes()
    # A shirt was the class unless the others had a probability of 90%.
    features = np.column_stack([np.log([0.1, 0.9]), np.ones((2, 2)), np.eye(2)])
    assert released.card.class_calibration.predict_probabilities(features) == pytest.approx([0.5, 0.5])


def test_upgraded_workspace_equals_a_new_one(tmp_path):
    create_released_workspace(tmp_path / "released")
    api.init(tmp_path / "released", upgrade=True)
    api.init(tmp_path / "new", "smoke")
    trees = [run_git(tmp_path / name, "ls-tree", "-r", "HEAD") for name in ("released", "new")]
    assert trees[0] == trees[1]
