"""Excel and OpenDocument workbooks: choosing the sheet, and its cells as strings."""

import re
import zipfile
from pathlib import Path
from typing import Any

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed
from textstack.io.grid import HEAD_ROWS, Grid, Request
from textstack.io.source import BLOCK_BYTES
from textstack.schema.evidence import find_evidence
from textstack.schema.frames import find_name

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^<>]*?r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)>')
_OVERLAP_BYTES = 200
"""Each block is searched with this much of the one before, so that a tag cut in two is still found."""


def read_workbook(path: Path, request: Request) -> pl.DataFrame:
    """The sheet that the options name, else the one that holds the needed columns."""
    import fastexcel

    _check_extent(path, request.where)
    try:
        # As bytes, because given a path fastexcel trusts its extension.
        book = fastexcel.read_excel(path.read_bytes())
        sheets = {}
        for name in _wanted(book.sheet_names, request):
            sheet = book.load_sheet(name, header_row=None, dtypes="string")
            limits.check_columns(sheet.width, request.where)
            if sheet.height and (sheet.visible == "visible" or request.options.sheet is not None):
                sheets[name] = sheet.to_polars().select(pl.all().replace("", None))
    except fastexcel.FastExcelError as error:
        raise TextstackError(
            f"{request.where} is not a workbook that can be read ({str(error).splitlines()[0]}). "
            "Remove any password and save it again as .xlsx or CSV. If it is a .doc or .odt document, save "
            "it as plain text."
        ) from error
    if not sheets:
        raise request.empty()
    name = _choose(sheets, request)
    cells = sheets[name]
    grid = Grid(cells.head(HEAD_ROWS).rows(), request)
    table = grid.tidy(cells.slice(grid.start))
    grid.finish()
    return _with_exact_numbers(table, book, name, cells.height - grid.start)


def _with_exact_numbers(table: pl.DataFrame, book: Any, sheet: str, rows: int) -> pl.DataFrame:
    """As a string, the number 1.234 could be taken for 1234. A column with such a doubt stays numbers.

    The table is from the last `rows` rows of the sheet.
    """
    doubtful = {}
    for position, cells in enumerate(table.iter_columns()):
        numbers = cells.alias("").cast(pl.Float64, strict=False)
        if numbers.null_count() == cells.null_count() and find_evidence(cells, "number").ambiguous:
            doubtful[position] = numbers.alias(cells.name)
    if doubtful:
        start = book.load_sheet(sheet, header_row=None, skip_rows=0).total_height - rows
        typed = book.load_sheet(sheet, header_row=None, skip_rows=start, schema_sample_rows=None)
        for position, column in enumerate(typed.selected_columns):
            if position in doubtful and column.dtype == "float":
                table.replace_column(position, doubtful[position])
    return table


def _wanted(names: list[str], request: Request) -> list[str]:
    if request.options.sheet is None:
        return names
    sheet = str(request.options.sheet)
    if sheet not in names and sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        return [names[int(sheet) - 1]]
    return [find_name("sheet", sheet, names, request.where)]


def _choose(sheets: dict[str, pl.DataFrame], request: Request) -> str:
    if len(sheets) == 1:
        return next(iter(sheets))
    named = {name: max(map(request.named, cells.head(HEAD_ROWS).rows())) for name, cells in sheets.items()}
    fitting = [name for name in sheets if named[name] == max(named.values())]
    chosen = max(fitting, key=lambda name: sheets[name].height * sheets[name].width)
    if len(fitting) > 1 and named[chosen]:
        raise TextstackError(
            f'Several sheets of {request.where} have the column "{request.expect[0]}": {listed(fitting)}. '
            "Choose one with --sheet."
        )
    tell = request.reporter.note if named[chosen] else request.reporter.warn
    tell(f'Read the sheet "{chosen}" of {request.where}. --sheet chooses among: {listed(sheets)}.')
    return chosen


def _check_extent(path: Path, where: str) -> None:
    """A sheet is loaded as a full rectangle, so one stray cell in a far corner would exhaust the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            rows, columns, tail = 0, 0, b""
            with archive.open(name) as part:
                while block := part.read(BLOCK_BYTES):
                    cells = _FILLED_CELL.findall(tail + block)
                    rows = max([rows, *(int(row) for _, row in cells)])
                    columns = max([columns, *map(_column_number, {letters for letters, _ in cells})])
                    limits.check_sheet(rows, columns, where)
                    tail = block[-_OVERLAP_BYTES:]


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
