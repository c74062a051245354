"""This module defines atomic file writes, size-limited reads, and JSON and NumPy files with a format version."""

import hashlib
import json
import os
import reprlib
import shutil
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

import numpy as np

from foldline.core.errors import InputError
from foldline.core.io.tables import escape_formula

Arrays = dict[str, np.ndarray]
# The limit for nested lists and mappings in JSON and YAML files.
MAX_NESTING_DEPTH = 32
_MAX_JSON_BYTES = 32_000_000
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, SyntaxError, TokenError, MemoryError)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path for a new file or directory, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary_path
        # Without fsync, a power failure could leave empty files under the new name.
        for file_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with file_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        if temporary_path.is_dir():
            shutil.rmtree(temporary_path)
        temporary_path.unlink(missing_ok=True)


def write_json(path: Path, document: Any, indent: int | None = 2) -> None:
    """Write `document` to `path` atomically as JSON, converting NumPy scalars to numbers.

    Each level is indented by `indent` spaces. With None, the document is written on one line.
    """
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(document, indent=indent, default=np.generic.item) + "\n", encoding="utf-8")


def write_table(path: Path, table: Any) -> None:
    """Write the pandas DataFrame `table` to `path` atomically as CSV, escaping cells that look like formulas."""
    with write_atomically(path) as temporary_path:
        table.map(escape_formula).to_csv(temporary_path, index=False, float_format="%.5g")


def read_limited_bytes(path: Path, max_byte_count: int) -> bytes:
    """Return the contents of `path`. Raise InputError if it cannot be read or has more than `max_byte_count` bytes."""
    try:
        with path.open("rb") as file:
            content = file.read(max_byte_count + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > max_byte_count:
        raise InputError(f"{path} is larger than the limit of {max_byte_count / 1e6:g} MB. Check the path.")
    return content


def read_json(path: Path) -> Any:
    """Return the JSON document in `path`. Raise InputError if it is invalid, too large or nested too deeply."""
    content = read_limited_bytes(path, _MAX_JSON_BYTES)
    try:
        document = json.loads(content)
    except ValueError as error:
        raise InputError(f"Cannot read {path} as JSON: {error}. Correct it, or restore the file.") from error
    except RecursionError as error:
        raise make_nesting_error(path) from error
    if _exceeds_depth(document, MAX_NESTING_DEPTH):
        raise make_nesting_error(path)
    return document


def make_nesting_error(path: Path) -> InputError:
    """Return the error for a document in `path` that exceeds MAX_NESTING_DEPTH."""
    return InputError(f"{path} is nested deeper than the limit of {MAX_NESTING_DEPTH} levels. Check the path.")


def _exceeds_depth(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)


def write_arrays(path: Path, file_format: str, arrays: Mapping[str, Any]) -> None:
    """Write `arrays` to `path` atomically, as a compressed NumPy archive that is tagged with `file_format`."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        np.savez_compressed(file, format=file_format, **arrays)


def read_arrays(
    path: Path, file_format: str, names: Sequence[str] | None = None, defaults: Mapping[str, Any] | None = None
) -> Arrays:
    """Return the arrays `names` of the archive at `path`, keyed by name. By default, return every array.

    The optional arrays in `defaults` are returned too, with those values if they are absent. Raise InputError
    if the archive is unreadable or damaged, or is not tagged with `file_format`.
    """
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            check_format(path, str(archive.get("format")), file_format)
            optional_arrays = {name: np.asarray(archive.get(name, value)) for name, value in (defaults or {}).items()}
            return {name: archive[name] for name in names or archive.files if name != "format"} | optional_arrays
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Restore the file, or create it again.") from error
    except (*_ARCHIVE_ERRORS, KeyError) as error:
        # NumPy's own messages advise loading pickles, which can execute code.
        raise InputError(f"{path} is damaged or is not a {file_format} archive. Restore or remove it.") from error


def read_shards(paths: Iterable[Path], file_format: str, names: Sequence[str] | None = None) -> Arrays:
    """Return the arrays of the archives at `paths`, keyed by name, each concatenated along its first axis.

    Every archive must be tagged with `file_format`. If `names` is given, only those arrays are read.
    """
    archives = (read_arrays(path, file_format, names) for path in paths)
    shards = [archive for archive in archives if archive]
    return {name: np.concatenate([shard[name] for shard in shards]) for name in shards[0]} if shards else {}


def find_shards(directory: Path) -> list[Path]:
    """Return the sorted paths of all NumPy archives below `directory`, except hidden ones."""
    return find_files(directory, "**/*.npz")


def find_files(directory: Path, pattern: str) -> list[Path]:
    """Return the sorted paths below `directory` that match the glob `pattern`, except hidden ones.

    Hidden paths include unfinished atomic writes, macOS `._` files and the `__MACOSX` directories of ZIP archives.
    """
    return sorted(path for path in directory.glob(pattern) if not _is_hidden(path.relative_to(directory)))


def _is_hidden(relative_path: Path) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in relative_path.parts)


def stack_rows(rows: Sequence[Mapping[str, Any]]) -> Arrays:
    """Return one array per key of `rows`, with the row index as its first axis. All rows must have the same keys."""
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]} if rows else {}


def select_rows(arrays: Arrays, rows: np.ndarray) -> Arrays:
    """Return the `rows` of each of `arrays`, which are given by indices or by a mask."""
    return {name: values[rows] for name, values in arrays.items()}


def describe_value(value: object) -> str:
    """Return the `repr` of `value`, truncated to fit into an error message."""
    return reprlib.Repr(maxlevel=3, maxlist=8, maxstring=80, maxother=80).repr(value)


def check_format(path: Path | str, actual: object, expected: str) -> None:
    """Raise InputError unless the `actual` format of `path` equals `expected`, such as "foldline.plan/1"."""
    if actual == expected:
        return
    name, _, version = str(actual).partition("/")
    expected_name, _, expected_version = expected.partition("/")
    is_newer = name == expected_name and version.isdecimal() and float(version) > float(expected_version)
    remedy = "A newer release wrote it. Upgrade Foldline." if is_newer else "Check the path."
    raise InputError(f"{path} has the format {describe_value(actual)}, not {expected!r}. {remedy}")


def compute_content_hash(*parts: Path | str) -> str:
    """Return a 20-digit hexadecimal hash of `parts`: strings, and the contents (not paths) of files and directories."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            digest.update(hashlib.sha256(part.encode()).digest())
            continue
        paths = sorted(part.rglob("[!.]*")) if part.is_dir() else [part]
        for path in paths:
            if not path.is_dir():
                digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:20]
