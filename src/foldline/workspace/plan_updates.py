"""Update data/plans/ with taught plans, without overwriting any file that a user has added or edited there."""

import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from foldline.core.errors import InputError
from foldline.core.io.files import compute_content_hash, find_files, read_json, write_atomically, write_json

# For each file that the stage last wrote to a plan's directory, the hash of its contents.
_CHECKSUMS_FILE = ".checksums"


def update_plan_directory(source: Path, destination: Path, cached_files: Collection[str]) -> None:
    """Replace the unedited taught files in `destination` with the files in `source`.

    If a user's file has the name of a new one, the new one gets `.taught` before its suffix. `cached_files` are
    from `hash_cached_plans`, and identify taught files that were written without a checksum.
    """
    recorded_hashes = _read_checksums(destination)
    replaceable_paths = set()
    for path in filter(Path.is_file, find_files(destination, "*")):
        file_hash = compute_content_hash(path)
        # A user's copy has a taught file's contents under another name.
        is_cached = f"{path.name} {file_hash}" in cached_files
        if is_cached or recorded_hashes.get(path.name) == file_hash:
            replaceable_paths.add(path)

    def is_writable(path: Path) -> bool:
        return path in replaceable_paths or not path.exists()

    written_hashes = {}
    for path in find_files(source, "*"):
        candidates = (destination / path.name, destination / f"{path.stem}.taught{path.suffix}")
        target = next(filter(is_writable, candidates), None)
        if target is not None:
            with write_atomically(target) as partial_path:
                shutil.copyfile(path, partial_path)
            written_hashes[target.name] = compute_content_hash(path)
    for path in replaceable_paths:
        if path.name not in written_hashes:
            path.unlink()
    write_json(destination / _CHECKSUMS_FILE, written_hashes)


def hash_cached_plans(cache_directory: Path) -> set[str]:
    """Return the name and content hash, joined by a space, of each file that is cached in `cache_directory`."""
    return {f"{path.name} {compute_content_hash(path)}" for path in find_files(cache_directory, "*/*")}


def _read_checksums(directory: Path) -> dict[str, str]:
    # Without checksums, every file counts as the user's.
    with suppress(InputError):
        return read_json(directory / _CHECKSUMS_FILE)
    return {}
