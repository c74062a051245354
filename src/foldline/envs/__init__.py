"""Importing this package registers the Gymnasium environments `foldline/Fold-v0` and `foldline/Hang-v0`."""

from foldline.core.extras import require_extra

# A trial's final deadline of 300 s, in control periods. LeRobot's evaluation reads it.
_MAX_EPISODE_STEPS = 3000


def _register_environments() -> None:
    require_extra("sim")
    import gymnasium

    for task in ("fold", "hang"):
        gymnasium.register(
            f"foldline/{task.capitalize()}-v0",
            "foldline.envs.environment:GarmentEnv",
            max_episode_steps=_MAX_EPISODE_STEPS,
            kwargs={"task": task},
        )


_register_environments()
