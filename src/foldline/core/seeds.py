"""Define independent random generators, so that any sample can be reproduced alone and splits never share a seed."""

import zlib
from typing import Literal, get_args

import numpy as np

Split = Literal["train", "validation", "gate", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


def make_rng(*key: int | str) -> np.random.Generator:
    """Return a new random generator that is seeded by `key`, such as (seed, "test", "shirt", 7)."""
    entropy = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in key]
    # NumPy pads short keys with zeros, so the length distinguishes (1,) from (1, 0).
    return np.random.default_rng([len(entropy), *entropy])
