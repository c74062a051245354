"""Convert the new videos in data/videos/ to plans, and commit the plans in plans/.

Run it in a workspace: python flows/demonstrations.py
"""

from pathlib import Path
from typing import Any

from foldline.core.io.files import compute_content_hash, find_files, read_json
from foldline.orchestration.artifacts import publish_images, publish_table
from foldline.orchestration.decorators import define_flow, retrying_task, run_from_shell, skip_run
from foldline.orchestration.dvc_tasks import reproduce_stages
from foldline.orchestration.notifications import send_notification
from foldline.teaching.batch import find_videos
from foldline.workspace.data_tracking import commit_data, commit_plans
from foldline.workspace.remotes import push_workspace
from foldline.workspace.repository import PIPELINE_PATTERNS, commit_files, get_state_path, lock_repository


@define_flow
def demonstrations() -> Any:
    """Run the `teach` stage and return one report row per video, or the state Skipped if no video has changed."""
    workspace = Path.cwd()
    with lock_repository(workspace):
        if commit_plans(workspace):
            retrying_task(push_workspace)(workspace)

        videos = find_videos(workspace / "data/videos")
        videos_hash = hash_file_metadata([*videos, *find_files(workspace / "data/videos", "hands.json")])
        hash_path = get_state_path(workspace, "taught")
        is_up_to_date = hash_path.exists() and hash_path.read_text() == videos_hash
        if not videos or is_up_to_date:
            return skip_run("No video is new.")

        commit_data(workspace)
        reproduce_stages(workspace, "teach")
        commit_files(workspace, "Teach from new videos", PIPELINE_PATTERNS)
        retrying_task(push_workspace)(workspace)
        hash_path.write_text(videos_hash)

    rows = read_json(workspace / "reports/teach.json")["videos"]
    publish_table("plans", rows)
    publish_images(path for video in videos for path in find_files(workspace / "data/plans" / video.name, "*.png"))
    if problems := [row["problem"] for row in rows if row["problem"]]:
        send_notification("video", " ".join(problems))
    return rows


def hash_file_metadata(paths: list[Path]) -> str:
    """Return one hash of the name, size and modification time of all `paths`, without reading their contents."""
    return compute_content_hash(*(f"{path} {path.stat().st_size} {path.stat().st_mtime}" for path in paths))


if __name__ == "__main__":
    run_from_shell(demonstrations)
