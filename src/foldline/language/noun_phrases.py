"""Parse the noun phrases of an instruction: the garment, or one of its parts."""

from collections import deque
from dataclasses import dataclass, replace

from foldline.language.folds import CORNERS, OPPOSITE
from foldline.language.lexicon import ParseError, Token, make_token_error

_END = Token("end", "", "")
_START_CATEGORIES = ("determiner", "one", "position", "adjective", "noun")
_PLURALS = {"sleeve": "sleeves", "side": "sides", "corner": "corners"}
_SINGULARS = {plural: singular for singular, plural in _PLURALS.items()}
# The quantifiers that each plural accepts: "both corners" and "all sides" name no supported set.
_QUANTIFIED_NOUNS = {"both": ("sleeves", "sides"), "all": ("sleeves", "corners"), "four": ("corners",)}
_IMPLIED_ROWS = {
    "top edge": "top", "top trim": "top", "shoulder": "top", "bottom edge": "bottom", "hem corner": "bottom",
}  # fmt: skip


class TokenQueue(deque[Token]):
    """This queue holds the tokens that remain to be parsed."""

    def peek_token(self, offset: int = 0) -> Token:
        """Return the token at `offset` without removing it, or a token of category "end" if the queue is shorter."""
        return self[offset] if offset < len(self) else _END

    def accept_token(self, category: str) -> Token | None:
        """Remove and return the next token if it has `category`. Otherwise return None."""
        return self.popleft() if self.peek_token().category == category else None

    def has_noun_phrase(self, offset: int = 0) -> bool:
        """Return whether a noun phrase starts at `offset`."""
        return self.peek_token(offset).category in _START_CATEGORIES


@dataclass(frozen=True)
class NounPhrase:
    """A noun phrase names the garment or one of its parts.

    `noun` is a lexicon value, "one", or None as in "the left".
    """

    text: str
    noun: str | None = None
    # A key of SIDES or CORNERS.
    position: str | None = None
    determiner: str | None = None

    @property
    def is_garment(self) -> bool:
        """Return whether the phrase names the whole garment."""
        return self.noun in ("garment", "pronoun")

    @property
    def is_bare_top(self) -> bool:
        """Return whether the phrase is "the top", which is either an edge or a garment."""
        return self.text == "the top" and self.noun is None

    @property
    def singular_noun(self) -> str | None:
        """Return `noun` in the singular."""
        return _SINGULARS.get(self.noun or "", self.noun)

    def mirror_position(self) -> NounPhrase:
        """Return a copy of the phrase with the opposite `position`."""
        return replace(self, position=OPPOSITE[self.position] if self.position else None)


def parse_noun_phrase(queue: TokenQueue) -> NounPhrase:
    """Consume and return one noun phrase from `queue`, with its possessor and its "of" or "on the left" modifier."""
    phrase = _parse_simple_phrase(queue)
    if possessive := queue.accept_token("possessive"):
        if not (phrase.noun == "garment" or phrase.is_bare_top) or not queue.has_noun_phrase():
            raise make_token_error(possessive)
        phrase = _parse_simple_phrase(queue)
    if _has_position_modifier(phrase, queue):
        preposition = queue.popleft()
        modifier = _parse_simple_phrase(queue)
        if modifier.noun not in (None, "side"):
            raise make_token_error(preposition)
        phrase = replace(phrase, position=modifier.position, text=f"{phrase.text} {preposition.text} {modifier.text}")
    if queue.peek_token().value == "of" and queue.has_noun_phrase(1) and not phrase.is_garment:
        preposition = queue.popleft()
        owner = parse_noun_phrase(queue)
        if phrase.text in ("the end", "the cuff") and owner.singular_noun == "sleeve":
            return owner
        if not (owner.is_garment or owner.is_bare_top):
            raise make_token_error(preposition)
    return phrase


def _has_position_modifier(phrase: NounPhrase, queue: TokenQueue) -> bool:
    if phrase.position or phrase.noun not in ("sleeve", "corner", "one", "leg"):
        return False
    if queue.peek_token(1).value != "the" or queue.peek_token(2).category != "position":
        return False
    # "The sleeve to the left" is a position only if a particle follows to give the motion.
    has_particle = "particle" in (queue.peek_token(3).category, queue.peek_token(4).category)
    return queue.peek_token().value == "at" or (queue.peek_token().text == "to" and has_particle)


def _parse_simple_phrase(queue: TokenQueue) -> NounPhrase:
    # "Fold this left to right" has a pronoun, and "fold this shirt to the right" a determiner.
    precedes_part = queue.has_noun_phrase(1) and queue.peek_token(1).value != "garment"
    if queue.peek_token().value == "this" and precedes_part and queue.peek_token(2).value in ("to", "onto"):
        return NounPhrase(queue.popleft().text, "pronoun")
    tokens = []
    if determiner := queue.accept_token("determiner") or queue.accept_token("one"):
        tokens.append(determiner)
    while queue.peek_token().category in ("adjective", "position"):
        tokens.append(queue.popleft())
    if head := queue.accept_token("noun") or queue.accept_token("one"):
        tokens.append(head)
    text = " ".join(token.text for token in tokens)
    positions = [token.value for token in tokens if token.category == "position"]
    quantifier = determiner.value if determiner else None
    noun = head.value if head else None
    is_described = quantifier == "my" or any(token.category == "adjective" for token in tokens)
    if quantifier == "this" and not {"left", "right"}.intersection(positions):
        # "This sleeve" needs a gesture, and "this top" is a garment.
        is_described = True
    if text in ("this", "that", "these") or (is_described and noun is None and tokens[-1].text == "top"):
        noun = "garment"
        positions = positions[:-1]
    if noun in ("garment", "pronoun"):
        is_valid = not positions and quantifier in (None, "the", "this", "my", "one", "all")
        phrase = NounPhrase(text, noun)
    else:
        if quantifier == "each":
            noun = _PLURALS.get(noun or "", noun)
        if noun in _IMPLIED_ROWS and _IMPLIED_ROWS[noun] not in positions:
            positions.append(_IMPLIED_ROWS[noun])
        phrase = NounPhrase(text, noun, _combine_positions(positions, text), quantifier)
        is_valid = not is_described and not tokens[-1].text.endswith("hand") and _is_valid_part(phrase)
    if not is_valid:
        raise ParseError(f"has '{text}', which is not a part of the garment that can be folded.")
    return phrase


def _combine_positions(positions: list[str], text: str) -> str | None:
    position = " ".join(sorted(positions, key=lambda name: name in ("left", "right")))
    if len(positions) > 1 and position not in CORNERS:
        raise ParseError(f"has '{text}', which names conflicting positions.")
    return position or None


def _is_valid_part(phrase: NounPhrase) -> bool:
    if phrase.position is None:
        if phrase.determiner in _QUANTIFIED_NOUNS:
            return phrase.noun in _QUANTIFIED_NOUNS[phrase.determiner]
        if phrase.noun in (None, "one"):
            return phrase.determiner == "other"
        return phrase.determiner != "other" or phrase.noun in ("sleeve", "side", "corner", "leg")
    if phrase.determiner in ("other", "one", "all", "four", "each"):
        return False
    if phrase.position in CORNERS:
        return phrase.noun in (None, "one", "corner", "corners", "shoulder", "hem corner")
    if phrase.singular_noun in ("sleeve", "leg"):
        return phrase.position in ("left", "right")
    return phrase.noun not in ("corner", "shoulder", "hem corner", "middle", "body")
