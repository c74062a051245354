"""Implement the champion registry: a content-addressed store of bundles, and one pointer file per station."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foldline.core.errors import InputError
from foldline.core.io.files import check_format, compute_content_hash, read_json, write_atomically, write_json

MODEL_NAMES = ("descriptors", "affordance", "touch")
FORMAT = "foldline.champions/1"
# A bundle's hash and provenance.
ChampionEntry = dict[str, Any]


def get_shipped_bundle(model: str) -> Path:
    """Return the directory of the bundle for `model` inside the package, which is every station's first champion."""
    return Path(__file__).parents[1] / "shipped" / model


def verify_stored_bundle(bundle: Path) -> None:
    """Raise InputError if `bundle` is, or is part of, a stored bundle that no longer has the hash in its name."""
    bundle = bundle.resolve()
    for directory in (bundle, *bundle.parents):
        is_stored = directory.parent.name == "store" and re.fullmatch("[0-9a-f]{20}", directory.name)
        if is_stored and compute_content_hash(directory) != directory.name:
            raise InputError(
                f"The stored bundle {directory} is damaged: its files no longer have the hash in its name. "
                f"Restore it with 'dvc checkout --force models/store/{directory.name}.dvc'."
            )


@dataclass(frozen=True)
class ChampionRegistry:
    """This class manages the champion bundles of `station`, in the registry at `directory`.

    For each model, it records the promotion history and the champions that were rolled back.
    """

    directory: Path
    station: str

    @property
    def pointer_path(self) -> Path:
        """Return the path of the station's pointer file."""
        return self.directory / "champions" / f"{self.station}.json"

    def get_history(self, model: str) -> list[ChampionEntry]:
        """Return the champion entries of `model` in order of promotion, ending with the current one.

        The list is empty if no bundle has been promoted.
        """
        return self._read_pointer_file()["champions"].get(model, [])

    def get_rolled_back_champions(self, model: str) -> list[ChampionEntry]:
        """Return the champions of `model` that were rolled back."""
        return self._read_pointer_file()["retired"].get(model, [])

    def get_champions(self, *models: str) -> dict[str, Path]:
        """Return the directory of the current champion bundle of each of `models`, keyed by model name.

        The pointer file is read once, so the result is consistent even during a concurrent promotion.
        """
        histories = self._read_pointer_file()["champions"]
        return {
            model: self.get_stored_bundle(histories[model][-1]["hash"])
            if model in histories
            else get_shipped_bundle(model)
            for model in models
        }

    def get_champion(self, model: str) -> Path:
        """Return the directory of the current champion bundle of `model`."""
        return self.get_champions(model)[model]

    def get_stored_bundle(self, bundle_hash: str) -> Path:
        """Return the directory of the bundle `bundle_hash`. Raise InputError if it is missing or has changed."""
        bundle = self.directory / "store" / bundle_hash
        if not bundle.is_dir():
            raise InputError(f"{self.pointer_path} names {bundle}, which is missing. Run 'dvc pull'.")
        verify_stored_bundle(bundle)
        return bundle

    def promote_bundles(self, bundles: Mapping[str, tuple[Path, ChampionEntry]]) -> None:
        """Promote `bundles`, which maps each model name to a bundle directory and its provenance, to champions.

        The pointer file is written last, so an interruption leaves the previous champions in effect.
        """
        document = self._read_pointer_file()
        for model, (bundle, provenance) in bundles.items():
            history = document["champions"].get(model)
            if not history:
                # A package upgrade replaces the shipped bundle, so a rollback needs a stored copy.
                history = [{"hash": self._store_bundle(get_shipped_bundle(model)), "reason": "shipped"}]
            document["champions"][model] = [*history, {"hash": self._store_bundle(bundle), **provenance}]
        write_json(self.pointer_path, document)

    def roll_back(self, model: str, timestamp: str) -> None:
        """Restore the previous champion of `model`, and record the current one as rolled back at `timestamp`."""
        document = self._read_pointer_file()
        history = document["champions"].get(model, [])
        if len(history) < 2:
            raise InputError(f"Station '{self.station}' still has its first {model} model. There is no earlier one.")
        # This raises an error unless the previous champion is intact.
        self.get_stored_bundle(history[-2]["hash"])
        retired_entry = history.pop() | {"rolled_back": timestamp}
        document["retired"].setdefault(model, []).append(retired_entry)
        write_json(self.pointer_path, document)

    def _store_bundle(self, bundle: Path) -> str:
        """Copy `bundle` into the store, replacing a damaged copy, and return its hash."""
        bundle_hash = compute_content_hash(bundle)
        destination = self.directory / "store" / bundle_hash
        if destination.exists() and compute_content_hash(destination) != bundle_hash:
            shutil.rmtree(destination)
        if not destination.exists():
            with write_atomically(destination) as temporary_path:
                shutil.copytree(bundle, temporary_path)
        return bundle_hash

    def _read_pointer_file(self) -> dict[str, Any]:
        if not self.pointer_path.exists():
            return {"format": FORMAT, "champions": {}, "retired": {}}
        document = read_json(self.pointer_path)
        check_format(self.pointer_path, document.get("format"), FORMAT)
        return document


def find_initial_bundle(start_from: str, model: str) -> Path | None:
    """Return the bundle of `model` that the setting `start_from` names: "shipped", a directory, or "" for None."""
    if start_from == "shipped":
        return get_shipped_bundle(model)
    return Path(start_from) if start_from else None
