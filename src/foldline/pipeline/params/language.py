"""Define the `language` section of params.yaml, which enables the language stages and sets their data sizes."""

from collections.abc import Iterator
from pathlib import Path

from foldline.core.config import Count, CountOrZero, Settings
from foldline.core.seeds import Split
from foldline.pipeline.params.sections import iterate_split_items


class EpisodeCounts(Settings):
    """Each field is a number of demonstration episodes to simulate."""

    train: Count = 420
    validation: Count = 25
    test: Count = 60
    # Additional training episodes, with shirts whose sleeves lie along the body.
    drooping: CountOrZero = 80

    def iterate_items(self) -> Iterator[tuple[Split, int, Path]]:
        """Yield the split, index and relative file path of each episode, excluding the `drooping` ones."""
        return iterate_split_items({"train": self.train, "validation": self.validation, "test": self.test})


class LanguageSettings(Settings):
    """These settings control the `episodes`, `language` and `evaluate_language` stages."""

    enabled: bool = False
    episodes: EpisodeCounts = EpisodeCounts()
    # The number of complete folds that are evaluated in the simulated cell.
    trials: CountOrZero = 50


def write_placeholder_files(*directories: Path) -> None:
    """Write a placeholder file into each of `directories`, because DVC warns about empty output directories."""
    for directory in directories:
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "disabled.txt").write_text("Set language.enabled in params.yaml to fill this directory.\n")
