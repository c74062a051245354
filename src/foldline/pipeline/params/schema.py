"""Validate all of params.yaml before any stage runs. This module imports the settings of every model."""

from pathlib import Path

from foldline.affordance.finetuning import FinetuneSettings
from foldline.cell.station_config import load_station
from foldline.cell.tool_poses import get_hang_pose, get_home_pose, solve_standard_ik
from foldline.core.config import load_settings
from foldline.core.gripper import SIDES
from foldline.datasets.grasps.affordance_labels import AffordanceLabelSettings
from foldline.datasets.grasps.tactile_samples import TactileDatasetSettings
from foldline.datasets.language.episodes import EpisodeSettings
from foldline.datasets.scenes.states import StateSettings
from foldline.datasets.scenes.views import ViewSettings
from foldline.descriptors.adaptation import AdaptSettings
from foldline.descriptors.training import DescriptorSettings
from foldline.evaluation.gate import GateSettings
from foldline.garments.dataset_garments import GarmentFileSettings
from foldline.garments.garment import GarmentSettings
from foldline.garments.garment_file import load_garment_file
from foldline.language.training import LanguageTrainingSettings
from foldline.learning.training import ContinuedTrainSettings, TrainSettings
from foldline.pipeline.params.language import LanguageSettings
from foldline.pipeline.params.sections import BackgroundCounts, CollectSettings, SessionSettings, SplitCounts
from foldline.policies.settings import PolicySettings
from foldline.workspace.context import SharedParams
from foldline.workspace.operation_settings import OperationSettings


class Params(SharedParams):
    """Each field is one section of params.yaml."""

    scenes: SplitCounts
    garments: GarmentSettings
    states: StateSettings
    render: ViewSettings
    backdrops: BackgroundCounts
    descriptors: DescriptorSettings
    adapt: AdaptSettings
    adapt_touch: TrainSettings
    pinches: AffordanceLabelSettings
    touches: TactileDatasetSettings
    affordance: ContinuedTrainSettings
    touch: ContinuedTrainSettings
    collect: CollectSettings
    finetune: FinetuneSettings
    # These sections have defaults because older workspaces lack them.
    garment_files: GarmentFileSettings = GarmentFileSettings()
    language: LanguageSettings = LanguageSettings()
    demonstrations: EpisodeSettings = EpisodeSettings()
    language_model: LanguageTrainingSettings = LanguageTrainingSettings()
    gate: GateSettings
    policy: PolicySettings
    session: SessionSettings
    operations: OperationSettings


def check_params(path: Path) -> Params:
    """Return the validated contents of the params.yaml at `path`.

    Also check its garment files, and that both arms of its station can reach their home and hang poses.
    """
    params = load_settings(Params, path)
    for garment_path in params.garment_files.paths:
        load_garment_file(path.parent / garment_path)
    station = load_station(path.parent / params.station)
    for side in SIDES:
        for pose in (get_home_pose(station, side), get_hang_pose(station, side)):
            solve_standard_ik(station, side, pose)
    return params
