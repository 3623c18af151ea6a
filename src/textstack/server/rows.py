"""A request's body as prepared rows, or the reason why it cannot be."""

import json
import math
from typing import Any

import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.limits import MEGABYTE
from textstack.model.model import Model
from textstack.schema import values
from textstack.schema.columns import FEATURE_ROLES, Column
from textstack.schema.frames import as_frame, find_column

BODY_BYTES = 10 * MEGABYTE
_ROWS = 10_000
_PROBABILITIES = 1_000_000
"""These three bound the time and memory that one prediction request can take."""
EXPLAINED_ROWS = 100
EXPLAINED_BYTES = MEGABYTE
"""Lower, because explaining a row can take hundreds of predictions."""
_QUOTED_CHARACTERS = 40
_QUOTED_COLUMNS = 10
"""How much of a request a refusal quotes, so that it stays short."""


class TooLarge(TextstackError):
    """A request over a stated limit."""


def most_rows(model: Model) -> int:
    """For one prediction request. With many classes, the size of the answer sets the limit."""
    return min(_ROWS, _PROBABILITIES // len(model.classes))


def parse(body: bytes, most: int) -> dict[str, Any]:
    """The JSON object, checked to have a list of at most `most` rows."""
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise TextstackError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(request, dict) or not isinstance(request.get("rows"), list):
        raise TextstackError(
            'The body must be an object with a list of rows: {"rows": [{"column": "value"}]}.'
        )
    if len(request["rows"]) > most:
        raise TooLarge(f"There are {len(request['rows']):,} rows, over the limit of {most:,}. Send fewer.")
    return request


def prepare(model: Model, rows: list[Any]) -> pl.DataFrame:
    """As `Model.prepare`, but an absent column or unreadable cell is refused, not read as missing."""
    columns = [column for column in model.schema.columns if column.role in FEATURE_ROLES]
    cells: dict[str, list[Any]] = {column.name: [] for column in columns}
    for number, row in enumerate(rows):
        if not isinstance(row, dict):
            raise TextstackError(f"Row {number} must be an object with these columns: {listed(cells)}.")
        for column in columns:
            cells[column.name].append(_cell(column, row[_key(column.name, row, number)], number))
    prepared = model.prepare(as_frame(cells))
    for name in model.layout.dates:
        for number, (cell, days) in enumerate(zip(cells[name], prepared.get_column(name), strict=True)):
            if days is None and not values.is_missing(cell or ""):
                raise _unreadable(number, name, cell, "a date such as 2024-12-31")
    return prepared


def _key(name: str, row: dict[str, Any], number: int) -> str:
    if name in row:
        return name
    try:
        return find_column(name, row)
    except TextstackError:
        has = listed((key[:_QUOTED_CHARACTERS] for key in row), _QUOTED_COLUMNS) or "none"
        raise TextstackError(
            f'Row {number} has no column "{name}" (it has: {has}). Add it: its value may be null.'
        ) from None


def _cell(column: Column, value: Any, number: int) -> str | float | None:
    """One type for a whole column, so that no cell's reading depends on the other rows."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, dict | list):
        raise _unreadable(number, column.name, value, "a string, a number or null")
    spelt = value if isinstance(value, str) else json.dumps(value)
    if column.role != "number":
        return spelt
    if isinstance(value, bool):
        return float(value)
    read = values.number(spelt, column.decimal if isinstance(value, str) else ".")
    if (read is None and not values.is_missing(spelt)) or not math.isfinite(read or 0):
        raise _unreadable(number, column.name, value, "a number")
    return read


def _unreadable(number: int, name: str, value: Any, wanted: str) -> TextstackError:
    nested: dict[type, str] = {dict: "an object", list: "a list"}
    found = nested.get(type(value)) or json.dumps(value, ensure_ascii=False)[:_QUOTED_CHARACTERS]
    return TextstackError(f'In row {number}, "{name}" is {found}. It must be {wanted}.')
