"""Parse instructions into requests, and expand requests into the folds for one garment.

A grammar decides what an instruction means. The network only locates the picks and places of a parsed fold.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from foldline.core.errors import InputError
from foldline.language.clauses import Clause, parse_clauses
from foldline.language.folds import CORNERS, HALF_FOLDS, SLEEVE_FOLDS, Fold, GarmentType, make_fold_sequence
from foldline.language.instruction_templates import Meaning, make_canonical_instruction
from foldline.language.lexicon import ParseError, tokenise
from foldline.language.references import check_fragments, propagate_coordinated_words, resolve_references, sort_clauses
from foldline.language.segments import split_segments
from foldline.language.semantics import interpret_clause, is_half_fold

MAX_STEP_COUNT = 20
MAX_INSTRUCTION_CHARACTERS = 1000
_QUOTED_CHARACTERS = 200
_WORDS_BY_TYPES: dict[tuple[GarmentType, ...], str] = {
    ("shirt",): "sleeve arm",
    ("shirt", "sleeveless"): "collar neck neckline shoulder chest torso strap shirt tee tshirt sweater jumper hoodie "
    "vest tank blouse sweatshirt polo pullover",
    ("shirt", "trousers"): "cuff",
    ("trousers",): "leg ankle waist waistband trouser pant jean short",
    ("towel",): "towel napkin",
}
_TYPES_BY_WORD = {word: types for types, words in _WORDS_BY_TYPES.items() for word in words.split()}
_TYPE_DESCRIPTIONS = {
    "shirt": "a top with sleeves",
    "sleeveless": "a sleeveless top",
    "trousers": "trousers",
    "towel": "a towel",
}
# The meanings that are not one fixed fold.
_DESCRIPTIONS = {
    "sleeves": "left sleeve to middle, then right sleeve to middle",
    "sides": "left to middle, then right to middle",
    "corners": "each corner to middle",
    "whole": "the default folds for the garment",
    "half": "in half, in the default direction for the garment",
    "quarters": "in half twice",
    "lengthwise": "in half lengthwise",
    "crosswise": "in half crosswise",
    "perpendicular": "in half, across the previous half fold",
}
_EXAMPLE = 'Say, for example, "fold the left sleeve in" or "fold it in half, bottom to top".'


class InstructionRejectedError(InputError):
    """This error reports that the instruction `text` is rejected for `reason`, before any motion."""

    def __init__(self, text: str, reason: str) -> None:
        super().__init__(f"{text[:_QUOTED_CHARACTERS]!r} {reason} Nothing has moved.")


@dataclass(frozen=True)
class FoldRequest:
    """A request is one parsed step: its content words, and the fold or garment-dependent folds that they mean."""

    text: str
    meaning: Meaning

    @property
    def description(self) -> str:
        """Return a description of `meaning` that the user can check."""
        return str(self.meaning) if isinstance(self.meaning, Fold) else _DESCRIPTIONS[self.meaning]


@dataclass(frozen=True)
class FoldCommand:
    """A command is one pick-and-place `fold`, with the `instruction` that requested it."""

    instruction: str
    fold: Fold

    @property
    def prompt(self) -> str:
        """Return the network's prompt. It depends only on `fold`, so the user's phrasing cannot change the motion."""
        return make_canonical_instruction(self.fold)


def parse_instructions(instructions: Sequence[str]) -> list[FoldRequest]:
    """Return the steps of `instructions` in execution order, or raise an InputError. No model is loaded."""
    _check_step_count(len(instructions))
    requests: list[FoldRequest] = []
    previous_clause = None
    for instruction in instructions:
        if len(instruction) > MAX_INSTRUCTION_CHARACTERS:
            reason = f"has {len(instruction)} characters. The limit is {MAX_INSTRUCTION_CHARACTERS}."
            raise InstructionRejectedError(instruction, reason)
        try:
            clauses = _parse_instruction(instruction, previous_clause)
            for index, clause in enumerate(clauses):
                meaning = interpret_clause(clause, requests[-1].meaning if requests else None)
                if index > 0:
                    _check_distinct_step(clause, meaning, clauses[index - 1], requests[-1].meaning)
                requests.append(FoldRequest(clause.text, _choose_sleeve(meaning, requests)))
        except ParseError as error:
            raise InstructionRejectedError(instruction, f"{error} {_EXAMPLE}") from None
        previous_clause = clauses[-1]
    _check_step_count(len(requests))
    return requests


def expand_requests(
    requests: Sequence[FoldRequest], garment_type: GarmentType, aspect_ratio: float
) -> list[FoldCommand]:
    """Return the fold commands that perform `requests` on a garment of `garment_type`.

    `aspect_ratio` is the upright garment's width divided by its height.
    """
    commands: list[FoldCommand] = []
    for request in requests:
        if word := find_incompatible_word(request.text, garment_type):
            raise InstructionRejectedError(
                request.text, f"names '{word}', but the garment is {_TYPE_DESCRIPTIONS[garment_type]}."
            )
        if isinstance(request.meaning, Fold):
            commands.append(FoldCommand(request.text, request.meaning))
        else:
            names = ("half", "half") if request.meaning == "quarters" else (request.meaning,)
            for name in names:
                folds = _expand_request(name, garment_type, aspect_ratio, [command.fold for command in commands])
                commands += [FoldCommand(make_canonical_instruction(fold), fold) for fold in folds]
        if garment_type != "shirt" and any(command.fold in SLEEVE_FOLDS for command in commands):
            raise InstructionRejectedError(
                request.text, f"asks for a sleeve, but the garment is {_TYPE_DESCRIPTIONS[garment_type]}."
            )
    return commands


def find_incompatible_word(text: str, garment_type: GarmentType) -> str | None:
    """Return the first word of `text` that names another garment or a part that `garment_type` lacks, or None."""
    words = (word for word in re.findall(r"[^\W_]+", text) if word != "short")
    for word in words:
        compatible_types = _TYPES_BY_WORD.get(word.removesuffix("s"))
        if compatible_types is not None and garment_type not in compatible_types:
            return word
    return None


def _check_step_count(step_count: int) -> None:
    if not 1 <= step_count <= MAX_STEP_COUNT:
        raise InputError(f"There are {step_count} steps. Give from 1 to {MAX_STEP_COUNT}.")


def _parse_instruction(instruction: str, previous_clause: Clause | None) -> list[Clause]:
    clauses = parse_clauses(split_segments(tokenise(instruction)))
    check_fragments(clauses)
    propagate_coordinated_words(clauses)
    for clause, previous in zip(clauses, [previous_clause, *clauses], strict=False):
        resolve_references(clause, previous)
    return sort_clauses(clauses)


def _check_distinct_step(clause: Clause, meaning: Meaning, previous_clause: Clause, previous: Meaning) -> None:
    """Raise a ParseError if `clause` may only explain or correct `previous_clause`, instead of adding a step.

    `meaning` and `previous` are the meanings of the two clauses. An example is "fold it in half, bring the hem to the
    collar".
    """
    if clause.segment.is_sequenced or previous_clause.segment.markers & {"before", "after"}:
        return
    if clause.get_modifier("count") == "again" or "idiom" in clause.modifiers:
        return
    is_general = previous_clause.source is None and previous_clause.goal is None
    explains_half = is_half_fold(previous) and is_half_fold(meaning) and clause.source is not None
    explains_set = isinstance(meaning, Fold) and meaning.goal == "middle" and previous == f"{meaning.family}s"
    is_reversal = isinstance(meaning, Fold) and previous == (meaning.goal, meaning.source)
    if (
        is_reversal
        or previous in ("whole", "quarters")
        or meaning == previous
        or explains_set
        or (is_general and explains_half)
    ):
        raise ParseError(
            f"has '{clause.text}', which may explain or correct the step before it. Join steps with 'then'."
        )


def _choose_sleeve(meaning: Meaning, requests: Sequence[FoldRequest]) -> Meaning:
    """Return the first sleeve fold that the earlier `requests` lack, if `meaning` is "a sleeve" or "other sleeve".

    Any other `meaning` is returned unchanged. Raise a ParseError if it is ambiguous which sleeves to fold.
    """
    earlier = {request.meaning for request in requests}
    remaining = [] if earlier & {"sleeves", "whole"} else [sleeve for sleeve in SLEEVE_FOLDS if sleeve not in earlier]
    if meaning == "whole" and len(remaining) == 1:
        raise ParseError("does not say whether to fold the other sleeve. Name each fold.")
    if meaning not in ("a sleeve", "other sleeve"):
        return meaning
    if not remaining or (meaning == "other sleeve" and len(remaining) > 1):
        raise ParseError("does not say which sleeve. Name the left or the right one.")
    return remaining[0]


def _expand_request(name: str, garment_type: GarmentType, aspect_ratio: float, completed: list[Fold]) -> list[Fold]:
    half_folds = [fold for fold in completed if fold in HALF_FOLDS.values()]
    for fold in half_folds:
        aspect_ratio *= 0.5 if fold.source in ("left", "right") else 2
    upward = HALF_FOLDS["bottom"]
    sideways = HALF_FOLDS["left"]
    is_wide = aspect_ratio > 1.05 if half_folds or garment_type == "towel" else garment_type == "trousers"
    is_wide_towel = garment_type == "towel" and is_wide
    match name:
        case "sleeves":
            return list(SLEEVE_FOLDS)
        case "whole":
            if is_wide_towel:
                return [sideways, upward]
            return [fold for fold in make_fold_sequence(garment_type) if fold not in completed]
        case "perpendicular" if half_folds:
            return [upward if half_folds[-1].source in ("left", "right") else sideways]
        case "half" | "perpendicular":
            return [sideways if is_wide else upward]
        case "lengthwise":
            return [upward if is_wide_towel else sideways]
        case "crosswise":
            return [sideways if is_wide_towel else upward]
        case "sides":
            return [Fold(side, "middle") for side in ("left", "right")]
    return [Fold(corner, "middle") for corner in CORNERS]
