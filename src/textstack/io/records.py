"""Where the rows of delimited text begin and end, and the repair of quotes that break the rules.

Polars parses the cells. It refuses some stray quotes, drops others in silence, and does not say which line
was too long or too short, so each block is measured here first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

_QUOTE, _LF, _CR = b'"\n\r'
_STRAY_PER_QUOTED = 2
"""With more stray quotes than this for each well-quoted cell, the file's writer did not quote at all."""


class _Marks(NamedTuple):
    """Positions in a block."""

    quotes: np.ndarray
    cell_ends: np.ndarray
    quoted_line_feeds: np.ndarray


@dataclass(frozen=True)
class Records:
    """A block of UTF-8 that begins at the start of a row and ends with a line feed."""

    data: bytes
    separator: bytes
    quotes: bool

    @cached_property
    def _bytes(self) -> np.ndarray:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def _marks(self) -> _Marks:
        marked = (self._bytes == self.separator[0]) | (self._bytes == _LF)
        if self.quotes:
            marked |= self._bytes == _QUOTE
        marks = np.flatnonzero(marked)
        kinds = self._bytes[marks]
        is_quote = kinds == _QUOTE
        inside = np.logical_xor.accumulate(is_quote)
        return _Marks(
            quotes=marks[is_quote],
            cell_ends=marks[~(inside | is_quote)],
            quoted_line_feeds=marks[inside & (kinds == _LF)],
        )

    @cached_property
    def _last_cells(self) -> np.ndarray:
        return np.flatnonzero(self._bytes[self._marks.cell_ends] == _LF)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Row `i` is `data[bounds[i]:bounds[i + 1]]`. What follows the last is inside an open quote."""
        return np.concatenate([[0], self._marks.cell_ends[self._last_cells] + 1])

    @cached_property
    def widths(self) -> np.ndarray:
        """The number of cells in each row."""
        return np.diff(self._last_cells, prepend=-1)

    @property
    def blank(self) -> np.ndarray:
        """Whether each row is no longer than a line end."""
        return np.diff(self.bounds) <= len(b"\r\n")

    @property
    def longest_cell(self) -> int:
        return int(np.diff(self._marks.cell_ends, prepend=-1).max(initial=1)) - 1

    def row(self, number: int) -> bytes:
        return self.data[self.bounds[number] : self.bounds[number + 1]]

    def lines_before(self, number: int) -> int:
        return number + int(np.searchsorted(self._marks.quoted_line_feeds, self.bounds[number]))

    def well_quoted(self, last: bool) -> bool:
        """Whether every quote opens a cell, closes one or is doubled. The `last` block leaves none open."""
        quotes = self._marks.quotes
        before, after = self._bytes[quotes[::2] - 1], self._bytes[quotes[1::2] + 1]
        edge = np.zeros(256, bool)
        edge[[self.separator[0], _LF, _QUOTE]] = True
        line_end = (after == _CR) & (self._bytes.take(quotes[1::2] + 2, mode="clip") == _LF)
        left_open = last and len(quotes) % 2 == 1
        return bool(edge[before].all() and (edge[after] | line_end).all() and not left_open)

    def repaired(self, last: bool) -> "Records":
        """The same rows, with each stray quote made part of its cell's text."""
        well_quoted = not self.quotes or self.well_quoted(last)
        if well_quoted and not self._quotes_pair_by_chance():
            return self
        if not well_quoted and b'\\"' in self.data:
            unescaped = re.sub(rb'\\(["\\])', lambda m: b'""' if m[1] == b'"' else b"\\", self.data)
            escaped = Records(unescaped, self.separator, True)
            if escaped.well_quoted(last):
                return escaped
        # If every line is a whole row as it stands, no quote can be protecting a separator or a line end.
        literal = Records(self.data, self.separator, False)
        widths = literal.widths[literal.widths > 1]
        blank = literal.blank
        by_line = len(widths) > 0 and np.ptp(widths) == 0 and len(widths) + blank.sum() >= len(blank) - 1
        counts = {"quoted": 0, "stray": 0, "open": 0}

        def mend(cell: re.Match[bytes]) -> bytes:
            kind = str(cell.lastgroup)
            counts[kind] += 1
            return b'"' + cell[kind].replace(b'"', b'""') + b'"' if kind == "stray" else cell[kind]

        mended = _cells_with_quotes(self.separator, bool(by_line), last).sub(mend, self.data)
        never_quotes = by_line and counts["stray"] > _STRAY_PER_QUOTED * counts["quoted"]
        return literal if never_quotes else Records(mended, self.separator, True)

    def split_at_returns(self, width: int) -> "Records":
        """Treat a bare carriage return as a line end in rows of over `width` cells. Elsewhere it is text."""
        returns = np.flatnonzero(self._bytes[: self.bounds[-1]] == _CR)
        outside = np.searchsorted(self._marks.quotes, returns) % 2 == 0
        too_wide = self.widths[np.searchsorted(self.bounds, returns, "right") - 1] > width
        ends = returns[outside & too_wide & (self._bytes[returns + 1] != _LF)]
        if not len(ends):
            return self
        changed = self._bytes.copy()
        changed[ends] = _LF
        return Records(changed.tobytes(), self.separator, self.quotes)

    def _spanning(self) -> Iterator[tuple[int, list[bytes]]]:
        """Each row that runs over several lines, with those lines."""
        rows = np.searchsorted(self.bounds, self._marks.quoted_line_feeds, "right") - 1
        for number in dict.fromkeys(rows.tolist()):
            if number < len(self.widths):
                yield number, self.row(number).split(b"\n")[:-1]

    def _are_rows(self, lines: list[bytes], width: int) -> bool:
        return width > 1 and all(line.count(self.separator) == width - 1 for line in lines)

    def _quotes_pair_by_chance(self) -> bool:
        """Whether a text that begins with a quote has met a later one that ends with a quote.

        The lines between are then whole rows, with a label or a row number where the other rows have theirs.
        """
        spanning = []
        for number, lines in self._spanning():
            if not self._are_rows(lines, self.widths[number]):
                return False
            spanning += lines
        if not spanning:
            return False

        def cells(line: bytes) -> set[tuple[int, bytes]]:
            parts = enumerate(line.rstrip(b"\r").split(self.separator))
            return {(place, b"0" if cell.isdigit() else cell) for place, cell in parts if cell}

        plain = set().union(*map(cells, set(self.data.split(b"\n")).difference(spanning)))
        return all(cells(line) & plain for line in spanning)

    def swallowing_row(self, width: int) -> int | None:
        """The first row whose quoted cell spans three or more lines that would each be a whole row."""
        for number, lines in self._spanning():
            if len(lines) > 2 and self._are_rows(lines, width):
                return number
        return None


def _cells_with_quotes(separator: bytes, by_line: bool, last: bool) -> re.Pattern[bytes]:
    """Matches each cell that holds a quote, as properly `quoted`, still `open` at the end, or `stray`."""
    stop = re.escape(separator) + rb"\n"
    end = rb"(?=" + re.escape(separator) + rb"|\r?\n)"
    padding = b"" if separator == b" " else rb" *+"
    body = rb'"(?:[^"' + (stop if by_line else b"") + rb']++|"")*+'
    forms = [padding + rb"(?P<quoted>" + body + rb'")' + padding + end]
    if not (last or by_line):
        forms.append(padding + rb"(?P<open>" + body + rb"\Z)")
    forms.append(rb'(?P<stray>[^"' + stop + rb']*+"[^' + stop + rb"]*?)" + end)
    return re.compile(rb"(?<![^" + stop + rb"])(?:" + b"|".join(forms) + rb")")
