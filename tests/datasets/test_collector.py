"""Test grasp collection and the sampling of grasps."""

import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

from foldline import api
from foldline.affordance.network import AffordanceNetwork
from foldline.affordance.side_view import SideView
from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.core.errors import InputError
from foldline.core.gripper import SIDES, GraspClass
from foldline.core.io.files import find_shards, read_arrays
from foldline.core.seeds import make_rng
from foldline.datasets.grasps import batches
from foldline.datasets.grasps.attended_collection import fill_attended_batch
from foldline.datasets.grasps.batches import open_batch
from foldline.datasets.grasps.collector import GraspCollector
from foldline.evaluation.metrics.affordance import subsample_grasps
from foldline.learning.registry import get_shipped_bundle
from foldline.perception.reachable_cells import ArmView
from foldline.policies.grasp_collection import collect_grasps
from foldline.policies.grasp_sampling import GraspSampling, compute_uncertainty
from foldline.skills.manipulator import Manipulator
from foldline.touch.classifier import TouchClassifier


@pytest.fixture(scope="module")
def touch_classifier():
    return TouchClassifier.load(get_shipped_bundle("touch"))


def test_collect_keeps_grasps_and_resumes_after_kill(tmp_path, touch_classifier):
    command = [Path(sys.executable).with_name("foldline"), "collect", "--grasps", "5", "--out", tmp_path]
    with psutil.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        while len(find_shards(tmp_path)) < 2:
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    initial_files = {path.name: path.read_bytes() for path in find_shards(tmp_path)}
    assert not batches.read_grasps(batches.list_grasp_files(tmp_path))

    result = api.collect(grasps=5, out=tmp_path, sampling="uncertainty")
    assert (result["grasps"], result["garments"]) == (5, 2)
    final_files = {path.name: path.read_bytes() for path in find_shards(Path(result["batch"]))}
    assert initial_files.items() < final_files.items()
    grasps = batches.read_grasps(batches.list_grasp_files(tmp_path))
    assert grasps["sampling"].tolist() == ["uniform"] * len(initial_files) + ["uncertainty"] * (5 - len(initial_files))
    assert np.isfinite(grasps["depth_m"][np.arange(5), *grasps["cell"].T]).all()
    assert np.isfinite(grasps["outline_m"][np.arange(5), *grasps["cell"].T]).all()
    assert (np.isnan(grasps["seen_error_m"]) | (grasps["grasp"] == GraspClass.GOOD)).all()
    colour_view = read_arrays(find_shards(Path(result["batch"]))[0], batches.FORMAT, ("colour", "cell_px"))
    height_px, width_px, _ = cv2.imdecode(colour_view["colour"], cv2.IMREAD_COLOR).shape
    assert (colour_view["cell_px"].max((0, 1)) < (width_px, height_px)).all()
    assert colour_view["cell_px"][..., 1].max() > 0.7 * height_px
    # Classifying the raw frames reproduces the stored labels.
    relabelled_grasps = batches.read_grasps(batches.list_grasp_files(tmp_path), touch_classifier)
    assert (relabelled_grasps["grasp"] == grasps["grasp"]).all()


def test_collect_grasps_picks_up_dropped_shirt(station, shirt, touch_classifier):
    with open_simulated_cell(station, shirt, make_rng("dropped")) as (cell, world):
        rng = make_rng("dropped")
        manipulator = Manipulator(cell, touch_classifier)
        attempts = collect_grasps(manipulator, None, lambda view, _: GraspSampling().sample_grasp(view, None, rng), rng)
        next(attempts)
        for gripper in world.grippers.values():
            gripper.open()
        world.sleep(1.5)
        assert world.cloth.vertices_m[:, 2].max() < 0.3
        next(attempts)
        assert world.cloth.vertices_m[:, 2].max() > 0.8


