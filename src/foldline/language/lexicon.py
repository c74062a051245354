"""Tokenise an instruction with the phrases of lexicon.yaml. Every character belongs to a token or is rejected."""

import re
import unicodedata
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import NamedTuple

from foldline.core.config import read_yaml

_WORD = re.compile(r"->|'s\b|[^\W_]+(?:'(?!s\b)[^\W_]+)?|\S")
_LIST_NUMBER = re.compile(r"(?<!\S)(?:step (\d{1,2})\b[.):]?|\(?(\d{1,2})[.):](?!\d))")
_BULLET = re.compile(r"^[ \t]*[-*\u2022][ \t]", re.MULTILINE)
_PUNCTUATION = (
    (r"[\u2018\u2019]", "'"),
    (r"[\"\u201c\u201d]|^'|'$", " "),
    (r"(?<=\w)[-\u2010](?=\w)", " "),
    (r"-+(?![->])|[\u2013\u2014()]", ","),
    (r"[\r\n]+", ";"),
)


class ParseError(Exception):
    """This error reports an instruction outside the grammar. Its message is a predicate about the instruction."""


class Token(NamedTuple):
    """A token is one phrase of the instruction, with its category and value in the lexicon."""

    category: str
    value: str
    text: str


def make_token_error(token: Token) -> ParseError:
    """Return the error for a known `token` that the grammar does not allow at its position."""
    return ParseError(f"has '{token.text}', which does not fit the rest of its step.")


def expand_choices(template: str) -> set[str]:
    """Return every phrase that `template` generates, where (a|b) and a top-level a|b are choices."""
    choice = re.search(r"\(([^()]*)\)", template)
    if choice is None:
        return {" ".join(phrase.split()) for phrase in template.split("|")}
    alternatives = re.split(r"\|(?![^()]*\))", template)
    if len(alternatives) == 1:
        alternatives = [template[: choice.start()] + word + template[choice.end() :] for word in choice[1].split("|")]
    return {phrase for alternative in alternatives for phrase in expand_choices(alternative)}


@cache
def load_lexicon() -> dict[tuple[str, ...], Token]:
    """Return the token for each phrase of the lexicon, keyed by the phrase's words."""
    return {
        tuple(_WORD.findall(phrase)): Token(category, value, phrase)
        for category, values in read_yaml(Path(__file__).with_suffix(".yaml")).items()
        for value, template in values.items()
        for phrase in expand_choices(template)
    }


def tokenise(instruction: str) -> list[Token]:
    """Return the tokens of `instruction`, or raise a ParseError that names the word outside the lexicon."""
    lexicon = load_lexicon()
    max_word_count = max(map(len, lexicon))
    words = _WORD.findall(_normalise_text(instruction))
    tokens: list[Token] = []
    start = 0
    while start < len(words):
        candidates = (tuple(words[start : start + count]) for count in range(max_word_count, 0, -1))
        phrase = next((candidate for candidate in candidates if candidate in lexicon), (words[start],))
        tokens.append(lexicon.get(phrase, Token("unknown", "", words[start])))
        start += len(phrase)
    for token in tokens:
        if token.category == "rejected":
            raise ParseError(f"has '{token.text}', which {token.value}.")
    for token in tokens:
        if token.category == "unknown":
            raise ParseError(f"has {token.text!r}, which is not understood here{_suggest_spelling(token.text)}.")
    return tokens


def _suggest_spelling(word: str) -> str:
    tokens = load_lexicon().values()
    nouns = {token.text for token in tokens if token.category in ("position", "noun")}
    matches = get_close_matches(word, nouns, n=1, cutoff=0.75)
    return f" (is it '{matches[0]}'?)" if matches else ""


def _normalise_text(instruction: str) -> str:
    text = unicodedata.normalize("NFKC", instruction).lower().strip()
    text = _replace_list_numbers(_BULLET.sub(";", text))
    for pattern, replacement in _PUNCTUATION:
        text = re.sub(pattern, replacement, text)
    return text


def _replace_list_numbers(text: str) -> str:
    """Return `text` with its consecutive list numbers replaced by separators.

    Any other number remains a word, as in "fold it in 3.".
    """
    previous_number: int | None = None

    def replace_number(match: re.Match[str]) -> str:
        nonlocal previous_number
        number = int(match[1] or match[2])
        if previous_number is None:
            is_list_item = match.start() == 0 or (number == 1 and text[: match.start()].rstrip().endswith(":"))
        else:
            is_list_item = number == previous_number + 1 and bool(text[match.end() :].strip())
        if not is_list_item:
            return match[0]
        previous_number = number
        return ";"

    return _LIST_NUMBER.sub(replace_number, text)
