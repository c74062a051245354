"""Read and edit data/photos/clicked.csv, the table of the points that were labelled on the page."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from pydantic import Field

from foldline.core.config import Settings
from foldline.core.errors import InputError
from foldline.core.io.files import write_table
from foldline.core.io.point_queries import parse_numbers
from foldline.core.io.tables import read_table

_COLUMNS = ("image", "x", "y", "region", "garment")
Row = dict[str, str]


class PointLabel(Settings):
    """A point label is one row of the table. Labels have no ID, so an edit identifies its row by all of its values."""

    image: str
    pixel: tuple[float, float]
    region: str
    garment: str
    # The non-empty cells of any columns that the user has added.
    extra_cells: dict[str, str] = Field(default_factory=dict)


class LabelChange(Settings):
    """A change adds a label if `before` is None, deletes one if `after` is None, and otherwise replaces one."""

    before: PointLabel | None
    after: PointLabel | None


def read_labels(path: Path) -> list[PointLabel]:
    """Return the labels in the table at `path`. Rows without numeric coordinates are skipped."""
    labels = map(_parse_row, _read_rows(path))
    return [label for label in labels if label is not None]


def apply_changes(path: Path, changes: Sequence[LabelChange]) -> None:
    """Apply `changes` atomically to the table at `path`. The cells and the order of other rows are preserved."""
    rows = _read_rows(path)
    columns = dict.fromkeys([*(rows[0] if rows else ()), *_COLUMNS])
    for change in changes:
        replacement = [] if change.after is None else [_format_row(change.after)]
        if change.before is None:
            rows += replacement
        else:
            index = _find_row(rows, change.before)
            rows[index : index + 1] = replacement
    columns |= dict.fromkeys(column for row in rows for column in row)
    write_table(path, pd.DataFrame(rows, columns=list(columns)))


def _read_rows(path: Path) -> list[Row]:
    if not path.exists() or path.stat().st_size == 0:
        return []
    return [row for _, row in read_table(path, _COLUMNS[:3], optional=_COLUMNS[3:])]


def _find_row(rows: Sequence[Row], label: PointLabel) -> int:
    for index, row in enumerate(rows):
        if _parse_row(row) == label:
            return index
    raise InputError("That label was changed in another window or program. The current labels are now shown.")


def _parse_row(row: Row) -> PointLabel | None:
    try:
        x, y = parse_numbers([row["x"], row["y"]], "x,y", "A label")
    except InputError:
        return None
    return PointLabel(
        image=row["image"],
        pixel=(x, y),
        region=row.get("region", "").lower(),
        garment=row.get("garment", ""),
        extra_cells={column: cell for column, cell in row.items() if cell and column not in _COLUMNS},
    )


def _format_row(label: PointLabel) -> Row:
    x, y = (str(value).removesuffix(".0") for value in label.pixel)
    return label.extra_cells | {"image": label.image, "x": x, "y": y, "region": label.region, "garment": label.garment}
