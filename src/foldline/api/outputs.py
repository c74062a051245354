"""Choose the output paths of commands. A result never overwrites an existing file."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from foldline.api.context import AnyPath, find_current_workspace
from foldline.core.errors import InputError

if TYPE_CHECKING:
    import numpy as np


def ensure_output_directory(directory: AnyPath) -> Path:
    """Create `directory` if it does not exist, and return it. Raise InputError if it cannot be created."""
    path = Path(directory)
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the directory {path}: {error.strerror}. Choose another with --out.") from error
    return path


def find_unused_path(directory: Path, stem: str, suffix: str = "") -> Path:
    """Return the first unused path in `directory` named `stem`, `stem`-2, `stem`-3 and so on, followed by `suffix`."""
    path = directory / f"{stem}{suffix}"
    copy_index = 1
    while path.exists():
        copy_index += 1
        path = directory / f"{stem}-{copy_index}{suffix}"
    return path


def prepare_output_path(directory: AnyPath, stem: str, suffix: str = "") -> Path:
    """Create `directory` if necessary, and return an unused path in it that is named after `stem` and `suffix`."""
    return find_unused_path(ensure_output_directory(directory), stem, suffix)


def check_output_is_new(path: AnyPath | None) -> None:
    """Raise InputError if `path` is given and exists."""
    if path is not None and Path(path).exists():
        raise InputError(f"{path} exists already. Give a new name with --out, or delete it.")


def create_session_directory(directory: AnyPath | None) -> Path:
    """Create and return `directory`. If it is None, use a new timestamped directory in the workspace's sessions/."""
    if directory is None:
        root = find_current_workspace() or Path()
        directory = find_unused_path(root / "sessions", f"{datetime.now():%Y%m%d-%H%M%S}")
    return ensure_output_directory(directory)


def save_output_image(image: "np.ndarray", directory: AnyPath, stem: str) -> None:
    """Write the RGB `image` into `directory` as a new PNG file that is named after `stem`."""
    from PIL import Image

    Image.fromarray(image).save(prepare_output_path(directory, stem, ".png"), compress_level=1)
