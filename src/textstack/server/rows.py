"""A request's body as prepared rows, or the reason why it cannot be."""

import json
import math
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.limits import MEGABYTE
from textstack.base.progress import Reporter
from textstack.model.model import Model
from textstack.schema import values
from textstack.schema.frames import as_frame, find_column, loose
from textstack.schema.nested import flattened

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


@dataclass(frozen=True, eq=False)
class Rows:
    """One request's rows."""

    frame: pl.DataFrame
    """Their text cells as they were sent."""
    prepared: pl.DataFrame
    """It has every column that the model reads, with an empty cell where a row left one out."""
    left_out: dict[str, list[int]]
    """For each side column that some rows left out, those rows."""
    reporter: Reporter
    """It gathers this request's warnings."""
    interval: float | None = None
    """The share of true numbers that `low` and `high` should hold, if they are asked for."""


def most_rows(model: Model) -> int:
    """For one prediction request. With many classes, the size of the answer sets the limit."""
    return min(_ROWS, _PROBABILITIES // max(len(model.classes), 1))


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


def interval(model: Model, request: dict[str, Any]) -> float | None:
    """The request's "interval", checked to be one that the model can give."""
    if (coverage := request.get("interval")) is None:
        return None
    if model.classes:
        raise TextstackError(
            '"interval" is for a model that predicts a number. This one gives probabilities.'
        )
    if not isinstance(coverage, float) or not 0 < coverage < 1:
        raise TextstackError('"interval" must be a number between 0 and 1, such as 0.9.')
    model.head().decision.interval(np.zeros((0, model.task.width)), coverage)
    return coverage


def read(model: Model, rows: list[Any]) -> Rows:
    """As `Model.prepare`, but an unreadable cell is refused, not read as missing."""
    names, layout = model.schema.features, model.layout
    named = [_under_training_names(model, names, row, number) for number, row in enumerate(rows)]
    left_out = {
        name: numbers
        for name in model.side_columns
        if (numbers := [number for number, row in enumerate(named) if name not in row])
    }
    texts: dict[str, list[str | None]] = {}
    exact: dict[str, dict[int, float]] = {}
    for name in names:
        cells = [row.get(name) for row in named]
        if name in layout.numbers:
            # As text, the JSON number 1.234 could be taken for 1234, or sway how its neighbours are read.
            exact[name] = _json_numbers(name, cells)
            cells = [None if number in exact[name] else cell for number, cell in enumerate(cells)]
        texts[name] = [_text(name, cell, number) for number, cell in enumerate(cells)]

    frame, reporter = as_frame(texts | _unread_texts(model, texts, rows)), Reporter()
    prepared = model.prepare(frame, reporter=reporter)
    for name in layout.numbers:
        _check_read(name, texts[name], prepared, "a number")
        if exact[name]:
            cells = [exact[name].get(number, cell) for number, cell in enumerate(prepared.get_column(name))]
            prepared.replace_column(prepared.get_column_index(name), pl.Series(name, cells, pl.Float64))
    for name in layout.dates:
        _check_read(name, texts[name], prepared, "a date such as 2024-12-31")
    return Rows(frame, prepared, left_out, reporter)


def _under_training_names(model: Model, names: tuple[str, ...], row: Any, number: int) -> dict[str, Any]:
    """The row with each of `names` that it has, in whatever case or spacing, under that very name."""
    if not isinstance(row, dict):
        raise TextstackError(f"Row {number} must be an object with these columns: {listed(names)}.")
    missing = [name for name in names if name not in row]
    if not missing:
        return row
    row = flattened(row) | row
    missing = [name for name in missing if name not in row]
    keys, found = {loose(key) for key in row}, {}
    for name in missing:
        if loose(name) in keys:
            found[name] = row[find_column(name, row)]
        elif name not in model.side_columns:
            has = listed((key[:_QUOTED_CHARACTERS] for key in row), _QUOTED_COLUMNS) or "none"
            raise TextstackError(
                f'Row {number} has no column "{name}" (it has: {has}). '
                "The model needs that column: give it with its value."
            )
    return row | found


def _json_numbers(name: str, cells: list[Any]) -> dict[int, float]:
    """By row, the cells that are numbers or booleans. NaN is a missing value."""
    found = {}
    for number, cell in enumerate(cells):
        if isinstance(cell, int | float) and not _is_nan(cell):
            if abs(cell) > sys.float_info.max:
                raise _unreadable(number, name, cell, "a number")
            found[number] = float(cell)
    return found


def _text(name: str, cell: Any, number: int) -> str | None:
    """One type for a whole column, so that no cell's type depends on the other rows."""
    if cell is None or isinstance(cell, str):
        return cell
    if isinstance(cell, dict | list):
        raise _unreadable(number, name, cell, "a string, a number or null")
    return None if _is_nan(cell) else json.dumps(cell)


def _is_nan(cell: Any) -> bool:
    return isinstance(cell, float) and math.isnan(cell)


def _unread_texts(model: Model, features: Collection[str], rows: list[Any]) -> dict[str, list[str | None]]:
    """The strings in training's other columns, since a row of totals often has its "Total" in the id."""
    if len(rows) < 2:
        return {}
    return {
        name: [cell if isinstance(cell := row.get(name), str) else None for row in rows]
        for name in model.columns
        if name not in features and any(name in row for row in rows)
    }


def _check_read(name: str, texts: list[str | None], prepared: pl.DataFrame, wanted: str) -> None:
    column = prepared.get_column(name)
    if column.null_count() > texts.count(None):
        for number, (text, value) in enumerate(zip(texts, column, strict=True)):
            if value is None and not values.is_missing(text or ""):
                raise _unreadable(number, name, text, wanted)


def _unreadable(number: int, name: str, value: Any, wanted: str) -> TextstackError:
    nested: dict[type, str] = {dict: "an object", list: "a list"}
    found = nested.get(type(value)) or json.dumps(value, ensure_ascii=False)[:_QUOTED_CHARACTERS]
    return TextstackError(f'In row {number}, "{name}" is {found}. It must be {wanted}.')
