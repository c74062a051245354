"""This module defines upper limits for commands and settings. It imports nothing, so that it loads quickly."""

MAX_SEED = 2**63 - 1
MAX_TRIALS = 100_000
# The limit for scenes, grasps, training steps and any other count.
MAX_COUNT = 1_000_000
