"""Select the precision, transfer data to the compute device, and run batched inference."""

from collections.abc import Callable

import numpy as np
import torch

from foldline.core.process.device_setting import get_device_setting
from foldline.learning.device_selection import select_device


def get_compute_device() -> torch.device:
    """Return the device that the `device` setting selects. Raise InputError if that is invalid or unusable."""
    return select_device(get_device_setting()).device


def has_bf16() -> bool:
    """Return whether the compute device supports bfloat16 in hardware."""
    if get_compute_device().type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def enable_mixed_precision() -> torch.autocast:
    """Return a context manager that autocasts to bfloat16 if the compute device supports it."""
    return torch.autocast(get_compute_device().type, torch.bfloat16, enabled=has_bf16())


def freeze_for_inference[N: torch.nn.Module](network: N) -> N:
    """Put `network` in evaluation mode without gradients, and return it for use under `enable_mixed_precision`.

    If bfloat16 is supported, its linear and convolutional layers are cast in place, instead of on every call.
    """
    if has_bf16():
        for layer in network.modules():
            if isinstance(layer, torch.nn.Linear | torch.nn.Conv2d):
                layer.bfloat16()
    return network.eval().requires_grad_(False)


def to_tensor(array: np.ndarray) -> torch.Tensor:
    """Return `array` as a tensor on the compute device. Floating-point values are converted to float32."""
    values = torch.from_numpy(np.ascontiguousarray(array))
    if values.is_floating_point():
        values = values.float()
    return to_device(values)


def to_device(values: torch.Tensor) -> torch.Tensor:
    """Return the CPU tensor `values` on the compute device.

    The transfer to a GPU does not block. It reads a pinned copy, so the caller may modify `values` at once.
    """
    device = get_compute_device()
    if device.type == "cuda":
        values = values.pin_memory()
    return values.to(device, non_blocking=True)


def wait_for_device() -> None:
    """Block until a GPU has finished its queued work, so that a timer includes it."""
    device = get_compute_device()
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def run_batched_inference(
    function: Callable[[torch.Tensor], torch.Tensor], inputs: np.ndarray, batch_size: int = 32
) -> np.ndarray:
    """Apply `function` to `inputs` in batches of `batch_size` without gradients. Return the concatenated outputs."""
    with torch.no_grad():
        outputs = [
            function(to_tensor(inputs[start : start + batch_size])) for start in range(0, len(inputs), batch_size)
        ]
    return torch.cat(outputs).cpu().numpy()
