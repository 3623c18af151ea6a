"""Objects within a table, as columns named by a dotted path."""

from collections.abc import Iterator
from typing import Any

import polars as pl

MOST_KEYS = 200
"""An object with more keys is taken for a map, such as of word counts, and is not split into columns."""
MOST_LEVELS = 10
"""Objects deeper than this stay whole, which bounds the recursion."""


def with_parts(frame: pl.DataFrame) -> pl.DataFrame:
    """`frame` with a column for each field of its Struct columns.

    A Struct of numbers also stays whole, since it may be a label with a score for each class.
    """
    if not any(isinstance(dtype, pl.Struct) for dtype in frame.dtypes):
        return frame
    columns: dict[str, pl.Series] = {}
    for column in frame.iter_columns():
        for name, part in _parts(column.name, column, MOST_LEVELS):
            if name == column.name or name not in frame.columns:
                columns[name] = part
    return pl.DataFrame(columns)


def flattened(row: dict[str, Any], levels: int = MOST_LEVELS) -> dict[str, Any]:
    """The values of one row that are not objects, by their dotted paths."""
    flat: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, dict) and levels > 0:
            flat |= {f"{name}.{path}": part for path, part in flattened(value, levels - 1).items()}
        else:
            flat[name] = value
    return flat


def _parts(name: str, column: pl.Series, levels: int) -> Iterator[tuple[str, pl.Series]]:
    fields = column.dtype.fields if isinstance(column.dtype, pl.Struct) else []
    splits = levels > 0 and 0 < len(fields) <= MOST_KEYS
    if not splits or all(
        field.dtype.is_numeric() or field.dtype in (pl.Boolean, pl.Null) for field in fields
    ):
        yield name, column
    if splits:
        for part in column.alias("").struct.unnest().iter_columns():
            yield from _parts(f"{name}.{part.name}", part, levels - 1)
