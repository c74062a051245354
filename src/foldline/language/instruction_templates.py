"""Sample training and held-out instructions from the templates in the YAML file of the same name."""

import re
from pathlib import Path

import numpy as np

from foldline.core.config import read_yaml
from foldline.core.seeds import Split
from foldline.language.folds import FOLDS, HALF_FOLDS, OPPOSITE, Fold

# The meanings that are not one fixed fold. Their folds depend on the garment and on the earlier steps.
REQUESTS = ("sleeves", "a sleeve", "other", "whole", "half", "lengthwise", "quarters", "sides", "corners", "nothing")
Meaning = Fold | str
MEANINGS: tuple[Meaning, ...] = (*FOLDS, *REQUESTS)

_GRAMMAR = read_yaml(Path(__file__).with_suffix(".yaml"))
_WORDS = _GRAMMAR["words"]
_POSITION_WORDS = _GRAMMAR["positions"]
_EDGE_WORDS = _GRAMMAR["edges"]
_DIRECTION_WORDS = _GRAMMAR["directions"]
_TEMPLATES = _GRAMMAR["templates"]
# An additional template family for some folds, which only training uses, and the probability of choosing it.
_IDIOMS: dict[Meaning, tuple[str, float]] = {
    Fold("bottom left", "top right"): ("diagonal", 0.3),
    Fold("bottom left", "top left"): ("leg", 0.2),
    Fold("bottom right", "top right"): ("leg", 0.2),
    HALF_FOLDS["left"]: ("sleeve to sleeve", 0.07),
    HALF_FOLDS["right"]: ("sleeve to sleeve", 0.07),
}
# In these families, a template is held out from training if its index modulo the period is listed below.
_HELD_OUT_FAMILIES = ("sleeve", "half", "middle", "corner", "refine")
_HELD_OUT_PERIOD = 16
_HELD_OUT_INDICES = {"validation": {3}, "test": {6, 14}, "gate": {3}}
_TRAINING_INDICES = set(range(_HELD_OUT_PERIOD)).difference(*_HELD_OUT_INDICES.values())
_SLOT = re.compile(r"\{([a-z ]+)\}")
_CHOICE = re.compile(r"\(([^()]*)\)")


def get_templates(family: str, split: Split) -> list[str]:
    """Return the templates of `family` that belong to `split`."""
    if family not in _HELD_OUT_FAMILIES:
        return _TEMPLATES[family]
    indices = _HELD_OUT_INDICES.get(split, _TRAINING_INDICES)
    return [template for index, template in enumerate(_TEMPLATES[family]) if index % _HELD_OUT_PERIOD in indices]


def sample_instruction(meaning: Meaning, split: Split, rng: np.random.Generator) -> str:
    """Return an instruction that requests `meaning`, sampled with `rng` from the templates of `split`."""
    family, slots = _get_family_and_slots(meaning)
    if meaning in _IDIOMS and split == "train":
        idiom_family, probability = _IDIOMS[meaning]
        if rng.random() < probability:
            family = idiom_family
    templates = get_templates(family, split)
    text = "{before}" + templates[rng.integers(len(templates))] + "{after}"
    substitutions = _WORDS | slots
    while _SLOT.search(text):
        text = _SLOT.sub(lambda match: f"({substitutions[match[1]]})", text)
    while _CHOICE.search(text):
        text = _CHOICE.sub(lambda match: rng.choice(match[1].split("|")), text)
    return text


def make_canonical_instruction(fold: Fold) -> str:
    """Return the fixed instruction that is the network's prompt for `fold`."""
    if fold.family == "refine":
        return "tidy up the last fold"
    if fold.family == "sleeve":
        return f"fold the {fold.source} in"
    part = "corner" if fold.family == "corner" else "edge"
    goal = "middle" if fold.goal == "middle" else f"{fold.goal} {part}"
    return f"fold the {fold.source} {part} to the {goal}"


def _get_family_and_slots(meaning: Meaning) -> tuple[str, dict[str, str]]:
    """Return the template family of `meaning`, and the choices for each slot that depends on it."""
    if isinstance(meaning, str):
        family = "half request" if meaning == "half" else meaning
        return family, {}
    source, goal = meaning
    if meaning.family == "refine":
        return "refine", {}
    if meaning.family == "sleeve":
        side = source.split()[0]
        source_choices = f"({_POSITION_WORDS[side]}) {{sleeve}}"
        return "sleeve", {"source": source_choices, "side": side, "direction": _DIRECTION_WORDS[OPPOSITE[side]]}
    slots = {
        "source": _make_position_choices(source),
        "from": source,
        "direction": _DIRECTION_WORDS.get(OPPOSITE[source], "in|inwards|over"),
    }
    if goal == "middle":
        return "middle", slots
    slots |= {"goal": _make_position_choices(goal), "onto": goal}
    if goal in _POSITION_WORDS:
        slots["goal"] += f"|{goal} one"
    if meaning.family == "side":
        return "half", slots | {"axis": "horizontally|vertically|lengthwise|crosswise|widthwise"}
    return "corner", slots | _make_corner_slots(meaning)


def _make_corner_slots(fold: Fold) -> dict[str, str]:
    source_row, source_column = fold.source.split()
    goal_row, goal_column = fold.goal.split()
    if fold.goal == OPPOSITE[fold.source]:
        direction = "diagonally|to the opposite corner|diagonally across"
        slant = "diagonally|into a triangle|in half diagonally"
    else:
        direction = _DIRECTION_WORDS[goal_column if goal_row == source_row else goal_row]
        slant = "over|at the corner"
    return {"corner direction": direction, "slant": slant, "side": source_column}


def _make_position_choices(position: str) -> str:
    """Return the phrases for a side or corner `position`, separated by "|". Repetition raises a phrase's weight."""
    if position in _POSITION_WORDS:
        side_phrase = f"({_POSITION_WORDS[position]}) (side|side|edge|edge|half|end|part|corners)"
        return f"{position}|{position}|{side_phrase}|{side_phrase}|({_EDGE_WORDS[position]})"
    row, column = position.split()
    part = f"{column} {'shoulder' if row == 'top' else 'hem corner'}"
    common_phrase = f"({_POSITION_WORDS[row]})( |-){column}( corner| corner|)"
    rare_phrases = f"({part}|{column} {row} corner|corner (at|on) the {position})"
    return f"{common_phrase}|{common_phrase}|{common_phrase}|{rare_phrases}"
