"""CSV and its relatives, parsed block by block into columns of strings."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError
from textstack.io.grid import HEAD_ROWS, Grid, Request
from textstack.io.records import Records
from textstack.io.source import decoding

_SEPARATORS = "\t;|,"
"""In a tie the first wins: a comma is the likeliest to be part of a text or a number."""
_SAMPLE_BYTES = 50_000
_SAMPLE_LINES = 200
"""How much of a file shows its line ends and its separator. More is surer, and slower to score."""
_RETURNS_PER_FEED = 3
"""With more carriage returns than this for each line feed, the returns are what ends the lines."""
_EVEN_ROWS = 0.7
"""The share of a table's rows that have its commonest width. It is below 1 to allow for ragged rows."""
_PROSE_WIDTH = 3
_PROSE_SPACED = 0.9
"""Lines of up to `_PROSE_WIDTH` cells are prose if a space follows this share of the separators."""


def read_delimited(blocks: Iterator[bytes], request: Request) -> Iterator[pl.DataFrame]:
    """The rows of delimited text in UTF-8, a frame for each block."""
    first = next(blocks)
    blocks = _with_line_feeds(chain([first], blocks), first[:_SAMPLE_BYTES])
    first = next(blocks)
    separator = request.options.separator or _separator(first, request) or _unused_byte(first)
    grid, line = None, 1
    for records in _records(chain([first], blocks), separator.encode(), request):
        start = 0
        if grid is None:
            widths = records.widths[:HEAD_ROWS].tolist()
            head = _parse(records, 0, len(widths), max(widths), request.where).rows()
            grid = Grid([row[:width] for row, width in zip(head, widths, strict=True)], request)
            start = grid.start
        yield _rows(records, start, grid, line)
        line += records.lines_before(len(records.widths))
    if grid is None:
        raise request.empty()
    grid.finish()


def _with_line_feeds(blocks: Iterator[bytes], sample: bytes) -> Iterator[bytes]:
    """Rewrite the line ends that Polars does not know: CR alone, and the CR CR LF of a double conversion."""
    if b"\r" not in sample:
        return blocks
    unquoted = re.sub(rb'"[^"]*"', b"", sample)
    feeds = unquoted.count(b"\n")
    if unquoted.count(b"\r\r\n") * 2 > feeds:
        return (block.replace(b"\r", b"") for block in blocks)
    if unquoted.count(b"\r") > _RETURNS_PER_FEED * feeds:
        return (block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for block in blocks)
    return blocks


def _unused_byte(block: bytes) -> str:
    """A control character to serve as the separator of a file of one column."""
    return next((chr(code) for code in range(31, 14, -1) if code not in block), "\x1f")


