"""Test the saving and loading of model bundles."""

import os
import shutil

import pytest
import torch

from foldline.core.errors import InputError
from foldline.core.io.files import read_json
from foldline.learning.bundle import cache_bundle_loader, load_bundle, save_bundle
from foldline.learning.registry import ChampionRegistry, get_shipped_bundle
from foldline.touch.classifier import TouchClassifier
from tests.learning.helpers import write_bundle


def flip_weight_bit(bundle):
    """Flip one bit of the weights in `bundle`, leaving a valid safetensors file."""
    content = bytearray((bundle / "weights.safetensors").read_bytes())
    content[-10] ^= 1
    (bundle / "weights.safetensors").write_bytes(content)


def append_to_metadata(bundle):
    with (bundle / "bundle.json").open("a") as file:
        file.write(" ")


def test_load_bundle_rejects_wrong_format_and_truncated_weights(tmp_path):
    save_bundle(tmp_path, "line/1", torch.nn.Linear(2, 1), {"network": {"in_features": 2, "out_features": 1}})
    assert load_bundle(tmp_path, "line/1", torch.nn.Linear)[0].in_features == 2
    with pytest.raises(InputError, match="'line/1', not 'line/2'"):
        load_bundle(tmp_path, "line/2", torch.nn.Linear)
    (tmp_path / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(InputError, match="damaged"):
        load_bundle(tmp_path, "line/1", torch.nn.Linear)


def test_cache_bundle_loader_reloads_only_modified_bundle(tmp_path):
    load = cache_bundle_loader(lambda directory: read_json(directory / "bundle.json"))
    assert load(write_bundle(tmp_path, ["old"])) is load(tmp_path)
    os.utime(write_bundle(tmp_path, ["new"]) / "bundle.json", (1, 1))
    assert load(tmp_path) == ["new"]


@pytest.mark.parametrize("damage", [flip_weight_bit, append_to_metadata])
def test_damaged_champion_is_rejected_until_stored_again(tmp_path, damage):
    registry = ChampionRegistry(tmp_path / "models", "lab")
    registry.promote_bundles({"touch": (get_shipped_bundle("touch"), {})})
    champion = registry.get_champion("touch")
    # Bundles from release 0.1.0 have no checksum file.
    (champion / ".weights.sha256").unlink()
    (champion / "._bundle.json").write_bytes(b"\0\5")
    TouchClassifier.load(registry.get_champion("touch"))
    damage(champion)
    with pytest.raises(InputError, match=f"{champion.name} is damaged"):
        registry.get_champion("touch")
    with pytest.raises(InputError, match=f"{champion.name} is damaged"):
        TouchClassifier.load(champion)
    registry.promote_bundles({"touch": (get_shipped_bundle("touch"), {})})
    assert registry.get_champion("touch") == champion


def test_damaged_weights_are_rejected_outside_store(tmp_path):
    bundle = shutil.copytree(get_shipped_bundle("touch"), tmp_path / "touch")
    flip_weight_bit(bundle)
    with pytest.raises(InputError, match="damaged"):
        TouchClassifier.load(bundle)
