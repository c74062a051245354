"""Build the category classifier's files: embeddings of its text prompts, and of rendered exemplars."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from foldline.cell.station_config import Station
from foldline.cloth.handling import sample_flat_vertices
from foldline.core.config import read_yaml
from foldline.core.geometry.crops import Crop, find_mask_pixels
from foldline.core.io.files import read_arrays, write_arrays
from foldline.core.io.photos import read_photo
from foldline.core.process.parallel import run_in_parallel
from foldline.core.seeds import Split, make_rng
from foldline.core.views import read_view
from foldline.datasets.language.oracle import sample_garment_by_type
from foldline.datasets.scenes.backgrounds import make_background_image
from foldline.datasets.scenes.generation import SceneConfig, make_scene
from foldline.descriptors.categories import EXEMPLARS_FORMAT, PROMPTS_FORMAT
from foldline.descriptors.image_encoder import IMAGE_SIZE_PX, SIGLIP, load_image_encoder
from foldline.garments.garment import GarmentSettings
from foldline.language.encoders import MAX_TOKENS, load_backbone
from foldline.language.folds import GarmentType
from foldline.learning.compute import to_tensor
from foldline.perception.table_view import overhead_from_table, warp_to_overhead
from foldline.render.textures.garment_material import sample_garment_material
from foldline.sim.world import World

_STATION_SCENE_COUNT = 48
_DATASET_SCENE_COUNT = 20
_MATERIALS_PER_SCENE = 3
# Station scenes cycle through these garments, and whether each is crumpled. Flat towels are the hardest to recognise.
_STATION_GARMENTS: tuple[tuple[GarmentType, bool], ...] = (
    ("shirt", True),
    ("towel", False),
    ("shirt", False),
    ("towel", False),
    ("shirt", True),
    ("trousers", False),
    ("towel", False),
    ("sleeveless", False),
)
_BACKGROUND_SIZE_PX = (80, 240)
# For this fraction of the garment exemplars, the best prompt outscores the nearest exemplar of another scene.
_OFFSET_QUANTILE = 0.1


class Exemplar(NamedTuple):
    """An exemplar is a square RGB crop of a rendered image, labelled with whether it shows a garment."""

    image: np.ndarray
    is_garment: bool


def write_prompt_embeddings(model_directory: Path) -> None:
    """Read `prompts.yaml` in `model_directory`, and write one unit embedding for each concept to `prompts.npz`."""
    prompts = read_yaml(model_directory / "prompts.yaml")
    embeddings = []
    categories = []
    for category, concepts in prompts["concepts"].items():
        for concept in concepts:
            embeddings.append(embed_texts([template.format(concept) for template in prompts["templates"]]))
            categories.append(category)
    arrays = {"embeddings": np.array(embeddings, np.float16), "categories": categories}
    write_arrays(model_directory / "prompts.npz", PROMPTS_FORMAT, arrays)


@torch.no_grad()
def embed_texts(texts: list[str]) -> np.ndarray:
    """Return the normalised mean of SigLIP's unit embeddings of `texts`."""
    backbone = load_backbone(SIGLIP.name, SIGLIP.revision)
    # SigLIP was trained on texts that are padded to the full length with the end-of-text token.
    token_ids = [backbone.tokenise_text(text).ids for text in texts]
    padded_ids = np.array([np.pad(ids, (0, MAX_TOKENS - len(ids)), mode="edge") for ids in token_ids])
    embeddings = backbone.model.text_model(input_ids=to_tensor(padded_ids)).pooler_output.float()
    return functional.normalize(functional.normalize(embeddings).mean(0), dim=0).cpu().numpy()


