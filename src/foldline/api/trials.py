"""Run fold and hang trials, and replay them."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from foldline.api.context import AnyPath
from foldline.api.outputs import create_session_directory, find_unused_path, prepare_output_path
from foldline.api.results import PlannedGrasp, ReplayResult, SessionResult
from foldline.api.trial_execution import configure_trial, make_seed_range, reject_options, run_session
from foldline.core.errors import InputError, return_or_raise_batch_error

if TYPE_CHECKING:
    from foldline.bringup.station_lease import RunAuthorisation
    from foldline.policies.custom import Policy
    from foldline.policies.in_air.grasp_pairs import InAirTaskName


def fold(
    station: AnyPath | None = None,
    seed: int = 0,
    trials: int = 1,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    video: bool = True,
    arm: str | None = None,
    dry_run: bool = False,
    permit: "RunAuthorisation | None" = None,
    task: "InAirTaskName" = "fold",
    garment: AnyPath | None = None,
    oracle_perception: bool = False,
    policy: "str | type[Policy] | None" = None,
    record: bool = False,
    in_air: bool = False,
) -> SessionResult:
    """Run `trials` trials of `task` on crumpled garments, with consecutive seeds from `seed`; return the outcomes.

    The trials are recorded in the directory `out`, by default a new one in sessions/. `video` enables a video of each
    simulated trial, and the directory `models` overrides the default bundles. `station` is the station file; a physical
    station moves only if `arm` is its name, or with the run authorisation `permit`. With `dry_run` nothing moves, and
    the result contains the `planned` first grasp.

    `garment` is what a simulated cell drops: "shirt" (the default), "trousers", "towel" or the path of a garment file.
    `oracle_perception` is a diagnostic that gives the policy ground-truth descriptors. Both need a simulated
    station.

    `policy` replaces the shipped policy. It is a subclass of `foldline.policies.custom.Policy`, or its "MODULE:CLASS".
    `record` also stores each trial's states, actions and images at 10 Hz, for `export_lerobot`. `in_air` forbids
    laying the garment on the table to regrasp it.
    """
    if dry_run:
        reject_options(
            "--dry-run only plans the shipped policy's first grasp", {"--policy": policy, "--record": record}
        )
    seeds = make_seed_range(seed, trials)
    trial = configure_trial(
        station, models, task, garment_type=garment, oracle_perception=oracle_perception, policy=policy, in_air=in_air
    )
    trial = replace(trial, record_video=video, record_states=record)
    if dry_run:
        from foldline.trials.dry_run import plan_first_grasp

        image_path = find_unused_path(create_session_directory(out), "planned", ".png")
        return {"trials": [], "planned": cast(PlannedGrasp, plan_first_grasp(trial, seed, image_path))}
    return run_session(trial, seeds, out, arm, permit)


def hang(
    station: AnyPath | None = None,
    seed: int = 0,
    trials: int = 1,
    out: AnyPath | None = None,
    models: AnyPath | None = None,
    video: bool = True,
    arm: str | None = None,
    dry_run: bool = False,
    permit: "RunAuthorisation | None" = None,
    garment: AnyPath | None = None,
    oracle_perception: bool = False,
    policy: "str | type[Policy] | None" = None,
    record: bool = False,
    in_air: bool = False,
) -> SessionResult:
    """Run `trials` trials that hang a crumpled garment on the peg of `station`, and return their outcomes.

    The trials have consecutive seeds from `seed`, and are recorded in the directory `out`. `video` enables a video of
    each simulated trial, and the directory `models` overrides the default bundles. A physical station moves only if
    `arm` is its name, or with the run authorisation `permit`. With `dry_run` nothing moves, and the result contains the
    `planned` first grasp. `garment`, `oracle_perception`, `policy`, `record` and `in_air` are as in
    `fold`.
    """
    arguments = (station, seed, trials, out, models, video, arm, dry_run, permit)
    return fold(
        *arguments,
        task="hang",
        garment=garment,
        oracle_perception=oracle_perception,
        policy=policy,
        record=record,
        in_air=in_air,
    )


def replay(run: AnyPath, out: AnyPath | None = None) -> ReplayResult:
    """Replay the trial or session directory `run` in Rerun's viewer, or write it to `out`, an .mp4 or .rrd file.

    Return the trial count and the path that was written.
    """
    problems: list[str] = []
    directories = _find_trial_directories(Path(run), problems)
    if not directories:
        raise InputError("\n".join(problems) or f"{run} holds no trial. Give the directory of a session or of a trial.")
    if out is not None and Path(out).suffix.lower() not in (".mp4", ".rrd"):
        raise InputError(f"Cannot write {out}. Give a name that ends in .mp4 or .rrd.")
    from foldline.trials.replay import replay_in_rerun, write_replay_video

    output_path = None if out is None else prepare_output_path(Path(out).parent, Path(out).stem, Path(out).suffix)
    if output_path is not None and output_path.suffix.lower() == ".mp4":
        write_replay_video(directories, output_path)
    else:
        replay_in_rerun(directories, output_path)
    result = ReplayResult(trials=len(directories), file=None if output_path is None else str(output_path))
    return return_or_raise_batch_error(result, problems)


def _find_trial_directories(root: Path, problems: list[str]) -> list[Path]:
    from foldline.trials.record import read_trials

    patterns = ("trial.json", "*/trial.json")
    return [directory for pattern in patterns for directory, _ in read_trials(root, pattern, problems)]
