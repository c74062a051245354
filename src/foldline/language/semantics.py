"""Map a clause to the fold that it requests. Every filled slot must agree with that fold."""

from collections.abc import Collection
from dataclasses import replace

from foldline.language.clauses import Clause
from foldline.language.folds import CORNERS, FOLDS, HALF_FOLDS, OPPOSITE, POSITIONS, REFINE, SIDES, Fold
from foldline.language.instruction_templates import Meaning
from foldline.language.lexicon import ParseError, Token, make_token_error
from foldline.language.noun_phrases import NounPhrase

_DIAGONAL = Fold("bottom left", "top right")
_FOLDING_ACTIONS = ("fold", "halve", "quarter")
# Verbs that request a fold when only a direction follows. "Pull the hem up" does not.
_TURNING_ACTIONS = (None, "fold", "halve", "tuck", "flip", "bring", "do")
_HALF_FOLDS = ("half", "lengthwise", "crosswise", "perpendicular", *HALF_FOLDS.values())
_AXIS_MEANINGS: dict[str, Meaning] = {
    "lengthwise": "lengthwise",
    "crosswise": "crosswise",
    "perpendicular": "perpendicular",
    "vertical": HALF_FOLDS["left"],
    "sideways": HALF_FOLDS["left"],
    "horizontal": HALF_FOLDS["bottom"],
    "diagonal": _DIAGONAL,
}
_MIDDLE = NounPhrase("the middle", "middle")


def is_half_fold(meaning: Meaning | None) -> bool:
    """Return whether `meaning` folds the whole garment in half along a side."""
    return meaning in _HALF_FOLDS


def interpret_clause(clause: Clause, previous: Meaning | None) -> Meaning:
    """Return the meaning of `clause`, given the meaning of the `previous` step. Raise a ParseError if it has none."""
    if idiom := clause.modifiers.get("idiom"):
        for token in clause.tokens:
            if token is not idiom:
                raise make_token_error(token)
        if idiom.value == "repeat" and not is_half_fold(previous):
            raise ParseError(f"has '{idiom.text}', which follows no half fold. Name the fold.")
        return REFINE if idiom.value == "refine" else "half"
    if clause.verb is not None and clause.action in ("grasp", "causative"):
        raise ParseError(f"has '{clause.verb.text}' without a fold.")
    clause = _normalise_clause(clause)
    if clause.source is None:
        return _interpret_garment(clause, previous)
    has_target = clause.goal or "direction" in clause.modifiers or clause.get_modifier("particle") == "together"
    if clause.source_role == "subject" and not has_target:
        raise ParseError(f"does not say where '{clause.source.text}' goes.")
    return _interpret_part(clause, clause.source)


def _normalise_clause(clause: Clause) -> Clause:
    """Return a copy of `clause` in which "the top", "across the middle" and "halve" fill the slots that they imply."""
    clause = replace(clause, modifiers=dict(clause.modifiers))
    source = clause.source
    if source is not None and source.is_bare_top and clause.source_role == "object" and not clause.has_grasp:
        names_edge = clause.goal or "particle" in clause.modifiers or clause.get_modifier("direction") == "bottom"
        if clause.action in _FOLDING_ACTIONS and ("amount" in clause.modifiers or not names_edge):
            clause.garment = source
            clause.source = None
    if crease := clause.modifiers.pop("crease", None):
        if clause.source is None or clause.goal is not None or clause.source_role != "object":
            clause.modifiers.setdefault("amount", Token("crease", "half", f"{crease.text} the middle"))
        elif crease.text in ("at", "in") and clause.action == "fold":
            raise make_token_error(crease)
        else:
            clause.goal = _MIDDLE
    if clause.verb is not None and clause.action in ("halve", "quarter"):
        amount = "half" if clause.action == "halve" else "quarters"
        if clause.source is None or clause.source_role != "object" or clause.verb.text != "double":
            clause.modifiers.setdefault("amount", clause.verb._replace(value=amount))
    return clause


def _check_modifiers(clause: Clause, **allowed: Collection[str | None]) -> None:
    """Raise a ParseError if `clause` has a modifier whose value `allowed` does not list for its category.

    The values "again" and "once" are always accepted.
    """
    for category, token in clause.modifiers.items():
        if token.value not in allowed.get(category, ()) and token.value not in ("again", "once"):
            raise make_token_error(token)


def _check_garment_verb(clause: Clause) -> None:
    """Raise a ParseError if the verb of `clause` moves the garment without folding it.

    Examples are "turn it over" and "move it to the left".
    """
    amount = clause.modifiers.get("amount")
    if clause.verb is None or clause.action in _FOLDING_ACTIONS:
        return
    # "Lay it in the middle" is a placement, and "lay it across the middle, left onto right" a fold.
    names_crease = amount is not None and (amount.category == "amount" or bool(clause.source and clause.goal))
    if clause.action not in ("flip", "do") or not names_crease:
        raise ParseError(f"has '{clause.verb.text}' for the whole garment, which is not a fold.")


