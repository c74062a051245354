"""These helpers create test data that the learning tests share."""

import shutil

from PIL import Image

from foldline.core.io.files import write_json
from tests.compatibility.helpers import RELEASED_DIRECTORY


def write_bundle(directory, text):
    write_json(directory / "bundle.json", text)
    return directory


def write_descriptor_training_data(directory):
    for name in ("views", "garments"):
        shutil.copytree(RELEASED_DIRECTORY / "data" / name / "test", directory / name / "train")
    (directory / "backdrops/train").mkdir(parents=True)
    Image.radial_gradient("L").convert("RGB").save(directory / "backdrops/train/0.jpg")
    return directory
