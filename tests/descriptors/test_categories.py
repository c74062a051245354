"""Test that unsupported objects yield no point, action or motion, and that supported garments are accepted."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from foldline import api
from foldline.bringup.simulated_cell import open_simulated_cell
from foldline.cloth.simulation import laid_flat
from foldline.core.config import read_yaml
from foldline.core.errors import InputError
from foldline.core.geometry.crops import Crop
from foldline.core.geometry.transforms import make_rotation
from foldline.core.io.photos import read_photo
from foldline.core.io.point_queries import read_points
from foldline.core.seeds import make_rng
from foldline.datasets.category_embeddings import embed_texts, fit_similarity_offset, render_station_exemplars
from foldline.datasets.language.oracle import sample_garment_by_type
from foldline.descriptors.categories import (
    MODEL_DIRECTORY,
    UnsupportedObjectError,
    classify_crop,
    get_rejection_reason,
    load_category_classifier,
)
from foldline.descriptors.image_encoder import IMAGE_SIZE_PX, SIGLIP, load_image_encoder
from foldline.garments.garment import GARMENT_CLASSES, GarmentSettings
from foldline.language.encoders import load_backbone
from foldline.language.parser import parse_instructions
from foldline.language.predictor import load_shared_fold_predictor
from foldline.learning.registry import MODEL_NAMES, get_shipped_bundle
from foldline.perception.models import PolicyModels
from foldline.perception.table_view import warp_to_overhead
from foldline.planning.plan import SHIPPED_PLAN_DIRECTORY, read_plan
from foldline.policies.in_air.grasp_pairs import make_goal
from foldline.policies.in_air.policy import SurveyPolicy
from foldline.policies.settings import PolicySettings
from foldline.policies.tabletop.language_policy import LanguagePolicy
from foldline.policies.tabletop.plan_policy import PlanPolicy

INSTRUCTION = "fold it in half from bottom to top"
NOT_A_GARMENT = "not a shirt, trousers or a cloth"


@pytest.fixture(autouse=True)
def leave_workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def rendered_photos(station, tmp_path_factory):
    """Return the path of one overhead image for each type of flat garment."""
    directory = tmp_path_factory.mktemp("photos")
    paths = {}
    for kind in ("shirt", "trousers", "towel"):
        rng = make_rng("test", "categories", kind)
        garment = sample_garment_by_type(kind, GarmentSettings(), rng)
        paths[kind] = directory / f"{kind}.png"
        # Sideways, because long trousers would leave the camera's view.
        with open_simulated_cell(station, garment, rng, laid_flat(garment) @ make_rotation("z", np.pi / 2)) as (
            cell,
            _,
        ):
            frame = cell.camera.capture(colour=True)
        Image.fromarray(warp_to_overhead(frame.colour, frame.camera.table_from_pixels)).save(paths[kind])
    return paths


def get_full_image_crop(image):
    return Crop(np.zeros(2, int), np.array(image.shape[1::-1]))


def get_centre_px(path):
    return np.divide(Image.open(path).size, 2).tolist()


def make_policy(task, cell):
    models = PolicyModels.load({name: get_shipped_bundle(name) for name in MODEL_NAMES})
    if task == "imitate":
        return PlanPolicy(cell, models, PolicySettings(), read_plan(SHIPPED_PLAN_DIRECTORY / "sleeves-fold.json"))
    if task == "instruct":
        predictor = load_shared_fold_predictor(get_shipped_bundle("language"))
        return LanguagePolicy(cell, models, PolicySettings(), predictor, parse_instructions([INSTRUCTION]))
    return SurveyPolicy(cell, models, PolicySettings(), make_goal(task), make_rng("policy"))


def run_without_motion(task, cell, world):
    """Run the policy of `task` on `cell`, assert that no arm in `world` has moved, and return the failure message."""

    def check_decision(decision):
        assert decision.state in ("picking", "looking", "failed")

    failure = make_policy(task, cell).run(check_decision)
    for snapshot in [*world.state_history, world.take_snapshot()]:
        np.testing.assert_equal(snapshot.joints_rad, world.state_history[0].joints_rad)
    return failure.message


def test_image_encoder_matches_transformers(rendered_photos):
    image = read_photo(rendered_photos["shirt"])
    images = get_full_image_crop(image).extract_square(image, IMAGE_SIZE_PX)[None]
    reference = load_backbone(SIGLIP.name, SIGLIP.revision)
    pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1
    model = reference.model
    expected = model.vision_model(pixels.to(model.device, model.dtype)).pooler_output.float()
    actual = torch.from_numpy(load_image_encoder().encode_images(images))
    assert torch.cosine_similarity(actual, expected.cpu()).item() > 0.999


def test_shipped_prompt_embeddings_match_prompts_file():
    prompts = read_yaml(MODEL_DIRECTORY / "prompts.yaml")
    rows = [(category, concept) for category, concepts in prompts["concepts"].items() for concept in concepts]
    classifier = load_category_classifier()
    assert classifier.prompt_categories.tolist() == [category for category, _ in rows]
    for index in (0, -1):
        expected = embed_texts([template.format(rows[index][1]) for template in prompts["templates"]])
        assert classifier.prompt_embeddings[index] @ expected > 0.998


def test_fit_similarity_offset_excludes_own_scene():
    embeddings = np.array([(1, 0, 0), (1, 0, 0), (0.8, 0.6, 0)])
    prompt_embeddings = np.array([(0, 0, 1)])
    assert fit_similarity_offset(embeddings, np.array([0, 0, 1]), prompt_embeddings) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("category", "class_name", "is_flat", "is_rejected"),
    [
        ("other", None, False, True),
        ("trousers", None, True, False),
        ("trousers", "shirt", False, True),
        ("trousers", "trousers", True, False),
        ("cloth", "shirt", False, False),
        ("cloth", "shirt", True, True),
        ("cloth", "rectangle", True, False),
        ("shirt", "square", True, True),
        ("fabric", "shirt", True, False),
    ],
)
def test_rejection_depends_on_expected_class(category, class_name, is_flat, is_rejected):
    assert (get_rejection_reason(category, GARMENT_CLASSES.get(class_name), is_flat) is not None) == is_rejected


def test_locate_classifies_rendered_garments_and_match_stays_within_a_class(rendered_photos):
    shirt, trousers, towel = api.locate(list(rendered_photos.values()), out="out")
    assert (shirt["garment"], trousers["garment"]) == ("shirt", "trousers")
    assert towel["garment"] in ("square", "rectangle")
    assert min(result["garment_probability"] for result in (shirt, trousers, towel)) > 0.8
    assert {point["region"] for point in trousers["points"]} == {"waist", "cuff"}
    shirt_point = shirt["points"][0]
    (match,) = api.match(rendered_photos["shirt"], (shirt_point["x"], shirt_point["y"]), to=rendered_photos["trousers"])
    assert match["probability"] > 0
    assert match["to"] is None


@pytest.mark.parametrize(
    ("plan", "kind", "reason"),
    [
        ("sleeves-fold", "trousers", "expected a shirt, found trousers"),
        ("sleeves-fold", "towel", "expected a shirt, found a cloth"),
        ("single-fold", "shirt", "expected a cloth, found a shirt"),
    ],
)
def test_imitate_rejects_garment_of_other_class(rendered_photos, plan, kind, reason):
    with pytest.raises(UnsupportedObjectError, match=reason):
        api.imitate(plan, image=rendered_photos[kind])


@pytest.mark.parametrize("kind", ["trousers", "towel"])
def test_instruct_accepts_rendered_garment(rendered_photos, kind):
    result = api.instruct(INSTRUCTION, image=rendered_photos[kind])
    assert result["garment"] == kind
    assert result["steps"][0]["picks"]


@pytest.mark.parametrize("task", ["fold", "imitate"])
def test_shirt_session_rejects_trousers_before_motion(station, task):
    rng = make_rng("test", "categories", "trousers")
    trousers = sample_garment_by_type("trousers", GarmentSettings(), rng)
    # Raised, so that the depth camera detects them.
    start_m = laid_flat(trousers) @ make_rotation("z", np.pi / 2) + np.array([0, 0, 0.01])
    with open_simulated_cell(station, trousers, rng, start_m) as (cell, world):
        assert "expected a shirt, found trousers" in run_without_motion(task, cell, world)


@pytest.mark.parametrize("task", ["fold", "hang", "imitate", "instruct"])
def test_session_rejects_hat_before_motion(station, shirt, real_data, monkeypatch, task):
    hat = Image.open(min((real_data / "not_garments").glob("hat_*")))
    with open_simulated_cell(station, shirt, make_rng("hat"), laid_flat(shirt) + np.array([0, 0, 0.01])) as (
        cell,
        world,
    ):
        frame = world.capture(colour=True)
        crop = Crop.from_pixels(frame.camera.project_points(world.cloth.vertices_m))
        colour = Image.fromarray(frame.colour)
        colour.paste(hat.resize(crop.size_px.tolist()), crop.corner_px.tolist())
        hat_frame = replace(frame, colour=np.array(colour))
        monkeypatch.setattr(world, "capture", lambda colour: hat_frame)
        assert NOT_A_GARMENT in run_without_motion(task, cell, world)


@pytest.mark.parametrize("pattern", ["not_garments/hat_*", "not_garments/shoes_*", "hands/open_asl5/*"])
def test_photo_commands_reject_real_non_garment(real_data, rendered_photos, pattern):
    path = min(real_data.glob(pattern))
    assert api.locate([path])[0]["points"] == []
    assert api.match(path, get_centre_px(path), box=(0, 0, *Image.open(path).size))[0]["probability"] == 0
    with pytest.raises(UnsupportedObjectError, match=NOT_A_GARMENT):
        api.imitate("sleeves-fold", image=path)
    with pytest.raises(UnsupportedObjectError, match=NOT_A_GARMENT):
        api.instruct(INSTRUCTION, image=path)


def test_instruct_rejects_non_garment_in_later_image(real_data):
    shirt = min((real_data / "flat").glob("*.jpg"))
    hat = Image.open(min((real_data / "not_garments").glob("hat_*")))
    hat.resize(read_photo(shirt).shape[1::-1]).save("hat.png")
    with pytest.raises(InputError, match="Image 2"):
        api.instruct(["fold the left sleeve in", INSTRUCTION], image=[shirt, "hat.png"])


def test_match_rejects_box_around_real_robot_arm(real_data):
    path = min((real_data / "held").glob("*.jpg"))
    assert api.match(path, (120, 400), box=(40, 60, 260, 720))[0]["probability"] == 0


@pytest.mark.long
@pytest.mark.parametrize("angle_deg", [0, 135])
def test_at_most_one_in_twenty_real_non_garments_is_accepted(real_data, angle_deg):
    paths = sorted([*real_data.glob("not_garments/*.jpg"), *real_data.glob("hands/*/*1?.JPG")])
    accepted_count = 0
    for path in paths:
        Image.fromarray(read_photo(path)).rotate(angle_deg, expand=True).save("rotated.png")
        probability = api.match("rotated.png", get_centre_px("rotated.png"))[0]["probability"]
        if probability > 0:
            accepted_count += 1
    assert accepted_count <= len(paths) / 20


@pytest.mark.long
@pytest.mark.parametrize("directory", ["hanging", "held", "crumpled", "flat"])
def test_real_shirts_are_accepted(real_data, directory):
    boxes = {query.image: query.box for query in read_points(real_data / directory / "points.csv")}
    categories = {
        classify_crop(read_photo(path), Crop.from_pixels(np.reshape(box, (2, 2)))) for path, box in boxes.items()
    }
    assert categories <= {"shirt", "cloth", "fabric"}


@pytest.mark.long
@pytest.mark.parametrize("index", range(8))
def test_unseen_simulated_scenes_are_classified(station, index):
    for exemplar in render_station_exemplars(station, "test", index):
        category = classify_crop(exemplar.image, get_full_image_crop(exemplar.image))
        assert (category != "other") == exemplar.is_garment
