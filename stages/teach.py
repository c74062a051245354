"""Convert each video in data/videos/ to a plan. Files that a user added or edited in data/plans/ are preserved."""

from functools import partial
from pathlib import Path

from foldline.core.io.files import read_json, write_json
from foldline.pipeline.stage import Stage
from foldline.teaching.batch import find_videos, write_video_plan
from foldline.workspace.plan_updates import hash_cached_plans, update_plan_directory

VIDEOS_DIRECTORY = Path("data/videos")
PLANS_DIRECTORY = Path("data/plans")


def main(stage: Stage) -> None:
    """Convert the videos that `stage` has not cached, and update their plans in data/plans/.

    reports/teach.json lists each video with its error, if any.
    """
    videos = find_videos(VIDEOS_DIRECTORY)
    bundle = Path("build/champions/descriptors")
    grasp_classifier_path = next(VIDEOS_DIRECTORY.glob("hands.json"), None)
    jobs = [partial(write_video_plan, video, video.name, bundle, grasp_classifier_path) for video in videos]
    result_directories = stage.run_jobs(jobs, "teaching")

    cached_files = hash_cached_plans(stage.cache_directory)
    PLANS_DIRECTORY.mkdir(exist_ok=True)
    rows = []
    for video, result_directory in zip(videos, result_directories, strict=True):
        update_plan_directory(result_directory, PLANS_DIRECTORY / video.name, cached_files)
        problem_path = result_directory / "problem.json"
        problem = read_json(problem_path)["problem"] if problem_path.exists() else None
        rows.append({"video": video.name, "problem": problem})
    write_json(Path("reports/teach.json"), {"videos": rows})


if __name__ == "__main__":
    with Stage("teach") as stage:
        main(stage)
