"""Load pretrained models from the Hugging Face cache, and download them only on a cache miss."""

from collections.abc import Callable
from typing import Any


def load_model_with_cache[T](load: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Return the result of calling `load` with `arguments` and `options`, trying the cache first, without telemetry.

    `load` is `hf_hub_download` or a `from_pretrained`. By default those functions query the network first, and block
    until a timeout when offline.
    """
    from huggingface_hub import constants

    # The environment variable is read once on import, which the calling program may already have done.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return load(*arguments, **options, local_files_only=True)
    except OSError:
        return load(*arguments, **options)
