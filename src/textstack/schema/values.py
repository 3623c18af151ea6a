"""Numbers, dates and categories, read the same way whether they arrive typed or as text.

Each spelling is defined by a function of one cell, so that a row's value cannot depend on the other rows.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl

FEW_ROWS = 64
"""Up to this many rows, a Python loop is quicker than the fixed cost of a Polars call."""
_DAY = 86_400
"""In seconds."""
_LONGEST_NUMBER = 60
_SHORTEST_DATE, _LONGEST_DATE = 6, 50
"""In characters. Cells of other lengths, such as whole texts, are not matched against the patterns."""
_PLAUSIBLE_YEARS = range(1900, 2101)
"""ISO's forms without hyphens would take many a long number for a date, so only these years count."""
_CENTURY_PIVOT = 69
"""Two-digit years below this are after 2000, as in POSIX's `strptime`."""
_MISSING_WORDS = frozenset(
    ["", "na", "n/a", "nan", "nat", "null", "none", "-", "--", "—", "–", "?", ".", "#n/a", "\\n"]
)
_UNIT = r"(?:[$€£¥₹₩₽%]|USD|EUR|GBP|CHF)?"
_NUMBER = re.compile(rf"([-+(]?) ?{_UNIT} ?(-?)([\d.,' ]*\d[.,]?)([eE][-+]?\d+)? ?{_UNIT}([-)]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([.,' ])(?:\d{2,3}\1)*\d{3})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME = re.compile(
    r"(?:T|\b)(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)? ?(?:z|utc|gmt)? ?(?:([-+])(\d\d):?(\d\d)?)?",
    re.I,
)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,年년 ]+"
    r"(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/.,月월 ]+(\d{1,4})[日일., ]*(?:at *)?"
)


class _DateCount(NamedTuple):
    """A way to count time, and the range of numbers that are taken for it."""

    low: float
    high: float
    per_day: int
    days_before_1970: int


_DATE_COUNTS = (
    _DateCount(low=2e4, high=8e4, per_day=1, days_before_1970=25_569),
    _DateCount(low=1e8, high=5e9, per_day=_DAY, days_before_1970=0),
    _DateCount(low=1e11, high=5e12, per_day=_DAY * 1000, days_before_1970=0),
)
"""A spreadsheet's serial days from 1954 to 2119, and Unix seconds and milliseconds from 1973 to 2128."""


def is_missing(cell: str) -> bool:
    """Whether a cell of a number or date column says that there is no value."""
    return cell.strip().lower() in _MISSING_WORDS


def as_text(column: pl.Series) -> pl.Series:
    """Any column as strings, without a name: Polars reads some names as patterns."""
    column, dtype = column.alias(""), column.dtype
    if dtype == pl.String:
        return column
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary, pl.Duration):
        return pl.Series([_spelt(value) for value in column.to_list()], dtype=pl.String)
    return column.cast(pl.String)


def _spelt(value: Any) -> str | None:
    if isinstance(value, list | dict):
        items = value.values() if isinstance(value, dict) else value
        return ", ".join(filter(None, map(_spelt, items)))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)


def each(cells: pl.Series, read: Callable[[str], Any], dtype: Any) -> pl.Series:
    """`read` applied to a column of strings, once for each distinct value. A null is read as ""."""
    if len(cells) <= FEW_ROWS:
        return pl.Series([read(cell or "") for cell in cells.to_list()], dtype=dtype)
    cells = cells.fill_null("") if cells.has_nulls() else cells
    distinct = cells.unique()
    spellings = distinct.to_list()
    results = [read(cell) for cell in spellings]
    if dtype == pl.String and results == spellings:
        return cells
    return cells.replace_strict(distinct, pl.Series(results, dtype=dtype), return_dtype=dtype)


def category(cell: str) -> str:
    """One spelling for 3, 3.0 and " 3", and one for True and "TRUE". Leading zeros stay."""
    cell = cell.strip()
    if cell.endswith("0") and (whole := re.fullmatch(r"(-?\d+)\.0+", cell)):
        return whole[1]
    return cell.lower() if cell in ("True", "TRUE", "False", "FALSE") else cell


def number(cell: str, decimal: str = ".") -> float | None:
    """The number in a cell. `decimal` settles only what could be read both ways, such as 1,234."""
    if decimal == "." or "." not in cell:
        try:
            value = float(cell)
            return value if math.isfinite(value) and "_" not in cell else None
        except ValueError:
            pass
    if len(cell) > _LONGEST_NUMBER:
        return None
    match = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).strip().replace("−", "-").replace("’", "'"))
    if not match:
        return None
    sign, inner_sign, digits, exponent, closing = match.groups("")
    point = max(digits.rfind("."), digits.rfind(","))
    grouped = point >= 0 and not exponent and _GROUPED.fullmatch(digits)
    if point < 0 or (grouped and (digits[point] != decimal or digits.count(decimal) > 1)):
        point = len(digits)
    whole, fraction = digits[:point], digits[point + 1 :]
    if not (whole.isdecimal() or not whole or _GROUPED.fullmatch(whole)) or not (fraction or "0").isdecimal():
        return None
    value = float(f"{''.join(filter(str.isdecimal, whole))}.{fraction}{exponent}")
    if math.isinf(value):
        return None
    negative = sign in ("-", "(") or inner_sign or closing == "-"
    return -value if negative else value


