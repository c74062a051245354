"""This module implements Gymnasium's interface for the tasks of folding and hanging a crumpled garment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from foldline.cell.action_layout import CONTROL_RATE_HZ
from foldline.core.config import parse_settings
from foldline.core.errors import InputError, check_count
from foldline.core.io.files import describe_value
from foldline.core.limits import MAX_SEED
from foldline.envs.episode import CONTROLLERS, Episode
from foldline.envs.observer import make_observation_space
from foldline.envs.options import EnvOptions
from foldline.policies.failures import FailureType
from foldline.trials.observations import CAMERA_IMAGE_NAME, crop_square_camera
from foldline.trials.task_text import IN_AIR_TASK_TEXTS

Observation = dict[str, Any]


class GarmentEnv(gymnasium.Env[Observation, np.ndarray]):
    """Each episode is one simulated trial. `options` are the fields of `EnvOptions`.

    The reward is 1 on a step that meets the trial's success criterion, and otherwise 0. `camera` is the calibrated
    model of the camera images.
    """

    action_space: gymnasium.spaces.Box
    metadata = {"render_modes": ["rgb_array"], "render_fps": CONTROL_RATE_HZ}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        self._options = parse_settings(EnvOptions, options, "gymnasium.make")
        self._trial = self._options.make_trial()
        self._episode: Episode | None = None
        station = self._trial.station
        self.render_mode = self._options.render_mode
        self.observation_space = make_observation_space(self._options, station)
        self.action_space = CONTROLLERS[self._options.control].make_action_space(station, self._options.task)
        self.camera = crop_square_camera(station.camera.pinhole, self._options.image_size_px)
        # LeRobot's evaluation reads these two.
        self.task = self._options.task
        self.task_description = IN_AIR_TASK_TEXTS[self.task]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start the trial with `seed`, or with one from the environment's generator. `options` must be empty."""
        super().reset(seed=seed)
        if options:
            raise InputError(f"reset takes no options, got {describe_value(options)}. Pass them to gymnasium.make.")
        trial_seed = int(self.np_random.integers(MAX_SEED)) if seed is None else seed
        check_count("seed", trial_seed, 0, MAX_SEED)
        self.close()
        self._episode = Episode(self._options, self._trial, trial_seed)
        return self._episode.observation, self._episode.get_info()

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Execute `action`, clipped to the action space. Raise InputError if its shape or a value is invalid."""
        episode = self._get_episode()
        episode.execute_action(self._parse_action(action))
        is_truncated = episode.abort is not None and episode.abort.type == FailureType.OUT_OF_TIME
        is_terminated = episode.is_success or (episode.abort is not None and not is_truncated)
        return episode.observation, float(episode.is_success), is_terminated, is_truncated, episode.get_info()

    def render(self) -> np.ndarray | None:
        """Return the camera image of the last observation, or None without a `render_mode`."""
        if self.render_mode is None:
            return None
        return self._get_episode().observation["pixels"][CAMERA_IMAGE_NAME].copy()

    def close(self) -> None:
        """End the current episode, if there is one."""
        if self._episode is not None:
            self._episode.close()
        self._episode = None

    def _get_episode(self) -> Episode:
        if self._episode is None:
            raise ResetNeeded("There is no episode. Call reset first.")
        return self._episode

    def _parse_action(self, action: np.ndarray) -> np.ndarray:
        space = self.action_space
        values = np.asarray(action)
        if values.shape != space.shape or values.dtype.kind not in "fiu" or not np.isfinite(values).all():
            raise InputError(
                f"An action for control='{self._options.control}' must be {space.shape[0]} finite numbers, "
                f"got {describe_value(values.tolist())} with shape {values.shape}."
            )
        return np.clip(values, space.low, space.high).astype(np.float32)