def write_exemplar_embeddings(station: Station, model_directory: Path) -> None:
    """Render training scenes of `station` and of the dataset, and write `exemplars.npz` in `model_directory`."""
    jobs = [partial(render_station_exemplars, station, "train", index) for index in range(_STATION_SCENE_COUNT)]
    jobs += [partial(render_dataset_exemplars, "train", index) for index in range(_DATASET_SCENE_COUNT)]
    scenes = run_in_parallel(jobs, "exemplars")
    encoder = load_image_encoder()
    embeddings = np.vstack(
        [encoder.encode_images(np.stack([exemplar.image for exemplar in scene])) for scene in scenes]
    )
    is_garment = np.array([exemplar.is_garment for scene in scenes for exemplar in scene])
    scene_indices = np.repeat(range(len(scenes)), [len(scene) for scene in scenes])
    prompt_embeddings = read_arrays(model_directory / "prompts.npz", PROMPTS_FORMAT)["embeddings"]
    offset = fit_similarity_offset(embeddings[is_garment], scene_indices[is_garment], prompt_embeddings)
    arrays = {"embeddings": embeddings.astype(np.float16), "is_garment": is_garment, "similarity_offset": offset}
    write_arrays(model_directory / "exemplars.npz", EXEMPLARS_FORMAT, arrays)


def fit_similarity_offset(embeddings: np.ndarray, scene_indices: np.ndarray, prompt_embeddings: np.ndarray) -> float:
    """Return the offset that makes image-to-image similarities comparable with image-to-text similarities.

    Each of the image `embeddings` is compared with its nearest neighbour from another scene, according to
    `scene_indices`, and with the nearest of `prompt_embeddings`. The offset is a low quantile of the differences.
    """
    is_other_scene = scene_indices[:, None] != scene_indices
    exemplar_similarities = np.inner(embeddings, embeddings).max(1, where=is_other_scene, initial=-1)
    prompt_similarities = np.inner(embeddings, prompt_embeddings).max(1)
    return float(np.quantile(exemplar_similarities - prompt_similarities, _OFFSET_QUANTILE))


def render_station_exemplars(station: Station, split: Split, index: int) -> list[Exemplar]:
    """Return crops of one garment on the simulated table of `station`, in several materials.

    `split` and `index` seed the scene. A random background crop is appended, unless it overlaps the garment.
    """
    rng = make_rng(split, "category exemplars", index)
    garment_type, is_crumpled = _STATION_GARMENTS[index % len(_STATION_GARMENTS)]
    garment = sample_garment_by_type(garment_type, GarmentSettings(), rng)
    world = World(station, garment, rng, None if is_crumpled else sample_flat_vertices(garment, rng))
    camera = station.camera.pinhole
    garment_px = camera.project_points(world.cloth.vertices_m)
    exemplars = []
    for material_index in range(_MATERIALS_PER_SCENE):
        world.material = sample_garment_material(garment, rng)
        image = np.asarray(world.capture(colour=True).colour)
        if is_crumpled or material_index == 0:
            square = Crop.from_pixels(garment_px).extract_square(image, IMAGE_SIZE_PX)
        else:
            # Table tasks classify the rectified view.
            crop = Crop.from_pixels(overhead_from_table(world.cloth.vertices_m[:, :2]))
            square = crop.extract_square(warp_to_overhead(image, camera.table_from_pixels), IMAGE_SIZE_PX)
        exemplars.append(Exemplar(square, is_garment=True))
    size_px = rng.integers(*_BACKGROUND_SIZE_PX, size=2)
    background = Crop(rng.integers(0, camera.size_px - size_px), size_px)
    if not (np.abs(background.normalise_pixels(garment_px) - 0.5) < 0.5).all(1).any():
        exemplars.append(Exemplar(background.extract_square(image, IMAGE_SIZE_PX), is_garment=False))
    return exemplars


def render_dataset_exemplars(split: Split, index: int) -> list[Exemplar]:
    """Return a garment crop of each view of dataset scene `index` of `split`, and one image of an empty room."""
    config = SceneConfig()
    with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
        views_file = make_scene(config, split, index, Path(directory))
        views = [read_view(views_file, camera_index) for camera_index in range(config.render.cameras)]
        background_path = Path(directory, "backdrop.jpg")
        make_background_image(make_rng(split, "category backdrops", index), background_path)
        background = read_photo(background_path)
    squares = [
        Crop.from_pixels(find_mask_pixels(view.mask)).extract_square(view.colour, IMAGE_SIZE_PX) for view in views
    ]
    background_square = Crop(np.zeros(2, int), np.array(background.shape[1::-1])).extract_square(
        background, IMAGE_SIZE_PX
    )
    return [*(Exemplar(square, is_garment=True) for square in squares), Exemplar(background_square, is_garment=False)]
