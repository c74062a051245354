"""Resolve the paths that requests name."""

from pathlib import Path

from foldline.core.errors import InputError


def resolve_path_within(directory: Path, relative_path: str) -> Path:
    """Return the existing path `relative_path` below `directory`, or raise InputError."""
    path = (directory / relative_path).resolve()
    if not path.is_relative_to(directory.resolve()) or not path.exists():
        raise InputError(f"'{relative_path}' was not found in {directory}. Reload the page.")
    return path
