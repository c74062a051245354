"""Simulate fold demonstrations, segment them into actions, and render their keyframes."""

from functools import partial
from pathlib import Path

from foldline.cell.station_config import load_station
from foldline.datasets.language.episodes import (
    EpisodeSettings,
    get_episode_garment_type,
    make_drooping_settings,
    make_episode,
)
from foldline.pipeline.params.language import LanguageSettings, write_placeholder_files
from foldline.pipeline.stage import Stage


def main(stage: Stage) -> None:
    """Simulate episodes with the parameters of `stage`, and write them to data/episodes/.

    If `language.enabled` is false, write only placeholder files.
    """
    settings = stage.read_params("language", LanguageSettings)
    station = load_station(stage.shared.station)
    episode_settings = stage.read_params("demonstrations", EpisodeSettings)

    jobs = {}
    for split, index, relative_path in settings.episodes.iterate_items():
        rng = stage.make_rng(split, index)
        jobs["data/episodes" / relative_path] = partial(
            make_episode, get_episode_garment_type(index), station, episode_settings, rng
        )
    for index in range(settings.episodes.drooping):
        rng = stage.make_rng("drooping", index)
        output_path = Path(f"data/episodes/train/drooping-{index:05}.npz")
        jobs[output_path] = partial(make_episode, "shirt", station, make_drooping_settings(episode_settings), rng)

    if settings.enabled:
        stage.build_outputs(jobs, "simulating demonstrations", use_gpu=True)
    else:
        write_placeholder_files(*{path.parent for path in jobs})


if __name__ == "__main__":
    with Stage("episodes") as stage:
        main(stage)