def test_fill_attended_batch_requests_new_shirt_at_grasp_limit(station, shirt, tmp_path):
    answers = iter(["Blue  tee", "", "blue tee", "red"])
    prompts = []

    def answer_prompt(prompt, *_):
        prompts.append(prompt)
        return next(answers)

    with open_simulated_cell(station, shirt, make_rng("attended")) as (cell, _):
        session = SimpleNamespace(ask_operator=answer_prompt, arm_cell=lambda: cell, record_success=lambda: None)
        fill_attended_batch(GraspCollector(get_shipped_bundle("touch")), session, 2, 1, tmp_path / "batch")
    assert batches.read_grasps(batches.list_grasp_files(tmp_path))["garment"].tolist() == ["blue tee", "red"]
    assert "new shirt" in prompts[1]
    assert "has given 1 grasps" in prompts[3]


@pytest.mark.parametrize("started_held_out", [False, True])
def test_collect_rejects_changed_held_out_flag_for_unfinished_batch(tmp_path, started_held_out):
    batch_directory = open_batch(tmp_path, started_held_out)
    (batch_directory / "s0000g0000.npz").touch()
    with pytest.raises(InputError, match=r"unfinished .* batch of 1 grasps"):
        api.collect(grasps=1, out=tmp_path, held_out=not started_held_out)
    assert open_batch(tmp_path, started_held_out) == batch_directory
    assert (batch_directory / "held-out").exists() == started_held_out


def test_affordance_mirrors_left_arm_only_on_symmetric_station(station):
    assert station.is_symmetric
    moved_arm = station.left.model_copy(update={"base_m": (-0.7, 0.2, 0.6)})
    assert not station.model_copy(update={"left": moved_arm}).is_symmetric
    depth_m = make_rng("view").normal(0, 0.02, (1, 96, 48)).repeat(2, 0)
    for is_mirrored in (True, False):
        left_scores, right_scores = AffordanceNetwork(is_mirrored).predict_graspability(
            {"depth_m": depth_m, "outline_m": depth_m, "arm": np.array(SIDES)}
        )
        assert np.array_equal(left_scores, right_scores) == is_mirrored


def test_sampling_stays_at_the_edge_except_when_it_explores():
    depth_m = np.full((96, 48), np.nan)
    depth_m[20:60, 10:30] = 0
    view = ArmView("right", SideView(depth_m, np.zeros((96, 48), int)), depth_m, np.isfinite(depth_m))
    rng = make_rng("sampling")
    grasps = [GraspSampling().sample_grasp(view, None, rng) for _ in range(400)]
    assert {int(grasp.cell[1]) for grasp in grasps if not grasp.explores} == {28, 29}
    assert {grasp.offset_index for grasp in grasps if not grasp.explores} == set(range(7))
    exploring_grasps = [grasp for grasp in grasps if grasp.explores]
    assert len(exploring_grasps) == pytest.approx(60, abs=20)
    assert np.mean([grasp.cell[1] for grasp in exploring_grasps]) == pytest.approx(19.5, abs=2.5)


def test_uncertainty_is_positive_and_increases_towards_probability_of_one_half():
    certain_weight, likely_weight, uncertain_weight = compute_uncertainty(np.array([1.0, 0.8, 0.5]))
    assert 0 < certain_weight < likely_weight < uncertain_weight


@pytest.mark.parametrize("positive_fraction", [0.3, 0.64, 0.9])
def test_subsampling_matches_published_positive_rate(positive_fraction):
    labels = (np.arange(1000) < 1000 * positive_fraction).astype(int)
    sampled_labels = subsample_grasps({"true_grasp": labels}, 3)["true_grasp"]
    assert sampled_labels.mean() == pytest.approx(0.64, abs=0.003)
    dropped_positive_count = labels.sum() - sampled_labels.sum()
    dropped_negative_count = (labels == 0).sum() - (sampled_labels == 0).sum()
    assert min(dropped_positive_count, dropped_negative_count) <= 1