def _interpret_garment(clause: Clause, previous: Meaning | None) -> Meaning:
    _check_garment_verb(clause)
    amount = clause.get_modifier("amount")
    continues_half_fold = clause.garment is None and is_half_fold(previous)
    if clause.verb is None and amount is None and not continues_half_fold:
        raise ParseError(f"has '{clause.text}', which names no fold.")
    if clause.goal is not None and (clause.goal_preposition is None or clause.goal_preposition.value != "to"):
        raise ParseError(f"does not say which part goes to '{clause.goal.text}'.")
    if clause.goal is None and (amount == "quarters" or clause.get_modifier("count") == "twice"):
        counts = () if amount == "quarters" else ("twice",)
        _check_modifiers(clause, amount=(amount,), count=counts, particle=("over",), direction=("top",))
        return "quarters"
    direction = clause.modifiers.get("direction")
    # In "fold it up", "up" is a direction only after a fold other than a sleeve's.
    is_first_fold = previous is None or "sleeve" in str(previous)
    if direction and direction.text == "up" and clause.goal is None and amount is None and is_first_fold:
        del clause.modifiers["direction"]
    target = clause.goal.position if clause.goal else clause.get_modifier("direction")
    if clause.goal is not None or target is not None:
        if target not in SIDES:
            raise ParseError(f"has '{clause.text}', which does not say which part moves.")
        return _check_half_fold(clause, HALF_FOLDS[OPPOSITE[target]])
    if not clause.modifiers.keys() - {"particle"} and clause.get_modifier("particle") != "over":
        _check_modifiers(clause, particle=("away",))
        if not is_first_fold:
            raise ParseError(f"has '{clause.text}' after other folds. Say which way to fold.")
        return "whole"
    _check_modifiers(clause, amount=("half",), particle=("over",), axis=_AXIS_MEANINGS)
    if axis := clause.get_modifier("axis"):
        return _AXIS_MEANINGS[axis]
    follows_part = previous is not None and not is_half_fold(previous)
    if amount is None and follows_part and (clause.garment is None or clause.garment.noun == "pronoun"):
        raise ParseError(f"has '{clause.text}', which may refer to the part that was folded. Name the fold.")
    return "half"


def _interpret_part(clause: Clause, source: NounPhrase) -> Meaning:
    if clause.source_role != "object" and not clause.has_grasp:
        _check_garment_verb(clause)
    goal = clause.goal
    if clause.get_modifier("particle") == "together" and goal is None:
        _check_modifiers(clause, particle=("together",), amount=("half",), axis=("lengthwise",))
        if source.noun in ("sleeves", "sides") or source.text.endswith("legs"):
            return "lengthwise"
        raise make_token_error(clause.modifiers["particle"])
    if source.position is None and goal is not None and _is_counterpart(source, goal):
        is_corner = source.noun == "corner"
        axis = "diagonal" if is_corner else "lengthwise"
        _check_modifiers(clause, amount=("half",), particle=("over",), axis=(axis,))
        return _DIAGONAL if is_corner else "lengthwise"
    if "cuffs" in source.text and goal is not None and "waist" in goal.text:
        return _check_half_fold(clause, HALF_FOLDS["bottom"])
    if source.singular_noun == "sleeve":
        return _interpret_sleeve(clause, source)
    if source.position is None:
        is_inward = goal.noun == "middle" if goal else clause.get_modifier("particle") == "in"
        if source.noun not in ("sides", "corners") or not is_inward:
            raise _make_missing_goal_error(clause, source)
        _check_modifiers(clause, particle=("in", "over"))
        return source.noun
    if source.position in CORNERS:
        return _interpret_corner(clause, source, source.position)
    return _interpret_side(clause, source, source.position)


def _is_counterpart(source: NounPhrase, goal: NounPhrase) -> bool:
    """Return whether `source` and `goal` are matching parts, as in "one leg onto the other" or "corner to corner"."""
    if goal.position is not None or source.noun not in ("sleeve", "leg", "side", "corner"):
        return False
    if source.noun == "side" and not source.text.endswith("side"):
        return False
    return goal.noun == source.noun or (goal.determiner == "other" and goal.noun in (None, "one"))


def _make_missing_goal_error(clause: Clause, source: NounPhrase) -> ParseError:
    if clause.goal is not None:
        return ParseError(f"moves '{source.text}' to '{clause.goal.text}', which is not a supported fold.")
    return ParseError(f"has '{clause.text}', which does not say where '{source.text}' goes.")


