"""Read CSV tables in the dialects that spreadsheet programs and manual editing produce."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice, product, zip_longest
from pathlib import Path
from typing import NamedTuple

from foldline.core.errors import InputError

MAX_ROW_COUNT = 1_000_000
# Titles, notes and Excel's `sep=` line may precede the header.
_HEADER_SEARCH_LINE_COUNT = 30
_DELIMITERS = ",;\t|"
# A spreadsheet evaluates such a cell as a formula, unless it starts with an apostrophe.
_FORMULA = re.compile(r"[=+@-](?![\d.,]*$)")
# The label of a row that a spreadsheet's user has added below the data.
_SUMMARY_LABEL = re.compile(
    r"(grand |sub-? ?)?(totals?|sum|average|avg|mean|median|count|min|max)\s*[:=]?", re.IGNORECASE
)


class _Header(NamedTuple):
    line_index: int
    delimiter: str
    columns: list[str]


def read_table(
    path: Path, required: Sequence[str], all_or_none: Sequence[str] = (), optional: Sequence[str] = ()
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each data row of the CSV file at `path` as its location for error messages and its cells by column name.

    The `required` columns must exist, and the first of them identifies a row. If a table has one of the columns
    `all_or_none`, it must have all. Each `optional` column may occur at most once. Empty and summary rows are skipped.
    """
    lines = _read_lines(path)
    header = _find_header(path, lines, required)
    if any(column in header.columns for column in all_or_none):
        required = [*required, *all_or_none]
    _check_columns(path, header.columns, required, optional)
    columns = [
        column if column and column not in header.columns[:index] else f"column_{index + 1}"
        for index, column in enumerate(header.columns)
    ]
    reader = csv.reader(lines[header.line_index + 1 :], delimiter=header.delimiter, skipinitialspace=True, strict=True)
    first_line_number = header.line_index + 2
    location = f"{path}, line {first_line_number}"
    try:
        for row in reader:
            cells = [_unescape_formula(cell.strip()) for cell in row]
            if any(cells[len(columns) :]):
                raise InputError(
                    f"{location} has more cells than the header names. Use points, not commas, in numbers."
                )
            record = dict(zip_longest(columns, cells[: len(columns)], fillvalue=""))
            row_label = record[required[0]] or next(filter(None, cells), "")
            if row_label and not _SUMMARY_LABEL.fullmatch(row_label):
                yield location, record
            location = f"{path}, line {first_line_number + reader.line_num}"
    except csv.Error as error:
        raise InputError(f"{location}: {error}. Check its quotation marks.") from error


def escape_formula(cell: object) -> object:
    """Return `cell`, prefixed with an apostrophe if a spreadsheet would evaluate it. `read_table` reverses this."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _read_lines(path: Path) -> list[str]:
    max_line_count = MAX_ROW_COUNT + _HEADER_SEARCH_LINE_COUNT
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = list(islice(file, max_line_count + 1))
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from error
    except UnicodeError as error:
        raise InputError(f"The table {path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    if len(lines) > max_line_count:
        raise InputError(f"{path} has more than {MAX_ROW_COUNT:,} rows. Split it.")
    return lines


def _find_header(path: Path, lines: list[str], required: Sequence[str]) -> _Header:
    """Return the header among the first `lines` whose line and delimiter yield the most `required` columns.

    Raise an InputError that names `path` if there are no lines.
    """
    candidates = []
    for (line_index, line), delimiter in product(enumerate(lines[:_HEADER_SEARCH_LINE_COUNT]), _DELIMITERS):
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
        columns = ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]
        candidates.append(_Header(line_index, delimiter, columns))
    if not candidates:
        raise InputError(f"The table {path} is empty. Begin it with the header {','.join(required)}.")
    return max(candidates, key=lambda header: len(set(required) & set(header.columns)))


def _check_columns(path: Path, columns: list[str], required: Sequence[str], optional: Sequence[str]) -> None:
    for column in (*required, *optional):
        if column in required and column not in columns:
            raise InputError(f"{path} has no column '{column}'. Its header must name: {', '.join(required)}.")
        if columns.count(column) > 1:
            raise InputError(f"{path} has two columns '{column}'. Remove one.")
