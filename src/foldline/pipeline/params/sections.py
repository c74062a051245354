"""Define the sections of params.yaml that set how much data each stage produces."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from foldline.core.config import Count, NonNegativeInt, Settings
from foldline.core.limits import MAX_SEED, MAX_TRIALS
from foldline.core.seeds import SPLITS, Split


def iterate_split_items(counts: Mapping[Split, int]) -> Iterator[tuple[Split, int, Path]]:
    """Yield the split, index and relative file path of each item, given the item count of each split in `counts`."""
    for split, count in counts.items():
        for index in range(count):
            yield split, index, Path(split, f"{index:05}.npz")


class SplitCounts(Settings):
    """Each field is the number of items in the data split of that name."""

    train: Count
    validation: Count
    gate: Count
    test: Count

    def iterate_items(self) -> Iterator[tuple[Split, int, Path]]:
        """Yield the split, index and file path of each item. The path is relative to a data directory."""
        return iterate_split_items({split: getattr(self, split) for split in SPLITS})


class BackgroundCounts(Settings):
    """Each field is the number of background images that the `backdrops` stage renders for the split of that name."""

    train: Count
    test: Count


class CollectSettings(Settings):
    """The `collect` stage makes `grasps_per_shirt` grasps on each shirt. `shirts` is the shirt count of each split."""

    shirts: SplitCounts
    grasps_per_shirt: Count


class SessionSettings(Settings):
    """A session runs `trials` trials, with consecutive seeds from `first_seed`."""

    first_seed: Annotated[NonNegativeInt, Field(le=MAX_SEED)] = 0
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS, strict=True)] = 1

    @property
    def seeds(self) -> range:
        """Return the seed of each trial."""
        return range(self.first_seed, self.first_seed + self.trials)