def _interpret_sleeve(clause: Clause, source: NounPhrase) -> Meaning:
    goal = clause.goal
    inward = OPPOSITE[source.position] if source.position else None
    if goal is not None and source.position is not None and goal.noun in ("sleeve", "one", None):
        names_other_sleeve = goal.determiner == "other" or (goal.noun is not None and goal.position == inward)
        if names_other_sleeve:
            return _check_half_fold(clause, HALF_FOLDS[source.position])
    # "Put the sleeve back" and "take the sleeve away" are not folds.
    can_fold_back = clause.action in (None, "fold", "halve", "tuck", "flip")
    particles: tuple[str, ...] = ("in", "over", "back", "away") if can_fold_back else ("in", "over")
    if source.text.endswith("cuffs") and goal is None:
        # "Fold the cuffs back" turns the cuffs, not the sleeves.
        particles = ("in",)
    _check_modifiers(clause, particle=particles, direction=(inward,))
    if goal is not None:
        is_direction = (
            goal.noun is None and clause.goal_preposition is not None and clause.goal_preposition.value == "to"
        )
        is_inward = is_direction and inward is not None and goal.position == inward and clause.action == "fold"
        if not (is_inward or goal.noun in ("middle", "body", "garment")):
            raise _make_missing_goal_error(clause, source)
    elif not clause.has_motion and clause.action not in ("fold", "tuck", "do"):
        raise _make_missing_goal_error(clause, source)
    if source.position is not None:
        return Fold(f"{source.position} sleeve", "middle")
    if source.determiner == "other":
        return "other sleeve"
    return "sleeves" if source.noun == "sleeves" else "a sleeve"


def _interpret_side(clause: Clause, source: NounPhrase, side: str) -> Fold:
    goal = clause.goal
    particle = clause.get_modifier("particle")
    direction = clause.get_modifier("direction")
    if source.noun == "leg":
        is_halved = clause.get_modifier("amount") == "half" and clause.source_role == "object" and direction is None
        is_raised = goal.position == "top" if goal else direction == "top" or is_halved
        if is_raised:
            _check_modifiers(clause, direction=("top",), amount=("half",))
            return Fold(f"bottom {side}", f"top {side}")
    if goal is None:
        # "Fold the collar down" turns the collar, not the garment.
        is_trim = source.noun == "top trim" and clause.source_role == "object" and not clause.has_grasp
        if is_trim or source.noun == "corner":
            raise _make_missing_goal_error(clause, source)
    is_inward = goal.noun == "middle" if goal else particle in ("in", "halfway")
    if is_inward and source.noun == "corners":
        raise ParseError(
            f"has '{source.text}', which may be an edge or two corner folds. Name the edge or each corner."
        )
    if is_inward:
        _check_modifiers(clause, particle=("in", "over", "halfway"), direction=(OPPOSITE[side],))
        return Fold(side, "middle")
    if goal is not None:
        is_other = goal.determiner == "other" and goal.noun in (None, "one", "side", source.noun)
        is_complete = (is_other or goal.position == OPPOSITE[side]) and source.noun != "corner"
    else:
        is_turned = direction is not None or particle == "over" or clause.source_role == "from"
        is_complete = is_turned and clause.action in _TURNING_ACTIONS
        # "Turn the hem up" shortens a garment.
        is_complete = is_complete and not (clause.verb and clause.verb.text == "turn" and "hem" in source.text)
    if not is_complete:
        raise _make_missing_goal_error(clause, source)
    return _check_half_fold(clause, HALF_FOLDS[side])


def _check_half_fold(clause: Clause, fold: Fold) -> Fold:
    """Return `fold` if the modifiers of `clause` agree with it, and raise a ParseError otherwise.

    An explicit direction overrides an ambiguous axis such as "vertically".
    """
    axes = ["lengthwise", "crosswise", "vertical", "horizontal", "perpendicular"]
    if fold.source in ("left", "right"):
        axes.append("sideways")
    _check_modifiers(clause, amount=("half",), particle=("over",), direction=(fold.goal,), axis=axes)
    return fold


def _interpret_corner(clause: Clause, source: NounPhrase, corner: str) -> Fold:
    goal = clause.goal
    target: str | None = clause.get_modifier("direction")
    if goal is not None:
        target = "middle" if goal.noun == "middle" else goal.position
        if goal.determiner == "other" and "opposite" in goal.text and goal.noun != "side":
            target = OPPOSITE[corner]
        # In "fold the top left to right", the top may be the garment.
        if target in SIDES and (goal.determiner is None or goal.noun not in (None, "side")):
            target = None
    elif clause.get_modifier("particle") in ("in", "halfway"):
        target = "middle"
    elif clause.get_modifier("axis") == "diagonal":
        target = OPPOSITE[corner]
    if target in SIDES:
        row, column = corner.split()
        target = f"{row} {target}" if target in ("left", "right") else f"{target} {column}"
    if target is None or Fold(corner, target) not in FOLDS:
        raise _make_missing_goal_error(clause, source)
    step_x, step_y = (end - start for start, end in zip(POSITIONS[corner], POSITIONS[target], strict=True))
    _check_modifiers(
        clause,
        particle=("in", "over", "halfway") if target == "middle" else ("over",),
        direction=[side for side, (x, y) in SIDES.items() if x * step_x + y * step_y > 0],
        axis=("diagonal", "corner") if step_x and step_y else ("corner",),
        amount=("half",) if target == OPPOSITE[corner] else (),
    )
    return Fold(corner, target)
