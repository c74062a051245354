"""Define the folds that an instruction can request. Directions are the viewer's, with the garment upright."""

from typing import Literal, NamedTuple, get_args

import numpy as np

GarmentType = Literal["shirt", "sleeveless", "trousers", "towel"]
GARMENT_TYPES: tuple[GarmentType, ...] = get_args(GarmentType)
# Named positions on the garment's outline, with x to the right and y up.
SIDES = {"left": (-1, 0), "right": (1, 0), "top": (0, 1), "bottom": (0, -1)}
CORNERS = {"top left": (-1, 1), "top right": (1, 1), "bottom left": (-1, -1), "bottom right": (1, -1)}
POSITIONS = SIDES | CORNERS | {"middle": (0, 0)}
_NAMES_BY_POSITION = {position: name for name, position in POSITIONS.items()}
OPPOSITE = {name: _NAMES_BY_POSITION[-x, -y] for name, (x, y) in POSITIONS.items()}
# An action has the shape (left, right gripper) x (pick, place) x (x, y). An idle gripper's values are NaN.
IDLE_ACTION = np.full((2, 2, 2), np.nan)
_MIN_DIRECTION_COSINE = 0.5


class Fold(NamedTuple):
    """A fold moves the garment part named `source` to the position named `goal`."""

    source: str
    goal: str

    def __str__(self) -> str:
        return "refine" if self == REFINE else f"{self.source} to {self.goal}"

    @property
    def family(self) -> str:
        """Return the fold's category: "refine", "sleeve", "corner" or "side"."""
        if self == REFINE:
            return "refine"
        if "sleeve" in self.source:
            return "sleeve"
        return "corner" if self.source in CORNERS else "side"

    @property
    def mirrored(self) -> Fold:
        """Return the fold with left and right exchanged."""
        return Fold(_mirror_name(self.source), _mirror_name(self.goal))


# This fold corrects fabric that the previous fold placed inaccurately.
REFINE = Fold("stray", "place")
SLEEVE_FOLDS = (Fold("left sleeve", "middle"), Fold("right sleeve", "middle"))
HALF_FOLDS = {side: Fold(side, OPPOSITE[side]) for side in SIDES}
# Stored episodes and models refer to folds by their index, so the order is fixed.
FOLDS = (
    REFINE,
    *SLEEVE_FOLDS,
    *HALF_FOLDS.values(),
    *(Fold(source, "middle") for source in (*SIDES, *CORNERS)),
    *(Fold(source, goal) for source in CORNERS for goal in CORNERS if goal != source),
)


def make_fold_sequence(garment_type: GarmentType, rng: np.random.Generator | None = None) -> list[Fold]:
    """Return the sequence that completely folds a garment of `garment_type`.

    With `rng`, the order and directions of the folds are random.
    """

    def shuffle_pair(first: Fold, second: Fold) -> list[Fold]:
        is_swapped = rng is not None and rng.random() < 0.5
        return [second, first] if is_swapped else [first, second]

    vertical_fold = shuffle_pair(HALF_FOLDS["bottom"], HALF_FOLDS["top"])[0]
    horizontal_fold = shuffle_pair(HALF_FOLDS["left"], HALF_FOLDS["right"])[0]
    if garment_type == "shirt":
        return [*shuffle_pair(*SLEEVE_FOLDS), vertical_fold]
    if garment_type == "trousers":
        return [horizontal_fold, vertical_fold]
    return shuffle_pair(vertical_fold, horizontal_fold)


def matches_fold(fold: Fold, action: np.ndarray) -> bool:
    """Return whether every gripper in `action` moves within 60 degrees of the direction of `fold`.

    `action` holds the pick points, then the place points, of the active grippers in the upright crop, with y down.
    `REFINE` has no fixed direction, so it always matches.
    """
    if fold == REFINE:
        return True
    expected = np.subtract(POSITIONS[fold.goal], POSITIONS[fold.source.removesuffix(" sleeve")]) * (1, -1)
    displacements = action[1] - action[0]
    lengths = np.linalg.norm(displacements, axis=1) * np.linalg.norm(expected)
    return bool((displacements @ expected >= _MIN_DIRECTION_COSINE * lengths).all())


def get_mirrored_gripper_order(fold: Fold) -> list[int]:
    """Return the permutation of the two gripper indices that mirroring applies to an action of `fold`.

    The grippers are exchanged, except in a sideways fold, where the left gripper stays at the top.
    """
    return [0, 1] if fold.source in ("left", "right") else [1, 0]


def _mirror_name(name: str) -> str:
    return name.replace("left", "right") if "left" in name else name.replace("right", "left")
