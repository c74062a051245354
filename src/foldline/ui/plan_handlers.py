"""Handle the requests that list, open, save and delete plan files."""

import re
import tempfile
import threading
from pathlib import Path

from foldline.api.results import JsonObject
from foldline.core.config import Settings, parse_settings
from foldline.core.errors import InputError
from foldline.core.io.files import compute_content_hash, find_files, read_json
from foldline.planning.plan import Plan
from foldline.ui.draft import DraftPlan
from foldline.ui.errors import ConfirmationRequiredError

# The teach stage writes these beside plan.json: its error, and its own version of a plan that a user has corrected.
_GENERATED_FILES = ("problem.json", "plan.taught.json")
_MAX_NAME_LENGTH = 60
_NAME_PATTERN = re.compile(r"\w[\w .-]*")


class PlanSource(Settings):
    """A source identifies the file that a draft was opened from or last saved to."""

    # Relative to the workspace.
    path: str
    name: str
    # The hash of the file's content at that time.
    revision: str


class PlanHandlers:
    """These handlers read and write the saved and taught plan files of `workspace`."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()

    def list_plans(self) -> list[JsonObject]:
        """Return each plan file's path and name, and either its step count or the reason that it cannot be read."""
        entries = []
        for relative_path, name in self._find_plans().items():
            entry: JsonObject = {"path": relative_path, "name": name}
            try:
                plan = _read_plan(self._workspace / relative_path, relative_path)
                entry |= {"garment": plan.garment, "step_count": len(plan.steps)}
            except InputError as error:
                entry["error"] = str(error)
            entries.append(entry)
        return entries

    def get_plan(self, path: str) -> JsonObject:
        """Return the draft and the source of the plan file at `path`, which must be one that `list_plans` returns."""
        with self._lock:
            source = self._get_plan_source(path)
            plan = _read_plan(self._workspace / path, path)
        return {"draft": DraftPlan.from_plan(plan).model_dump(), "source": source.model_dump()}

    def import_plan(self, name: str, content: bytes) -> JsonObject:
        """Parse `content`, the bytes of the uploaded plan file `name`, and return its draft and its source.

        The source is the workspace's plan file with the same name and content, or None if there is none.
        """
        with tempfile.TemporaryDirectory(prefix="foldline-") as directory:
            upload_path = Path(directory, "plan.json")
            upload_path.write_bytes(content)
            plan = _read_plan(upload_path, name)
        for path in self._find_plans():
            if Path(path).name == name and (self._workspace / path).read_bytes() == content:
                return self.get_plan(path)
        return {"draft": DraftPlan.from_plan(plan).model_dump(), "source": None}

    def save_plan(self, name: str, draft: DraftPlan, source: PlanSource | None, confirmed: bool = False) -> JsonObject:
        """Write `draft` over `source` if `name` is unchanged, and otherwise to plans/NAME.json. Return the new source.

        Replacing any content other than the revision in `source` requires `confirmed`.
        """
        plan = draft.to_plan()
        with self._lock:
            if source is not None and source.name == name and source.path in self._find_plans():
                relative_path = source.path
            else:
                name = _validate_name(name)
                relative_path = f"plans/{name}.json"
            path = self._workspace / relative_path
            if path.exists() and not confirmed:
                if source is None or source.path != relative_path:
                    raise ConfirmationRequiredError(f"{relative_path} already exists. Replace it with this plan?")
                if source.revision != compute_content_hash(path):
                    raise ConfirmationRequiredError(f"{relative_path} has changed since you opened it. Replace it?")
            plan.save(path)
            return PlanSource(path=relative_path, name=name, revision=compute_content_hash(path)).model_dump()

    def delete_plan(self, path: str) -> None:
        """Delete the plan file at `path`, which must be one that `list_plans` returns."""
        with self._lock:
            (self._workspace / self._get_plan_source(path).path).unlink()

    def _find_plans(self) -> dict[str, str]:
        """Return the name of each saved or taught plan, by its path relative to the workspace."""
        names = {path: path.stem for path in find_files(self._workspace, "plans/*.json")}
        for path in find_files(self._workspace, "data/plans/*/*.json"):
            if path.name not in _GENERATED_FILES:
                names[path] = path.parent.name if path.stem == "plan" else f"{path.parent.name} {path.stem}"
        return {path.relative_to(self._workspace).as_posix(): name for path, name in names.items() if path.is_file()}

    def _get_plan_source(self, relative_path: str) -> PlanSource:
        name = self._find_plans().get(relative_path)
        if name is None:
            raise InputError(f"The plan {relative_path} no longer exists. Reload the page.")
        return PlanSource(path=relative_path, name=name, revision=compute_content_hash(self._workspace / relative_path))


def _validate_name(name: str) -> str:
    stem = name.strip().removesuffix(".json")
    if not _NAME_PATTERN.fullmatch(stem) or len(stem) > _MAX_NAME_LENGTH:
        raise InputError(
            f"Give the plan a name of 1 to {_MAX_NAME_LENGTH} characters that starts with a letter or digit. "
            "It may also contain spaces, dots, hyphens and underscores."
        )
    return stem


def _read_plan(path: Path, display_name: str) -> Plan:
    try:
        document = read_json(path)
    except InputError as error:
        raise InputError(f"{display_name} is damaged, or is not a plan file. Restore it, or choose another.") from error
    if not isinstance(document, dict) or "steps" not in document:
        raise InputError(f"{display_name} is not a plan file: it has no list of steps. Choose another.")
    return parse_settings(Plan, document, display_name)
