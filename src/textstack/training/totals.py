"""A row of totals in the training table."""

import numpy as np
import polars as pl

from textstack.base.progress import Reporter
from textstack.schema import values
from textstack.schema.totals import total_rows
from textstack.tasks.labels import blanked, spread

_ROUNDED = 0.05
"""How far a mean that is shown to one decimal can be from the true one."""


def without_totals(
    frame: pl.DataFrame, label: pl.Series, reporter: Reporter
) -> tuple[pl.DataFrame, pl.Series]:
    """A row of totals must not become a class. Above the last row it loses only its label, so that the rows
    after it keep their numbers.
    """
    if not frame.width:
        return frame, label
    columns = [*spread(label), *frame.iter_columns()]
    table = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    for row in reversed(total_rows(table)):
        cells = values.as_text(label)
        if not _is_label_of_total(cells[row], cells[:row].drop_nulls()):
            continue
        reporter.warn(f'Row {row + 1:,} is a row of totals, so its label "{cells[row]}" is not a class.')
        if row == frame.height - 1:
            frame, label = frame.head(row), label.head(row)
        else:
            label = blanked(label, np.array([row]))
    return frame, label


def _is_label_of_total(cell: str | None, above: pl.Series) -> bool:
    """It is no class of the rows above: either the word, or the sum, count or mean of their labels."""
    if cell is None or values.is_missing(cell) or above.is_empty():
        return False
    # Where most classes have one row, a new label is no sign of anything.
    if 2 * above.n_unique() > len(above):
        return False
    number = values.number(cell)
    if number is None:
        return not above.str.to_lowercase().str.contains(cell.strip().lower(), literal=True).any()
    numbers = values.numbers(above, ".").drop_nulls().to_numpy()
    if number in numbers:
        return False
    is_mean = len(numbers) > 0 and not number.is_integer() and abs(number - numbers.mean()) < _ROUNDED
    return is_mean or number in (numbers.sum(), len(above))
