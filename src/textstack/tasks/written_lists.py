"""Lists and objects that are written out in a cell, as JSON, Python or NumPy prints them."""

import ast
import json
import re
from typing import Any

import polars as pl

from textstack.schema.frames import as_frame
from textstack.schema.values import is_missing

_BRACKETED = r"^\s*(\[(?s:.*)\]|\((?s:.*)\)|\{(?s:.*)\}|set\(\))\s*$"
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_ITEM = re.compile(rf"{_QUOTED}|-?\d+\.?\d*|True|False")
"""NumPy puts only spaces between items, so Python would read ['a' 'b'] as ['ab']."""
_NUMPY_TYPE = re.compile(rf"np\.\w+\(({_NUMPY_ITEM.pattern})\)")
_LONGEST_CELL = 100_000
"""Python's parser takes much memory for a long literal."""


def parsed(column: pl.Series) -> pl.Series:
    """A List column for written lists, a Struct for objects of scores, and else the column as it is."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    cells = column.alias("").cast(pl.String)
    distinct = cells.drop_nulls().unique(maintain_order=True)
    bracketed = distinct.filter(distinct.str.contains(_BRACKETED))
    if bracketed.is_empty():
        return column
    distinct = distinct.filter(pl.Series([not is_missing(cell) for cell in distinct]))
    written = {cell: _value(cell.strip()) for cell in bracketed}
    # [BUG] and (other) are names of classes, unless other cells are plainly lists.
    if 2 * len(written) < len(distinct) or all(isinstance(value, str) for value in written.values()):
        return column
    values = [written.get(cell, cell) for cell in distinct]
    if not any(isinstance(value, dict) and value for value in values):
        lists = [[] if value == {} else value if isinstance(value, list) else [value] for value in values]
        found = as_frame({"lists": lists}).to_series()
    elif all(map(_is_scores, values)) and len({key for value in values for key in value}) > 1:
        found = as_frame(values).to_struct()
    else:
        return column
    places = cells.replace_strict(distinct, range(len(distinct)), default=None, return_dtype=pl.UInt32)
    return found.gather(places).alias(column.name)


def _is_scores(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(each, int | float | None) for each in value.values())


def _value(cell: str) -> Any:
    """A list or a dict, or a string if the brackets hold neither."""
    if cell == "set()":
        return []
    if len(cell) > _LONGEST_CELL:
        return cell
    cell = _NUMPY_TYPE.sub(r"\1", cell)
    inside = cell[1:-1]
    spaced = not _NUMPY_ITEM.sub("", inside).strip() and cell.startswith("[")
    python = f"[{','.join(_NUMPY_ITEM.findall(inside))}]" if spaced else cell
    for read, text in ((json.loads, cell), (ast.literal_eval, python)):
        try:
            value = read(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, set):
            return sorted(value, key=str)
        return (
            list(value) if isinstance(value, tuple) else value if isinstance(value, list | dict) else inside
        )
    bare_list = "," in inside and cell[-1] not in inside
    return [item.strip() for item in inside.split(",")] if bare_list else inside
