"""This module defines typed settings, read from YAML, with errors that name the nearest valid key or value."""

from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from foldline.core.errors import InputError
from foldline.core.io.files import (
    MAX_NESTING_DEPTH,
    check_format,
    describe_value,
    make_nesting_error,
    read_json,
    read_limited_bytes,
)
from foldline.core.limits import MAX_COUNT

_MAX_YAML_BYTES = 250_000
# Counted after every alias is expanded.
_MAX_YAML_VALUES = 100_000


class Settings(BaseModel):
    """All settings derive from this class. They are immutable, and reject unknown keys and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def make_range_validator(minimum: float, maximum: float) -> AfterValidator:
    """Return a validator that accepts a (lower, upper) pair if `minimum <= lower <= upper <= maximum`."""

    def check_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
        lower, upper = bounds
        if lower > upper:
            raise ValueError(f"the lower bound comes first, as in {sorted(bounds)}")
        if lower < minimum or upper > maximum:
            raise ValueError(f"Keep both bounds from {minimum} to {maximum}")
        return bounds

    return AfterValidator(check_bounds)


Count = Annotated[int, Field(ge=1, le=MAX_COUNT, strict=True)]
CountOrZero = Annotated[int, Field(ge=0, le=MAX_COUNT, strict=True)]
NonNegativeInt = Annotated[int, Field(ge=0, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]
Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
_NAME_PATTERN = r"^[\w-]+$"
Name = Annotated[str, Field(pattern=_NAME_PATTERN)]


def find_closest_match(word: str, choices: Iterable[str]) -> str:
    """Return the element of `choices` that is most similar to `word`, ignoring case."""
    return max(choices, key=lambda choice: SequenceMatcher(None, choice.lower(), word[:100].lower()).ratio())


def read_yaml(path: Path) -> Any:
    """Return the YAML document in `path`. Raise InputError if it is invalid or exceeds a size or nesting limit."""
    content = read_limited_bytes(path, _MAX_YAML_BYTES)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_NESTING_DEPTH
    try:
        if (root := yaml.compose(content)) is None:
            return None
        _check_expanded_size(path, root)
        return yaml.constructor.construct_document(root)
    except MaxDepthExceededError as error:
        raise make_nesting_error(path) from error
    except YAMLError as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path} is not valid YAML: {cause}") from error
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"{path} has an impossible date, number or key: {error}. Correct it.") from error


def _check_expanded_size(path: Path, root: Node) -> None:
    """Raise an InputError that names `path` if the YAML node `root` exceeds the limit on depth or on value count.

    Every alias is expanded for the count, and an alias may refer to its own parent.
    """
    pending = [(root, 1)]
    value_count = 1
    while pending:
        node, depth = pending.pop()
        if isinstance(node, MappingNode):
            children = [child for pair in node.value for child in pair]
        else:
            children = node.value if isinstance(node, SequenceNode) else []
        value_count += len(children)
        if depth > MAX_NESTING_DEPTH:
            raise make_nesting_error(path)
        if value_count > _MAX_YAML_VALUES:
            raise InputError(
                f"{path} has more than the limit of {_MAX_YAML_VALUES:,} values once its aliases are expanded. "
                "Remove the repeated aliases."
            )
        pending += [(child, depth + 1) for child in children]


def read_document(path: Path) -> Any:
    """Return the contents of the YAML or JSON file at `path`. Raise InputError if it is invalid."""
    return read_json(path) if path.suffix.lower() == ".json" else read_yaml(path)


def load_settings[S: Settings](settings_class: type[S], path: Path) -> S:
    """Return the YAML or JSON file at `path` as an instance of `settings_class`. Raise InputError if it is invalid."""
    return parse_settings(settings_class, read_document(path), str(path))


def parse_settings[S: Settings](settings_class: type[S], data: Any, source: str) -> S:
    """Return `data` validated as an instance of `settings_class`.

    If it is invalid, raise an InputError that names the origin of the data, `source`, and the most likely cause.
    """
    try:
        return settings_class.model_validate(data)
    except ValidationError as error:
        # A file in another format may fail in any key; the format is the cause.
        for details in error.errors():
            if details["loc"][-1:] == ("format",) and details["type"] == "literal_error":
                check_format(source, details["input"], details["ctx"]["expected"].strip("'"))
        # A misspelt key is also reported as a missing one; the misspelling is the cause.
        root_cause = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise InputError(f"{source}: {_format_validation_error(settings_class, root_cause)}") from error


def _get_section_keys(settings_class: type[Settings], section_path: list[str]) -> Iterable[str]:
    section_class: Any = settings_class
    for part in section_path:
        if not part.isdigit():
            annotation = section_class.model_fields[part].annotation
            # A section may be optional, or an item of a list.
            type_arguments = get_args(annotation)
            section_class = type_arguments[0] if type_arguments else annotation
    return section_class.model_fields


def _format_validation_error(settings_class: type[Settings], details: ErrorDetails) -> str:
    path = [str(part) for part in details["loc"]]
    key = ".".join(path) or "the file"
    value = details["input"]
    constraints = details.get("ctx", {})
    value_text = describe_value(value)
    match details["type"]:
        case "extra_forbidden":
            valid_keys = _get_section_keys(settings_class, path[:-1])
            return f"unknown key '{key}'. The nearest valid key is '{find_closest_match(path[-1], valid_keys)}'."
        case "missing":
            return f"'{key}' is missing. Add it."
        case "model_type":
            return f"{key} must hold 'key: value' lines."
        case "literal_error":
            choices = constraints["expected"].replace(" or ", ", ").split(", ")
            return f"'{key}' is {value_text}. The nearest valid value is {find_closest_match(value_text, choices)}."
        case "int_type" | "float_type" if isinstance(value, str) and value.lstrip("-").replace(".", "", 1).isdigit():
            return f"'{key}' is the text {value_text}. Write the number without quotation marks."
        case "string_pattern_mismatch" if constraints["pattern"] == _NAME_PATTERN:
            return f"'{key}' is {value_text}. Use only letters, digits, - and _."
        case "greater_than_equal" | "less_than_equal":
            return f"'{key}' is {value_text}. The nearest valid value is {next(iter(constraints.values()))}."
    reason = details["msg"].removeprefix("Value error, ")
    if isinstance(value, dict):
        return f"in '{key}', {reason}." if path else f"{reason}."
    return f"'{key}' is {value_text}. {reason}."