def _separator(block: bytes, request: Request) -> str | None:
    """The separator, or None for a file of one column."""
    sample = block[:_SAMPLE_BYTES].decode(errors="ignore").lstrip("\r\n")
    lines = sample.split("\n")
    if request.options.header:
        # A line that names a wanted column is the header, and shows the separator better than any statistic.
        for line in lines[:HEAD_ROWS]:
            marks = [mark for mark in _SEPARATORS if mark in line]
            named = request.named([cell.strip('" \r') for cell in re.split(f"[{_SEPARATORS}]", line)])
            if named and len(marks) == 1:
                return marks[0]
            if len(request.expect) == 1 and request.named([line.strip('" \r')]):
                return None
            if named:
                break

    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    sample = "\n".join(lines[: min(_SAMPLE_LINES, max(1, len(lines) - 1))]).replace("\0", "")
    quotes = ('"', "") if request.options.quotes else ("",)
    dialects = [SimpleDialect(mark, quote, "") for mark in _SEPARATORS if mark in sample for quote in quotes]
    if not dialects:
        return None
    best = max(dialects, key=lambda dialect: pattern_score(sample, dialect)).delimiter or ","
    records = Records(f"{sample}\n".encode(), best.encode(), request.options.quotes).repaired(last=False)
    widths = records.widths[~records.blank].tolist()
    if not widths:
        return best
    # Sentences, one to a line, hold commas too, but not the same number each.
    width, rows = Counter(widths).most_common(1)[0]
    no_header_to_trust = widths[0] == 1 or not request.options.header
    uneven = rows < _EVEN_ROWS * len(widths) and 1 in widths[len(widths) // 2 :]
    spaced = sample.count(f"{best} ") >= _PROSE_SPACED * sample.count(best)
    prose = widths[0] == 1 and width <= _PROSE_WIDTH and spaced
    return None if no_header_to_trust and (width == 1 or uneven or prose) else best


def _records(blocks: Iterator[bytes], separator: bytes, request: Request) -> Iterator[Records]:
    """The blocks, cut again at the ends of rows."""
    data = next(blocks)
    for following in chain(filter(None, blocks), [b""]):
        last = not following
        data = data.rstrip(b"\r\n") + b"\n" if last else data
        # Blank lines wait for the next block, since at the end of the file they are not rows.
        cut = len(data) if last else data.rstrip(b"\r\n").rfind(b"\n") + 1
        if cut:
            records = Records(data[:cut], separator, request.options.quotes).repaired(last)
            limits.check_cell(records.longest_cell, request.where)
            limits.check_columns(int(records.widths.max(initial=0)), request.where)
            if len(records.widths):
                yield records
            data = records.data[records.bounds[-1] :] + data[cut:]
        limits.check_row(len(data), request.where)
        data += following


def _parse(records: Records, start: int, stop: int, width: int, where: str) -> pl.DataFrame:
    """Rows `start` to `stop`, padded or cut to `width` cells."""
    data = records.data[records.bounds[start] : records.bounds[stop]]
    names = [str(position) for position in range(width)]
    try:
        # The made-up header fixes the width, and keeps Polars from guessing at the first bytes.
        return pl.read_csv(
            b"".join([records.separator.join(name.encode() for name in names), b"\n", data]),
            schema=dict.fromkeys(names, pl.String),
            separator=records.separator.decode(),
            quote_char='"' if records.quotes else None,
            null_values="",
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        with decoding(where):
            data.decode()
        raise TextstackError(
            f"Cannot parse {where}: {str(error).splitlines()[0][:200]}. Try --separator or --no-quotes."
        ) from error


def _rows(records: Records, start: int, grid: Grid, line: int) -> pl.DataFrame:
    """The block's rows from `start` on. `line` is the number of its first line in the file."""
    where, reporter = grid.request.where, grid.request.reporter

    def place(row: int) -> str:
        text = records.row(row).decode(errors="replace").strip().replace('""', '"')
        return f"Line {line + records.lines_before(row):,} of {where} ({text[:60]!r})"

    if records.widths[start:].max(initial=0) > grid.width:
        records = records.split_at_returns(grid.width)
    widths = records.widths
    row: int | None
    for row in (start + np.flatnonzero(widths[start:] > grid.width)).tolist():
        text = records.row(row)
        beyond = text[len(text.rstrip(records.separator + b" \r\n")) :]
        if widths[row] - beyond.count(records.separator) > grid.width:
            raise TextstackError(
                f"{place(row)} has {widths[row]} cells, but the table has {grid.width}. Put quotes around a "
                f"cell that holds {records.separator.decode()!r}, or give the right --separator."
            )
    short = (start + np.flatnonzero(widths[start:] < grid.width)).tolist()
    row = next((row for row in short if records.row(row).strip(records.separator + b" \t\r\n\x1a")), None)
    if row is not None and grid.first_time("short"):
        reporter.warn(
            f"{place(row)} has {widths[row]} of {grid.width} cells. The cells that a short line lacks are "
            "read as empty. If a text runs over several lines, put quotes around it."
        )
    row = records.swallowing_row(grid.width)
    if row is not None and grid.first_time("swallowed"):
        reporter.warn(
            f"{place(row)} opens a quoted cell with lines like rows. If they are rows, give --no-quotes."
        )
    frame = _parse(records, start, len(widths), grid.width, where)
    if frame.height != len(widths) - start:
        raise TextstackError(f"The rows of {where} cannot be told apart. Try --separator or --no-quotes.")
    return grid.tidy(frame, whole=widths[start:] >= grid.width)
