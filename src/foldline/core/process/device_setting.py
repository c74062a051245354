"""Read the `device` setting. It is an environment variable, so stages and worker processes inherit it."""

import os
import re
from dataclasses import dataclass

from foldline.core.errors import InputError

DEVICE_VARIABLE = "FOLDLINE_DEVICE"
VISIBLE_GPUS_VARIABLE = "CUDA_VISIBLE_DEVICES"
_SETTING_PATTERN = re.compile(r"auto|cpu|cuda(:[0-9]{1,2})?")


@dataclass(frozen=True)
class DeviceSetting:
    """The `value` of this setting is "auto", "cpu", "cuda" or "cuda:N". Only "auto" falls back to the CPU."""

    value: str

    @property
    def allows_gpu(self) -> bool:
        """Return whether a GPU may be used."""
        return self.value != "cpu"

    @property
    def requires_gpu(self) -> bool:
        """Return whether an unusable GPU is an error."""
        return self.value.startswith("cuda")

    @property
    def gpu_index(self) -> int:
        """Return the index of the selected GPU among the visible ones."""
        return int(self.value.partition(":")[2] or 0)

    def get_gpu_identifier(self) -> str:
        """Return the value of CUDA_VISIBLE_DEVICES that exposes only the selected GPU, or "" to expose none."""
        if not self.allows_gpu:
            return ""
        if VISIBLE_GPUS_VARIABLE not in os.environ:
            return str(self.gpu_index)
        identifiers = os.environ[VISIBLE_GPUS_VARIABLE].split(",")
        return identifiers[self.gpu_index].strip() if self.gpu_index < len(identifiers) else ""


def get_device_setting() -> DeviceSetting:
    """Return the setting in FOLDLINE_DEVICE, which defaults to "auto". Raise InputError if it is invalid."""
    value = os.environ.get(DEVICE_VARIABLE) or "auto"
    _check_value(DEVICE_VARIABLE, value)
    return DeviceSetting(value)


def set_device_setting(value: str) -> None:
    """Select the device `value` for this process and its children. Raise InputError if it is invalid."""
    _check_value("--device", value)
    os.environ[DEVICE_VARIABLE] = value


def hide_gpus() -> None:
    """Restrict this process and its children to the CPU. Call this before any library initialises CUDA."""
    set_device_setting("cpu")
    os.environ[VISIBLE_GPUS_VARIABLE] = ""


def _check_value(source: str, value: str) -> None:
    if not _SETTING_PATTERN.fullmatch(value):
        raise InputError(f"{source} must be auto, cpu, cuda or cuda:N with a GPU index N, got '{value}'.")
