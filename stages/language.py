"""Train the language model, and its variants with other temporal contexts."""

from functools import partial
from pathlib import Path

from foldline.core.io.files import find_shards
from foldline.core.process.parallel import MAX_GPU_WORKER_COUNT
from foldline.language.examples import make_examples, read_examples
from foldline.language.training import LanguageTrainingSettings, train_language_model
from foldline.learning.compute import get_compute_device
from foldline.pipeline.params.language import LanguageSettings, write_placeholder_files
from foldline.pipeline.stage import Stage
from foldline.pipeline.training import make_resumable_run, write_curve

EPISODES_DIRECTORY = Path("data/episodes")
OUTPUT_DIRECTORY = Path("models/instructions")


def main(stage: Stage) -> None:
    """Train the language model with the parameters of `stage`, and write the bundles to models/instructions/.

    If `language.enabled` is false, write only a placeholder file and an empty learning curve.
    """
    if not stage.read_params("language", LanguageSettings).enabled:
        write_placeholder_files(OUTPUT_DIRECTORY)
        write_curve(stage, [])
        return

    settings = stage.read_params("language_model", LanguageTrainingSettings)
    encoders = settings.towers.pin_revision()
    # With a GPU every worker uses it, so that all features have the same precision.
    use_gpu = get_compute_device().type == "cuda"
    worker_count = MAX_GPU_WORKER_COUNT if use_gpu else None
    examples = {}
    for split in ("train", "validation"):
        jobs = [
            partial(make_examples, path, encoders, settings.copies, stage.make_rng(split, path.stem))
            for path in find_shards(EPISODES_DIRECTORY / split)
        ]
        examples[split] = read_examples(stage.run_jobs(jobs, "caching encoder features", worker_count, use_gpu))

    run = make_resumable_run(stage, settings, encoders, EPISODES_DIRECTORY / "train")
    curve = train_language_model(
        examples["train"], examples["validation"], settings, run, OUTPUT_DIRECTORY / "language"
    )
    write_curve(stage, curve)


if __name__ == "__main__":
    with Stage("language") as stage:
        main(stage)
