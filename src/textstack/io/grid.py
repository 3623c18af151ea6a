"""From a grid of cells to a table: the header under a title, the column names, and rows that are not data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.progress import Reporter
from textstack.io.options import ReadOptions
from textstack.io.surveys import Row, column_names, further_headers, is_surveymonkey
from textstack.schema.frames import distinct_names, loose
from textstack.schema.identifiers import name_says

HEAD_ROWS = 50
"""The rows that are searched for the header. More allow a longer title, and more data to mistake for it."""
_LONGEST_NAME_BYTES = 40
"""A longer cell is more like a sentence than a column's name."""


@dataclass(frozen=True)
class Request:
    """One reading of a file: its name for messages, the options, and the columns that the caller needs."""

    where: str
    options: ReadOptions
    expect: tuple[str, ...]
    reporter: Reporter

    def named(self, row: Row) -> int:
        """How many of the needed columns this row names."""
        cells = {loose(cell) for cell in row if cell}
        return sum(loose(name) in cells for name in self.expect)

    def empty(self) -> TextstackError:
        return TextstackError(f"{self.where} is empty. Give a table with a header and at least one row.")


class Grid:
    """What the first rows of a file or sheet say about the rest."""

    def __init__(self, head: Sequence[Row], request: Request) -> None:
        self.request = request
        filled = [len([cell for cell in row if cell and not cell.isspace()]) for row in head]
        if not any(filled):
            raise request.empty()
        self.header: Row | None = None
        if request.options.header:
            top = 0 if is_surveymonkey(head) else _named_header(head, filled, request)
            if top is None:
                top = _likely_header(head, filled)
            further = further_headers(head[top:])
            self.header, self.start, self.width = head[top], top + 1 + further, len(head[top])
            self.names = distinct_names(column_names(head[top:]))
            if any(filled[:top]):
                request.reporter.note(f"The header of {request.where} is row {top + 1}, under a title.")
            if further:
                request.reporter.note(
                    f"A survey's further header rows skipped in {request.where}: {further}."
                )
            else:
                _check_header(head[top], head[top + 1 :], request)
        else:
            widths = [len(row) for row, count in zip(head, filled, strict=True) if count]
            self.start, self.width = 0, max(widths[0], Counter(widths).most_common(1)[0][0])
            self.names = [str(position + 1) for position in range(self.width)]
        # Where every column is an input, an empty row is a row to predict: dropping it would shift the rest.
        has_id = any(name_says(name) == "row id" for name in self.names)
        self.keeps_empty = self.width == 1 or (request.named(self.names) == self.width and not has_id)
        self._counts: Counter[str] = Counter()

    def first_time(self, event: str) -> bool:
        self._counts[event] += 1
        return self._counts[event] == 1

    def tidy(self, cells: pl.DataFrame, whole: np.ndarray | bool = True) -> pl.DataFrame:
        """Name the columns, and drop empty rows and repeats of the header. `whole` rows have every cell."""
        columns = cells.get_columns()
        missing = [column.null_count() for column in columns]
        drop = np.zeros(cells.height, bool)
        if min(missing[1:] or missing):
            empty = cells.select(pl.all_horizontal(pl.all().str.strip_chars(" \t\x1a").fill_null("") == ""))
            blank = empty.to_series().to_numpy()
            drop = blank & ~np.logical_and(self.keeps_empty, whole)
            self._counts["dropped"] += int(drop.sum())
            self._counts["kept"] += int((blank & ~drop).sum())
        if self.header and self.width > 1 and any(self.header[1:]):
            position = max(position for position, name in enumerate(self.header) if name)
            if (columns[position] == self.header[position]).any():
                same = [column.eq_missing(name) for column, name in zip(columns, self.header, strict=True)]
                repeats = np.logical_and.reduce([match.to_numpy() for match in same])
                self._counts["headers"] += int(repeats.sum())
                drop = drop | repeats
        cells = cells.filter(~drop) if drop.any() else cells
        cells.columns = self.names
        return cells

    def finish(self) -> None:
        """Say what was done with the rows that are not data."""
        for event, message in {
            "dropped": "Empty rows skipped in {}: {:,}.",
            "kept": "Empty rows kept in {}, so that the rows after them stay in place: {:,}.",
            "headers": "Repeats of the header skipped in {}: {:,}.",
        }.items():
            if self._counts[event]:
                self.request.reporter.note(message.format(self.request.where, self._counts[event]))


def _named_header(head: Sequence[Row], filled: list[int], request: Request) -> int | None:
    """The first row that names the most needed columns, unless it is plainly one of the data rows."""
    if not request.expect:
        return None
    if request.named(head[0]) == len(request.expect):
        return 0 if filled[0] * 2 > max(filled) else None
    named = [request.named(row) for row in head]
    top = named.index(max(named))
    is_data = any(named[top + 1 :]) or all(name.isdigit() for name in request.expect)
    under_title = max(filled[:top], default=0) < filled[top]
    return top if named[top] and (under_title or not is_data) else None


def _likely_header(head: Sequence[Row], filled: list[int]) -> int:
    """The first row that is not empty or a title: a row with few cells, or set off by an empty row."""
    rows = [number for number, count in enumerate(filled) if count]
    usual = sorted(filled[number] for number in rows)[len(rows) // 2]
    for number in rows[:-1]:
        few = filled[number] * 2 <= usual or (filled[number] < usual and not filled[number + 1])
        beside_an_index = filled[number] == usual - 1 and not head[number][0] and filled[number + 1]
        # A header is as full as the rows under it. A first row of data may have missing values.
        fuller_follows = any(count >= usual for count in filled[number + 1 :])
        if beside_an_index or not (few and fuller_follows):
            return number
    return rows[0]


def _check_header(header: Row, below: Sequence[Row], request: Request) -> None:
    """Speak up when the row taken for the header seems to be data."""
    cells = [(position, cell.strip()) for position, cell in enumerate(header) if cell and cell.strip()]
    rows = [row for row in below if tuple(row) != tuple(header)]
    columns = list(zip_longest(header, *rows))
    recurs = any(cell in columns[position][1:] for position, cell in cells)
    sentence = any(len(cell.encode()) > _LONGEST_NAME_BYTES for _, cell in cells)
    present = {loose(name) for name in distinct_names([cell or "" for cell in header])}
    missing = [name for name in request.expect if loose(name) not in present]
    advice = "If the file has no header, give --no-header: its columns are then named 1, 2 and so on."
    first_row = listed([repr(cell[:30]) for _, cell in cells], 8)
    numbered = all(name.isdigit() for name in request.expect)
    if missing and (numbered or (recurs and not request.named(header))):
        raise TextstackError(
            f'No column "{missing[0]}" in {request.where}, whose first row is: {first_row}. {advice}'
        )
    if sentence and (recurs or len(missing) == len(request.expect)):
        request.reporter.warn(f"The first row of {request.where} looks like data: {first_row}. {advice}")
