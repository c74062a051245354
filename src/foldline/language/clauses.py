"""Parse segments into clauses. Each token fills one slot of its clause, and no slot is filled twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from foldline.language.lexicon import ParseError, Token, make_token_error
from foldline.language.noun_phrases import NounPhrase, TokenQueue, parse_noun_phrase
from foldline.language.segments import Segment

# How a clause names its source: "fold THE HEM up", "fold it from THE HEM" or "fold it HEM to collar".
SourceRole = Literal["object", "from", "subject"]
_MODIFIER_CATEGORIES = ("particle", "direction", "amount", "count", "axis", "idiom")
# Pairs in which the second particle adds nothing, as in "fold the sleeve back over to the middle".
_REDUNDANT_PARTICLES = (("over", "over"), ("in", "over"), ("in", "in"), ("back", "over"), ("back", "in"))
_PLACING_VERBS = ("lay", "put", "drop", "place")


@dataclass
class Clause:
    """A clause holds the grammatical slots of one step: its verb, garment, source, goal and modifiers."""

    # The first segment, whose markers relate the clause to the previous one.
    segment: Segment
    tokens: list[Token] = field(default_factory=list)
    verb: Token | None = None
    garment: NounPhrase | None = None
    source: NounPhrase | None = None
    source_role: SourceRole = "object"
    goal: NounPhrase | None = None
    goal_preposition: Token | None = None
    # Keyed by a category of _MODIFIER_CATEGORIES, or by "crease" for a phrase such as "across the middle".
    modifiers: dict[str, Token] = field(default_factory=dict)
    link: Token | None = None
    has_grasp: bool = False

    @property
    def text(self) -> str:
        """Return the clause's content words, joined into one string."""
        return " ".join(token.text for token in self.tokens).replace(" 's", "'s")

    @property
    def action(self) -> str | None:
        """Return the lexicon value of the verb, or None if the clause has no verb."""
        return self.verb.value if self.verb else None

    @property
    def has_motion(self) -> bool:
        """Return whether the clause says where or how its object moves."""
        return self.goal is not None or bool(self.modifiers.keys() - {"count"})

    def get_modifier(self, category: str) -> str | None:
        """Return the lexicon value of the modifier of `category`, or None if the clause has no such modifier."""
        return self.modifiers[category].value if category in self.modifiers else None


def parse_clauses(segments: Sequence[Segment]) -> list[Clause]:
    """Return the clauses of `segments` in written order. Raise a ParseError for a token that fills no slot."""
    clauses: list[Clause] = []
    for segment in segments:
        if clauses and _continues_clause(clauses[-1], segment):
            clauses[-1].segment.markers |= segment.markers & {"first", "trailing first", "trailing last"}
        else:
            clauses.append(Clause(segment))
        clauses[-1].tokens += segment.tokens
        _parse_segment(clauses[-1], segment)
    return clauses


def _continues_clause(clause: Clause, segment: Segment) -> bool:
    """Return whether `segment` completes `clause`, as in "fold it in half, bottom to top"."""
    first = segment.tokens[0]
    if segment.markers & {"before", "after"} or "idiom" in clause.modifiers:
        return False
    if clause.action in ("grasp", "lift") and not clause.has_motion:
        return first.category == "verb"
    if clause.has_grasp and first.text in _PLACING_VERBS:
        categories = [token.value for token in segment.tokens[1:3]]
        return categories in (["pronoun", "at"], ["pronoun", "onto"])
    if segment.is_sequenced or "and" in segment.markers:
        return False
    if clause.verb is None and clause.tokens[0].value in ("from", "at"):
        return True
    if any(token.category in ("verb", "idiom") for token in segment.tokens) or segment.markers & {"gerund", "mind"}:
        return False
    if first.category in ("link", "gerund", "preposition", *_MODIFIER_CATEGORIES):
        return True
    has_source = clause.source is not None and not clause.source.is_bare_top
    return not has_source and clause.goal is None


def _parse_segment(clause: Clause, segment: Segment) -> None:
    queue = TokenQueue(segment.tokens)
    expects_object = clause.verb is None
    while queue:
        if queue.has_noun_phrase():
            _set_noun_phrase(clause, parse_noun_phrase(queue), "object" if expects_object else "subject")
            expects_object = False
            continue
        token = queue.popleft()
        if token.category in ("verb", "gerund", "participle", "copula"):
            _set_verb(clause, token, segment)
            expects_object = token.category == "verb" or (token.category == "gerund" and token is clause.verb)
        elif token.category == "link":
            _parse_link(clause, token, queue)
        elif token.category == "preposition" or _is_preposition(clause, token, queue, expects_object):
            _parse_prepositional_phrase(clause, token, queue)
        elif token.category in _MODIFIER_CATEGORIES:
            _set_modifier(clause, token.category, token)
            expects_object = expects_object and token.category in ("particle", "direction")
        else:
            raise make_token_error(token)


def _is_preposition(clause: Clause, token: Token, queue: TokenQueue, expects_object: bool) -> bool:
    """Return whether the particle `token` of `clause` is a preposition that governs the next noun phrase in `queue`.

    `expects_object` is whether that phrase could be the verb's object. In "fold it over left to right", "over" is not a
    preposition.
    """
    if token.text not in ("in", "over", "across") or not queue.has_noun_phrase():
        return False
    if expects_object:
        return queue.peek_token(1).value == "middle"
    has_source = clause.source is not None and not clause.source.is_bare_top
    return has_source or queue.peek_token().category != "position"


