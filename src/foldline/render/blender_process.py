"""This module manages a Blender subprocess."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from foldline.core.extras import require_extra
from foldline.core.process.worker import IsolatedLibrary, SubprocessWorker

# Each bpy release supports only one Python version.
BLENDER = IsolatedLibrary("Blender", "3.13", Path(__file__).with_suffix(".lock"))
# Blender's memory use grows with each scene, so the subprocess restarts after this many.
_SCENES_PER_PROCESS = 200


class BlenderProcess(SubprocessWorker):
    """This subprocess hosts an instance of `worker_type` in Blender's Python environment, with extra `variables`."""

    def __init__(self, worker_type: type, variables: Mapping[str, str] | None = None) -> None:
        require_extra("sim")
        super().__init__(BLENDER, worker_type, variables)
        self._scene_count = 0

    def load_scene(self, **arrays: Any) -> None:
        """Pass `arrays` to the worker's `load_scene` method, starting or restarting the subprocess if necessary."""
        if not self.is_running or self._scene_count % _SCENES_PER_PROCESS == 0:
            self.restart()
        self._scene_count += 1
        self.call_method("load_scene", **arrays)
