"""The row of totals that a spreadsheet or a report puts under a table."""

import polars as pl

from textstack.schema.values import as_text, is_missing, number

_WORDS = frozenset(
    {"total", "totals", "grand total", "subtotal", "sub-total", "sum", "total general", "total général"}
    | {"totale", "totaal", "summe", "gesamt", "gesamtergebnis", "итого", "всего", "รวม", "합계"}
    | {"合计", "总计", "小计", "合計", "總計", "総計", "小計"}
)
_LAST_ROWS = 3
"""A total stands at the end, above at most a footer or two. Further up, such a word is someone's text."""


def total_rows(frame: pl.DataFrame) -> list[int]:
    """The last rows of `frame` that have a word such as "Total", and beside it numbers or nothing."""
    if frame.width < 2 or frame.height < 2:
        return []
    start = max(frame.height - _LAST_ROWS, 1)
    columns = [as_text(column).to_list() for column in frame.slice(start).iter_columns()]
    return [start + row for row, cells in enumerate(zip(*columns, strict=True)) if _is_total(cells)]


def _is_total(cells: tuple[str | None, ...]) -> bool:
    words = [cell for cell in cells if cell and not is_missing(cell) and number(cell) is None]
    if len(words) != 1:
        return False
    word, _, amount = words[0].replace("：", ":").partition(":")
    return word.strip().casefold() in _WORDS and (not amount.strip() or number(amount.strip()) is not None)
