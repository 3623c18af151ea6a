"""Excel and OpenDocument workbooks: choosing the sheet, and its cells as strings."""

import re
import zipfile
from pathlib import Path

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed
from textstack.io.grid import HEAD_ROWS, Grid, Request
from textstack.io.source import BLOCK_BYTES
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
            "Remove any password and save it again as .xlsx or CSV."
        ) from error
    if not sheets:
        raise request.empty()
    cells = sheets[_choose(sheets, request)]
    grid = Grid(cells.head(HEAD_ROWS).rows(), request)
    table = grid.tidy(cells.slice(grid.start))
    grid.finish()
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