def days(cell: str, day_first: bool = True) -> float | None:
    """A date as days since 1970. `day_first` settles only what could be either, such as 01/02/2024."""
    cell = cell.strip()
    if not _SHORTEST_DATE <= len(cell) <= _LONGEST_DATE:
        return None
    try:
        month_only = len(cell) == len("2024-12") and cell[4] == "-"
        moment = datetime.fromisoformat(cell + "-01" if month_only else cell)
        compact = len(cell) == len("20241231") or "T" in cell
        if cell[4] == "-" or (compact and moment.year in _PLAUSIBLE_YEARS):
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / _DAY
        return None
    except ValueError:
        pass
    seconds = 0.0
    if time := _TIME.search(cell):
        seconds = _seconds_of_day(time)
        cell = f"{cell[: time.start()]} {cell[time.end() :]}".lstrip(", ")
    parts = _DATE.fullmatch(cell.lower())
    if not parts:
        return None
    first, second, third = parts.groups()
    if first.isdecimal() and (len(first) == 4 or "年" in cell or "년" in cell):
        readings = [(first, second, third)]
    elif day_first:
        readings = [(third, second, first), (third, first, second)]
    else:
        readings = [(third, first, second), (third, second, first)]
    for year, month, day in readings:
        try:
            month_number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
            midnight = datetime(_full_year(year), month_number, int(day), tzinfo=UTC)
            return (midnight.timestamp() + seconds) / _DAY
        except ValueError:
            continue
    return None


def _seconds_of_day(time: re.Match[str]) -> float:
    """A match of `_TIME` as seconds after midnight in UTC."""
    hour, minute, second, am_pm, sign, zone_hours, zone_minutes = time.groups("")
    hours = int(hour) % 12 if am_pm else int(hour)
    if am_pm.lower() == "pm":
        hours += 12
    zone = int(zone_hours or 0) * 60 + int(zone_minutes or 0)
    if sign == "-":
        zone = -zone
    return (hours * 60 + int(minute) - zone) * 60 + float(second or 0)


def _full_year(year: str) -> int:
    if len(year) == 4:
        return int(year)
    if len(year) == 2:
        return int(year) + (2000 if int(year) < _CENTURY_PIVOT else 1900)
    raise ValueError("A year has two digits or four.")


def numbers(column: pl.Series, decimal: str) -> pl.Series:
    """A column as Float64, with null where there is no finite number."""
    column = column.alias("")
    typed = column.dtype.is_numeric() or column.dtype == pl.Boolean
    if column.dtype == pl.Float32:
        column = column.cast(pl.String)  # Its 0.1 must be the 0.1 that a file would hold.
        return numbers(column, ".")
    if typed and not column.dtype.is_float():
        return column.cast(pl.Float64)
    if typed:
        floats = column.cast(pl.Float64).to_numpy()
        return pl.Series(np.where(np.isinf(floats), np.nan, floats), nan_to_null=True)
    cells = as_text(column)
    if decimal == "." and len(cells) > FEW_ROWS:
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return numbers(plain, decimal)
    return each(cells, lambda cell: number(cell, decimal), pl.Float64)


def dates(column: pl.Series, day_first: bool) -> pl.Series:
    """A column as Float64 days since 1970, with null where there is no date."""
    if column.dtype in (pl.Date, pl.Datetime):
        return pl.Series(column.alias("").dt.epoch("us").to_numpy() / 1e6 / _DAY, nan_to_null=True)

    def read(cell: str) -> float | None:
        spelt = days(cell, day_first)
        return _counted_days(cell) if spelt is None else spelt

    return each(as_text(column), read, pl.Float64)


def _counted_days(cell: str) -> float | None:
    """A date that arrives as a number: a spreadsheet's serial day, or Unix seconds or milliseconds."""
    count = number(cell) or 0.0
    for unit in _DATE_COUNTS:
        if unit.low <= count <= unit.high:
            return count / unit.per_day - unit.days_before_1970
    return None


def value_codes(column: pl.Series, never: str = "") -> tuple[list[str], np.ndarray]:
    """A column's distinct values in order, and each row's position among them: -1 if missing or `never`."""
    cells = each(as_text(column), category, pl.String)
    names = sorted(set(cells.unique().to_list()) - {"", never}, key=lambda name: (number(name) or 0, name))
    positions = {name: position for position, name in enumerate(names)}
    return names, each(cells, lambda cell: positions.get(cell, -1), pl.Int64).to_numpy()
