"""Split an instruction's tokens at separators, and remove the politeness and manner words."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from foldline.language.lexicon import ParseError, Token, make_token_error

_SO = Token("link", "so", "so")
_AWAY = Token("particle", "away", "away")
_RIGHT = Token("position", "right", "right")


@dataclass
class Segment:
    """A segment holds the content tokens between two separators."""

    tokens: list[Token] = field(default_factory=list)
    # Values of the separators before the segment, and of its openers and fillers: "first", or "trailing first".
    markers: set[str] = field(default_factory=set)

    @property
    def is_sequenced(self) -> bool:
        """Return whether a word such as "then" or "now" marks the segment as a separate step."""
        return bool(self.markers & {"then", "semicolon", "sequence", "last", "before", "after"})


def split_segments(tokens: Sequence[Token]) -> list[Segment]:
    """Return the non-empty segments of `tokens`. Raise a ParseError for a question or an unfinished sentence."""
    segments = [Segment()]
    is_request = False
    for token in tokens:
        segment = segments[-1]
        is_request = is_request or token.value in ("request", "mind")
        if token.category == "separator":
            if token.value == "question" and not is_request:
                raise ParseError("has '?', which makes it a question.")
            if segment.tokens:
                segments.append(Segment())
            segments[-1].markers.add(token.value)
        elif token.category in ("opener", "filler"):
            _add_marker(segment, token)
        else:
            segment.tokens.append(token)
    if not segments[-1].tokens:
        _check_ending(segments.pop(), tokens)
    if not segments:
        raise ParseError("names no fold.")
    return segments


def _add_marker(segment: Segment, token: Token) -> None:
    previous_category = segment.tokens[-1].category if segment.tokens else None
    if token.text == "so" and segment.tokens:
        segment.tokens.append(_SO)
    elif token.category == "opener" and segment.tokens:
        raise make_token_error(token)
    elif token.value in ("first", "second", "last") and previous_category == "determiner":
        # "The last sleeve" does not say which one.
        raise make_token_error(token)
    elif token.value == "right now" and _expects_position(segment.tokens):
        segment.tokens.append(_RIGHT)
        if token.text == "right away":
            segment.tokens.append(_AWAY)
    elif token.value == "right now" and segment.tokens and _is_ambiguous_before_right(segment.tokens[-1]):
        raise make_token_error(token)
    elif segment.tokens:
        segment.markers.add(f"trailing {token.value}")
    else:
        segment.markers.add(token.value)


def _expects_position(tokens: Sequence[Token]) -> bool:
    """Return whether "right" after `tokens` is a side, as in "to the right now" and "left over right now"."""
    if [token.value for token in tokens[-2:]] == ["left", "over"]:
        return True
    return bool(tokens) and tokens[-1].category in ("preposition", "determiner")


def _is_ambiguous_before_right(token: Token) -> bool:
    """Return whether "right now" after `token` could name a side, as in "to the top right now"."""
    return token.category == "position" and token.value in ("top", "bottom")


def _check_ending(ending: Segment, tokens: Sequence[Token]) -> None:
    """Raise a ParseError if `ending`, the empty last segment of `tokens`, has a connective or opener that needs a step.

    Semicolons and line breaks may end an instruction.
    """
    dangling = ending.markers & {"and", "then", "before", "after", "gerund", "mind", "first", "last"}
    for token in reversed(tokens):
        if token.value in dangling:
            raise ParseError(f"has no step after '{token.text}'.")
