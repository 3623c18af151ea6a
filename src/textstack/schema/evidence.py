"""What a column's cells show of its spelling: the decimal mark of numbers, or the order of day and month."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from textstack.schema import values

POINT, COMMA = "a decimal point", "a decimal comma"
DAY_FIRST, MONTH_FIRST = "the day first", "the month first"
"""The spellings, worded for messages."""

# The patterns run over all of a column's cells at once, with \0 before and after each.
_AFFIX = r"[^\0\d.,]*+"
"""Signs, units and spaces."""
_EITHER = rf"{_AFFIX}[1-9]\d?\d?MARK\d\d\d{_AFFIX}\0"
_FRACTION = rf"\0(?!{_EITHER})[^\0MARK]*+MARK\d[^\0.,]*+\0"
_TWO_MARKS = rf"MARK\d\d\d?MARK\d\d\d{_AFFIX}\0"
_NUMBER_HINTS = {
    "point": r"\0" + _EITHER.replace("MARK", r"\."),
    "comma": r"\0" + _EITHER.replace("MARK", ","),
    "whole": rf"\0{_AFFIX}\d++{_AFFIX}\0",
    # 100 is left out, since it stands beside 33.333 in a column of percentages.
    "hundreds": rf"\0{_AFFIX}(?!100)[1-9]\d\d{_AFFIX}\0",
    "money": r"\0[-( ]*+[$£¥₹₩][- ]*+[1-9]\d?\d?,\d\d\d[ )]*+\0",
    "measured": r"\0[-+ ]*+[1-9]\d?\d?\.\d\d[1-9][ %]*+\0",
}

_DATE_START = r"\0[^\0\d]*+(?:\d\d?:[\d:.]++[^\0\d]*+)?"
"""A weekday or a time may stand before the date."""
_GAP = r"[-/., ]++"
_UP_TO_12, _OVER_12 = r"0?(1[0-2]|[1-9])", r"(?:1[3-9]|2\d|3[01])"
_ANY_ORDER = rf"{_DATE_START}\d\d?{_GAP}\d\d?{_GAP}\d\d"
_ORDERS = {
    DAY_FIRST: rf"{_DATE_START}{_OVER_12}{_GAP}{_UP_TO_12}{_GAP}\d\d",
    MONTH_FIRST: rf"{_DATE_START}{_UP_TO_12}{_GAP}{_OVER_12}{_GAP}\d\d",
}
_DATE_HINTS = {
    hint: rf"{_DATE_START}{_UP_TO_12}{mark}{_GAP}(?!0?\1\D){_UP_TO_12}{_GAP}\d\d"
    for hint, mark in {"dotted": r"(?=\.)", "undotted": r"(?!\.)"}.items()
}


@dataclass(frozen=True)
class Evidence:
    """One cell of each kind that was found. That of a file is the sum of its batches', however it is cut."""

    shown: dict[str, str] = field(default_factory=dict)
    """By spelling, a cell that can have no other."""
    hints: dict[str, str] = field(default_factory=dict)
    """Cells that matter only if no spelling is shown."""

    def __add__(self, later: "Evidence") -> "Evidence":
        return Evidence(later.shown | self.shown, later.hints | self.hints)

    @property
    def ambiguous(self) -> str | None:
        """A cell that each spelling reads in its own way."""
        kinds = ("point", "comma", "undotted", "dotted")
        return next((self.hints[kind] for kind in kinds if kind in self.hints), None)

    @property
    def likely(self) -> str | None:
        """The spelling that the cells suggest together, though none shows it."""
        hints = self.hints.keys()
        if hints == {"dotted"}:
            # Those who write dots nearly all put the day first.
            return DAY_FIRST
        # Fractions would not all have three digits beside numbers that have none: 950 and 1.200 are counts.
        if ("point" in hints) != ("comma" in hints) and hints & {"hundreds", "money"}:
            return POINT if "comma" in hints else COMMA
        return None

    @property
    def has_three_decimals(self) -> bool:
        """Whether the cells are like 3.142, as a program prints them, and none suggests thousands."""
        return self.hints.keys() == {"point", "measured"}


def is_typed(column: pl.Series) -> bool:
    """Whether the column arrives as numbers or dates, and so has no spelling."""
    return column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype in (pl.Boolean, pl.Null)


def find_evidence(column: pl.Series, role: str) -> Evidence:
    """`role` is "number" or "date"."""
    if is_typed(column):
        return Evidence()
    cells = values.as_text(column)
    joined = (
        "\0".join(filter(None, cells.to_list())) if len(cells) <= values.FEW_ROWS else cells.str.join("\0")[0]
    )
    return _of_numbers(f"\0{joined}\0") if role == "number" else _of_dates(f"\0{joined}\0")


def _of_numbers(cells: str) -> Evidence:
    cells = unicodedata.normalize("NFKC", cells)
    shown: dict[str, str] = {}
    for spelling, mark, other in ((POINT, ".", ","), (COMMA, ",", ".")):
        # A mark that repeats is the one for thousands.
        for pattern, needed in ((_FRACTION, mark), (_TWO_MARKS, other)):
            if spelling not in shown and needed in cells:
                shown |= _first(cells, {spelling: pattern.replace("MARK", re.escape(needed))}, values.number)
    if shown:
        return Evidence(shown)
    marked = "." in cells or "," in cells
    hints = _NUMBER_HINTS if marked else {hint: _NUMBER_HINTS[hint] for hint in ("whole", "hundreds")}
    return Evidence(hints=_first(cells, hints, values.number))


def _of_dates(cells: str) -> Evidence:
    if not re.search(_ANY_ORDER, cells):
        return Evidence()
    shown = _first(cells, _ORDERS, values.days)
    return Evidence(shown) if shown else Evidence(hints=_first(cells, _DATE_HINTS, values.days))


def _first(cells: str, patterns: dict[str, str], read: Callable[[str], float | None]) -> dict[str, str]:
    """For each pattern, the first cell that matches it and that `read` finds a value in."""
    found = {}
    for name, pattern in patterns.items():
        search, end = re.compile(pattern).search, 0
        while match := search(cells, end):
            end = cells.index("\0", match.start() + 1)
            cell = cells[cells.rindex("\0", 0, end) + 1 : end]
            if read(cell) is not None:
                found[name] = cell.strip()
                break
    return found
