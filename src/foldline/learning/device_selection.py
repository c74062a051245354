"""Resolve the `device` setting to a torch device, after checking that the GPU can run this build of torch."""

import re
import warnings
from dataclasses import dataclass
from functools import cache

import torch

from foldline.core.errors import InputError
from foldline.core.process.device_setting import DEVICE_VARIABLE, DeviceSetting, get_device_setting
from foldline.core.process.gpu_memory import is_gpu_memory_error

_BYTES_PER_GIB = 2**30
# The float32 weights of SigLIP alone take 0.8 GB.
_MIN_FREE_MEMORY_GIB = 1.5
_CPU = torch.device("cpu")


@dataclass(frozen=True)
class DeviceSelection:
    """This class holds the selected `device`, and its `details`: the GPU's model, or the reason for the CPU."""

    device: torch.device
    details: str


class _UnusableGpuError(Exception):
    """A GPU cannot be used. The message is a sentence with the cause, followed by any remedy of its own."""


def describe_compute_device() -> str:
    """Return the `device` setting, the device that it selects and the reason. Raise InputError as `select_device`."""
    setting = get_device_setting()
    selection = select_device(setting)
    return f"{selection.device} (setting: {setting.value}). {selection.details}".strip()


@cache
def select_device(setting: DeviceSetting) -> DeviceSelection:
    """Return the device that `setting` selects. Raise InputError if it requires a GPU that is absent or unusable.

    With "auto", a GPU that is present but unusable gives the CPU and one warning.
    """
    if not setting.allows_gpu:
        return DeviceSelection(_CPU, "")
    device = torch.device("cuda", setting.gpu_index)
    try:
        return DeviceSelection(device, _initialise_gpu(device))
    except _UnusableGpuError as error:
        if setting.requires_gpu:
            message = f"Cannot use the device '{setting.value}'. {error} To use the CPU, set {DEVICE_VARIABLE}=cpu."
            raise InputError(message) from error
        if torch.cuda.is_available():
            warnings.warn(f"Using the CPU. {error}", RuntimeWarning, stacklevel=1)
        return DeviceSelection(_CPU, str(error))


def _initialise_gpu(device: torch.device) -> str:
    """Make `device` torch's current GPU and return its description. Raise _UnusableGpuError if a check fails."""
    if not torch.backends.cuda.is_built():
        raise _UnusableGpuError(f"torch {torch.__version__} was built without CUDA.")
    if not torch.cuda.is_available():
        raise _UnusableGpuError(f"No NVIDIA GPU with a driver for CUDA {torch.version.cuda} was found.")
    gpu_count = torch.cuda.device_count()
    if device.index >= gpu_count:
        raise _UnusableGpuError(f"The highest GPU index is {gpu_count - 1}.")
    try:
        name = torch.cuda.get_device_name(device)
        _check_capability(device, name)
        free_gib, total_gib = (byte_count / _BYTES_PER_GIB for byte_count in torch.cuda.mem_get_info(device))
        if free_gib < _MIN_FREE_MEMORY_GIB:
            raise _UnusableGpuError(
                f"{name} has {free_gib:.1f} GiB of free memory, and {_MIN_FREE_MEMORY_GIB} GiB are needed. "
                "Close other programs that use it."
            )
        _run_test_kernel(device)
    except RuntimeError as error:
        if is_gpu_memory_error(error):
            raise _UnusableGpuError(f"{device} is out of memory. Close other programs that use it.") from error
        first_line = str(error).partition("\n")[0]
        raise _UnusableGpuError(f"{device} cannot run torch: {first_line}.") from error
    torch.cuda.set_device(device)
    return f"{name}, {free_gib:.1f} of {total_gib:.1f} GiB free."


def _check_capability(device: torch.device, name: str) -> None:
    major, minor = torch.cuda.get_device_capability(device)
    architectures = " ".join(torch.cuda.get_arch_list())
    min_architecture = min(map(int, re.findall(r"(?:sm|compute)_(\d+)", architectures)), default=0)
    if 10 * major + minor < min_architecture:
        raise _UnusableGpuError(
            f"{name} has compute capability {major}.{minor}, and torch {torch.__version__} needs at least "
            f"{min_architecture / 10:.1f}. Install a build of torch for an older CUDA version."
        )


def _run_test_kernel(device: torch.device) -> None:
    """Raise RuntimeError if `device` cannot run a kernel, as when torch has no code for a newer architecture."""
    torch.ones(1, device=device).item()
