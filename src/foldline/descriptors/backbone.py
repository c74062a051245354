"""Select and download the pretrained network from which the descriptor model starts."""

from pathlib import Path
from typing import Literal

import torch
from safetensors.torch import load_file

from foldline.core.config import NonNegativeInt, Settings
from foldline.core.errors import FoldlineError
from foldline.core.io.model_hub import load_model_with_cache

# The commits are pinned so that training and the shipped model use the same download.
_DEFAULT_SOURCES = {
    "dinov2": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
    "resnet34": ("timm/resnet34.a1_in1k", "0e8757122c4c09b15fb9300c0fd09b3fe89e28bf"),
}
_WEIGHTS_FILE_NAME = "model.safetensors"


class BackboneSettings(Settings):
    """These settings specify the architecture and the source of a pretrained network."""

    kind: Literal["dinov2", "resnet34"] = "dinov2"
    # A Hugging Face repository or a directory. If empty, the default for `kind` is used.
    name: str = ""
    revision: str = "main"
    # This many leading DINOv2 blocks are neither trained nor stored. A ResNet is trained in full.
    frozen_blocks: NonNegativeInt = 6

    def pin_revision(self) -> BackboneSettings:
        """Return a copy with an explicit `name`, and with a branch in `revision` replaced by its commit."""
        name, _ = self._resolve_source()
        revision = self.revision if Path(name).is_dir() else self.fetch_file(_WEIGHTS_FILE_NAME).parent.name
        return self.model_copy(update={"name": name, "revision": revision})

    def load_weights(self) -> dict[str, torch.Tensor]:
        """Return the pretrained state dict, downloading it if it is not cached."""
        return load_file(self.fetch_file(_WEIGHTS_FILE_NAME))

    def fetch_file(self, file_name: str) -> Path:
        """Return the local path of the backbone's file `file_name`, downloading it if it is not cached."""
        name, revision = self._resolve_source()
        local_path = Path(name, file_name)
        if local_path.is_file():
            return local_path
        from huggingface_hub import hf_hub_download

        try:
            return Path(load_model_with_cache(hf_hub_download, name, file_name, revision=revision))
        except (OSError, ValueError) as error:
            message = f"Cannot load the backbone {name}. Connect to Hugging Face once, or set its name to a directory."
            raise FoldlineError(message) from error

    def _resolve_source(self) -> tuple[str, str]:
        """Return the repository or directory name, and the revision."""
        if self.name:
            return self.name, self.revision
        name, pinned_commit = _DEFAULT_SOURCES[self.kind]
        return name, pinned_commit if self.revision == "main" else self.revision
