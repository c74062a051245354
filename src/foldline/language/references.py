"""Resolve the dependencies between clauses: omitted words, references such as "the other one", and the step order."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from foldline.language.clauses import Clause
from foldline.language.folds import CORNERS
from foldline.language.lexicon import ParseError, Token
from foldline.language.noun_phrases import NounPhrase

_IMPLIED_VERB = Token("verb", "fold", "fold")


def propagate_coordinated_words(clauses: Sequence[Clause]) -> None:
    """Copy the shared noun and motion, in place, from each of the coordinated `clauses` to the one before it.

    In "fold the left and right edges to the middle", "the left" receives both from "right edges to the middle".
    """
    for clause, following in reversed(list(pairwise(clauses))):
        if clause.source is None or clause.has_motion or following.verb or following.source is None:
            continue
        if following.segment.is_sequenced:
            clause.segment.markers.add("listed")
        if clause.source.noun is None and following.source.position and following.source.noun:
            if (
                following.source.noun != following.source.singular_noun
                and "trailing first" in following.segment.markers
            ):
                following.segment.markers.remove("trailing first")
                clause.segment.markers.add("trailing first")
            following.source = replace(following.source, noun=following.source.singular_noun)
            if following.source.noun in ("sleeve", "side", "corner", "leg", "one"):
                clause.source = replace(clause.source, noun=following.source.noun)
        if clause.source.singular_noun == following.source.singular_noun and not following.segment.is_sequenced:
            _copy_motion(following, clause)


def check_fragments(clauses: Sequence[Clause]) -> None:
    """Raise a ParseError if one of `clauses` has no verb or motion, and so may be a correction of the previous step.

    An example is "fold the left sleeve, the right one".
    """
    for index, clause in enumerate(clauses[1:], 1):
        is_in_list = any(later.segment.is_sequenced or "and" in later.segment.markers for later in clauses[index:])
        is_in_list = is_in_list or "trailing sequence" in clause.segment.markers
        if clause.verb is None and not clause.has_motion and not is_in_list:
            raise ParseError(
                f"has '{clause.text}', which may be a correction or a further step. Join steps with 'then'."
            )


def sort_clauses(clauses: Sequence[Clause]) -> list[Clause]:
    """Return `clauses` in execution order. Raise a ParseError if "first" or "last" contradicts that order."""
    ordered = list(clauses)
    for index, clause in enumerate(clauses):
        for word in sorted(clause.segment.markers & {"before", "after"}):
            # In "X, and after, Y" the word is an adverb with the opposite meaning.
            is_adverb = index > 0 and bool(clause.segment.markers & {"and", "then", "comma", "period"})
            if len(clauses) != 2 or is_adverb or clauses[1 - index].segment.markers & {"before", "after"}:
                raise ParseError(f"has '{word}', which leaves the order unclear. Give the steps in order.")
            if (word, index) in (("before", 0), ("after", 1)):
                ordered.reverse()
    if len(ordered) == 1 and "trailing last" in ordered[0].segment.markers:
        raise ParseError("has 'last' in its only step. Give the steps in order.")
    for clause, following in pairwise(ordered):
        if following.segment.markers & {"first", "trailing first"}:
            raise ParseError("has 'first' in a later step. Give the steps in order.")
        if clause is ordered[0] and clause.segment.markers & {"second", "trailing second"}:
            raise ParseError("has 'second' in the first step. Give the steps in order.")
        is_last = "last" in clause.segment.markers and "and" not in following.segment.markers
        if is_last or "trailing last" in clause.segment.markers:
            raise ParseError("has 'last' or 'finally' in an earlier step. Give the steps in order.")
    return ordered


def resolve_references(clause: Clause, previous: Clause | None) -> None:
    """Fill the slots that `clause` omits from `previous`, the clause that was written before it."""
    if clause.get_modifier("idiom") == "mirror" and len(clause.tokens) == 1:
        clause.modifiers.clear()
        clause.source = NounPhrase(clause.text, "one", determiner="other")
    antecedent = previous.source if previous else None
    if clause.source is None:
        if (
            clause.garment
            and clause.garment.text == "them"
            and antecedent
            and antecedent.noun != antecedent.singular_noun
        ):
            raise ParseError(f"has 'them' after '{antecedent.text}'. Name the garment or the part.")
        return
    is_other = clause.source.determiner == "other"
    if is_other:
        clause.source = _resolve_other_reference(clause.source, antecedent)
    elif clause.source.noun in (None, "one"):
        clause.source = replace(clause.source, noun=_infer_noun(clause, clause.source, antecedent))
    if clause.has_motion:
        return
    if clause.source.singular_noun == "sleeve":
        is_listed = clause.segment.is_sequenced or clause.segment.markers & {
            "first",
            "trailing first",
            "only",
            "listed",
        }
        if clause.verb is None and (is_listed or antecedent is not None):
            clause.verb = _IMPLIED_VERB
        return
    is_same_part = antecedent is not None and clause.source.singular_noun in (antecedent.singular_noun, None, "side")
    if previous is not None and is_same_part and (clause.action in (None, "do") or is_other):
        _copy_motion(previous, clause)


def _resolve_other_reference(phrase: NounPhrase, antecedent: NounPhrase | None) -> NounPhrase:
    if phrase.noun == "sleeve":
        return phrase
    if antecedent is not None and antecedent.noun == "sleeve" and phrase.noun in (None, "one", "side"):
        return replace(phrase, noun="sleeve")
    is_side = antecedent is not None and antecedent.position in ("left", "right", "top", "bottom")
    if antecedent is None or not is_side or phrase.noun not in (None, "one", "side", antecedent.noun):
        raise ParseError(f"has '{phrase.text}', which follows no fold of a side. Name the side.")
    return replace(antecedent.mirror_position(), noun="leg" if antecedent.noun == "leg" else "side", text=phrase.text)


def _infer_noun(clause: Clause, phrase: NounPhrase, antecedent: NounPhrase | None) -> str | None:
    """Return the noun that `phrase`, the source of `clause`, omits in "the right" or "the right one", or None.

    `antecedent` is the source of the previous clause, from which the noun is inferred.
    """
    if phrase.position not in ("left", "right") or clause.source_role != "object":
        return None
    has_side_goal = clause.goal is not None and clause.goal.position is not None
    if antecedent is not None and antecedent.noun in ("sleeve", "leg"):
        return antecedent.noun if phrase.noun == "one" or not has_side_goal else None
    if phrase.noun == "one" and antecedent is not None and antecedent.position in CORNERS:
        raise ParseError(f"has '{phrase.text}' after a corner. Name the part.")
    if phrase.noun == "one" and (antecedent is None or antecedent.position not in ("left", "right")):
        return "sleeve"
    return None


def _copy_motion(origin: Clause, target: Clause) -> None:
    if target.source is not None and target.source.is_bare_top:
        target.source = replace(target.source, noun="side")
    target.verb = target.verb or origin.verb
    target.goal = origin.goal
    target.goal_preposition = origin.goal_preposition
    target.modifiers |= origin.modifiers
