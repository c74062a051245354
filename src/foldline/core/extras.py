"""Detect Foldline's optional dependencies (extras), and format the command that installs each."""

import os
import shlex
import subprocess
import sys
from importlib.metadata import distribution
from importlib.util import find_spec

from foldline.core.errors import FoldlineError

# The modules that each extra installs. For a missing module, the first extra that lists it is recommended.
EXTRA_MODULES = {
    "sim": ("embreex", "gymnasium", "ssik", "trimesh", "uv"),
    "robot": ("rtde_control", "rtde_receive", "embreex", "ssik", "trimesh"),
    "kinect": ("pyk4a",),
    "realsense": ("pyrealsense2",),
    "language": ("peft", "tokenizers", "transformers"),
    "teach": ("segment_anything", "starlette", "transformers", "uv", "uvicorn"),
    "pipeline": ("dvc", "grimp", "httpx", "jinja2", "prefect", "tzlocal", "voluptuous"),
    "cluster": ("ray",),
    "viewer": ("rerun",),
    "lerobot": ("pyarrow",),
    "bench": ("mujoco",),
}


def require_extra(extra: str) -> None:
    """Raise FoldlineError unless `extra` is installed, before an import fails midway or in a subprocess."""
    if not is_extra_installed(extra):
        raise FoldlineError(format_missing_extra_message(extra))


def is_extra_installed(extra: str) -> bool:
    """Return whether every module of `extra` can be imported."""
    return all(map(find_spec, EXTRA_MODULES[extra]))


def format_error_message(error: Exception) -> str:
    """Return the message of `error`, or installation instructions if it is about a missing module of an extra."""
    if isinstance(error, ModuleNotFoundError):
        missing_module = str(error.name).partition(".")[0]
        for extra, modules in EXTRA_MODULES.items():
            if missing_module in modules:
                return format_missing_extra_message(extra)
    return str(error)


def format_missing_extra_message(extra: str) -> str:
    """Return the error message for a missing `extra`, which includes the command that installs it."""
    return f"This needs the '{extra}' extra. Install it with: {format_install_command(extra)}"


def format_install_command(extra: str) -> str:
    """Return the shell command that installs `extra` into the running environment, even if that is not activated."""
    quote_command = subprocess.list2cmdline if os.name == "nt" else shlex.join
    python = quote_command([sys.executable])
    # An environment that uv created has no pip.
    is_installed_by_uv = (distribution("foldline").read_text("INSTALLER") or "").strip() == "uv"
    installer = f"uv pip install --python {python}" if is_installed_by_uv else f"{python} -m pip install"
    return f'{installer} "foldline[{extra}]"'