def _set_verb(clause: Clause, token: Token, segment: Segment) -> None:
    if token.category == "participle":
        has_auxiliary = clause.verb is not None and (clause.action == "causative" or clause.verb.text == "get")
        is_valid = has_auxiliary and bool(clause.source or clause.garment)
    elif token.category == "copula":
        is_valid = bool(clause.source or clause.garment) and (clause.verb is None or clause.link is not None)
        token = token._replace(value="fold" if token.value == "folded" else "bring")
    elif token.category == "gerund":
        is_valid = clause.verb is not None or bool(segment.markers & {"gerund", "mind", "before", "after", "then"})
    else:
        starts_segment = token is segment.tokens[0]
        completes_light_verb = clause.action == "causative" and token.text == "fold"
        is_valid = clause.verb is None or starts_segment or completes_light_verb
    if not is_valid:
        raise make_token_error(token)
    clause.has_grasp = clause.has_grasp or clause.action in ("grasp", "lift")
    # A subordinate verb, as in "fold it by bringing...", leaves the main verb in place.
    if clause.verb is None or token.category in ("verb", "participle"):
        clause.verb = token


def _parse_link(clause: Clause, token: Token, queue: TokenQueue) -> None:
    if token.value == "with" and clause.action == "align":
        _parse_prepositional_phrase(clause, token._replace(value="onto"), queue)
    elif token.value == "with" and clause.action == "cover" and clause.goal is None and clause.source is not None:
        clause.goal = clause.source
        clause.goal_preposition = token._replace(value="onto")
        clause.source = _parse_complement(token, queue)
    elif token.value == "by" and clause.action in ("grasp", "lift") and clause.garment is not None:
        _set_noun_phrase(clause, _parse_complement(token, queue), "from")
    else:
        has_complement = queue.peek_token().category == "gerund" if token.value == "by" else queue.has_noun_phrase()
        if clause.verb is None or clause.link is not None or not has_complement:
            raise make_token_error(token)
        clause.link = token


def _parse_complement(token: Token, queue: TokenQueue) -> NounPhrase:
    if not queue.has_noun_phrase():
        raise ParseError(f"names no part of the garment after '{token.text}'.")
    return parse_noun_phrase(queue)


def _parse_prepositional_phrase(clause: Clause, token: Token, queue: TokenQueue) -> None:
    phrase = _parse_complement(token, queue)
    is_locative = token.value in ("at", "in", "over")
    if token.value == "of" or (token.value == "meets" and clause.link is None):
        raise make_token_error(token)
    if token.value == "from" and not phrase.is_garment:
        _set_noun_phrase(clause, phrase, "from")
    elif is_locative and phrase.noun == "middle":
        _set_modifier(clause, "crease", token)
    elif token.value in ("from", "in"):
        raise make_token_error(token)
    else:
        _set_goal(clause, token, phrase)


def _set_goal(clause: Clause, preposition: Token, phrase: NounPhrase) -> None:
    previous = clause.goal
    if previous is not None:
        # In "to the right to meet the right edge", the first phrase is a direction.
        if previous.noun is not None or previous.position is None:
            raise make_token_error(preposition)
        _set_modifier(clause, "direction", Token("direction", previous.position, f"to {previous.text}"))
    clause.goal = phrase
    clause.goal_preposition = preposition


def _set_modifier(clause: Clause, slot: str, token: Token) -> None:
    previous = clause.modifiers.get(slot)
    if previous is None or (previous.value, token.value) == ("over", "in") or previous.text == "down the middle":
        clause.modifiers[slot] = token
    elif (previous.value, token.value) not in _REDUNDANT_PARTICLES:
        raise make_token_error(token)


def _set_noun_phrase(clause: Clause, phrase: NounPhrase, role: SourceRole) -> None:
    if phrase.is_garment:
        if (clause.garment or clause.source) and not (clause.has_grasp or clause.source_role == "from" or clause.link):
            raise ParseError(f"has '{phrase.text}', which is a second object in one step.")
        clause.garment = clause.garment or phrase
        return
    if clause.source is not None and clause.source.is_bare_top and clause.source_role == "object":
        # "Fold the top from left to right" names a garment.
        clause.garment = NounPhrase(clause.source.text, "garment")
        clause.source = None
    if clause.source is not None:
        if role != "from" or phrase.position != clause.source.position or phrase.position is None:
            raise ParseError(f"has '{phrase.text}', which is a second part in one step.")
        return
    if clause.goal is not None and clause.tokens[0].value == "at":
        phrase = _apply_fronted_position(clause, clause.goal, phrase)
    clause.source = phrase
    clause.source_role = role


def _apply_fronted_position(clause: Clause, location: NounPhrase, phrase: NounPhrase) -> NounPhrase:
    """Return the sleeve `phrase` with the position of `location`, as in "on the left, fold the sleeve in".

    `location` was parsed as the goal of `clause`, so that goal is cleared.
    """
    is_side = location.position in ("left", "right") and location.noun in (None, "side")
    if not is_side or phrase.noun != "sleeve" or phrase.position is not None:
        raise make_token_error(clause.tokens[0])
    clause.goal = None
    return replace(phrase, position=location.position)
