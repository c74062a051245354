"""Convert the errors of exhausted GPU memory to one message with a remedy, without importing torch."""

from collections.abc import Iterator
from contextlib import contextmanager

from foldline.core.errors import FoldlineError
from foldline.core.process.device_setting import DEVICE_VARIABLE

# Only torch's allocator raises OutOfMemoryError. The driver, cuBLAS and cuDNN raise other RuntimeErrors.
_ERROR_MARKERS = (
    "CUDA out of memory",
    "CUDA error: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_ALLOC_FAILED",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
)
GPU_MEMORY_MESSAGE = f"The GPU is out of memory. Close other programs that use it, or set {DEVICE_VARIABLE}=cpu."


def is_gpu_memory_error(error: BaseException | None) -> bool:
    """Return whether `error` reports a failed allocation on a GPU."""
    return isinstance(error, RuntimeError) and any(marker in str(error) for marker in _ERROR_MARKERS)


@contextmanager
def translate_gpu_memory_errors(message: str = GPU_MEMORY_MESSAGE) -> Iterator[None]:
    """Return a context in which a failed allocation on a GPU raises FoldlineError with `message`."""
    try:
        yield
    except RuntimeError as error:
        if is_gpu_memory_error(error):
            raise FoldlineError(message) from error
        raise
