"""Run the papers' ablations as DVC experiments in a dedicated workspace."""

import json
import shutil
from pathlib import Path
from typing import Any

from foldline.core.io.files import write_atomically
from foldline.workspace.repository import run_dvc
from foldline.workspace.template import create_workspace

# Every experiment sets all of these, so none inherits a setting from the previous one.
_BASE_PARAMS: dict[str, Any] = {
    "descriptors.loss": "distributional",
    "descriptors.symmetric": True,
    "descriptors.region_weight": 0.0,
    "descriptors.size": 16,
    "descriptors.sigma_m": 0.02,
    "descriptors.occlusion_share": 0.3,
    "descriptors.scenes": "combined",
    "descriptors.input": "colour",
    "descriptors.backbone.kind": "dinov2",
    "render.seams": True,
}
ABLATION_VARIANTS: dict[str, dict[str, Any]] = {
    "base": {},
    "contrastive": {"descriptors.loss": "contrastive", "descriptors.symmetric": False},
    "symmetric-contrastive": {"descriptors.loss": "contrastive"},
    "no-symmetry": {"descriptors.symmetric": False},
    "size-3": {"descriptors.size": 3},
    "size-25": {"descriptors.size": 25},
    "sigma-4mm": {"descriptors.sigma_m": 0.004},
    "sigma-40mm": {"descriptors.sigma_m": 0.04},
    "no-occlusion": {"descriptors.occlusion_share": 0.0},
    "hanging-only": {"descriptors.scenes": "hanging"},
    "table-only": {"descriptors.scenes": "table"},
    "depth": {"descriptors.input": "depth"},
    "resnet34": {"descriptors.backbone.kind": "resnet34"},
    "no-seams": {"render.seams": False},
}


def run_ablation(workspace: Path, name: str) -> Path:
    """Run the ablation `name` in `workspace` unless it has finished, and return its output directory.

    That directory contains the `descriptors` bundle and metrics.json. The workspace is created on first use.
    """
    ablations_directory = workspace / "reports/ablations"
    if not ablations_directory.is_dir():
        create_workspace(workspace, "ablation")
        ablations_directory.mkdir(parents=True)
    output_directory = ablations_directory / name
    if not output_directory.exists():
        params = _BASE_PARAMS | ABLATION_VARIANTS[name]
        options = [f"--set-param={key}={json.dumps(value)}" for key, value in params.items()]
        run_dvc(workspace, "exp", "run", "evaluate_descriptors", "--name", name, *options)
        with write_atomically(output_directory) as partial_directory:
            shutil.copytree(workspace / "models/candidates/descriptors", partial_directory / "descriptors")
            shutil.copyfile(workspace / "reports/descriptors/metrics.json", partial_directory / "metrics.json")
    return output_directory
