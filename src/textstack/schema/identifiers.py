"""Telling values that only name a row from values that say something about it."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

_LAST_WORDS = {
    "id": {"id", "ids", "uid", "uuid", "guid", "key", "idx", "identifier", "pk"},
    "code": {"code", "zip", "zipcode", "postcode", "sku", "no", "nr"},
    "quantity": {"votes", "count", "amount", "price", "revenue", "total", "age", "views", "likes", "score"}
    | {"salary", "income", "cost", "followers", "length", "size", "year", "quantity", "sales", "duration"},
    "time": {"time", "timestamp", "ts", "at", "date", "epoch", "utc", "created"},
}
_ID_ENDINGS = ("编号", "序号", "編號", "番号", "번호", "รหัส")
_KEY = re.compile(r"[A-Za-z0-9_:.#{}=+/-]+")

_ENOUGH_CELLS = 10
"""Fewer cells could all have one length, or rise in order, by accident."""
_KEY_LENGTH = 8
"""Strings of one length are keys from this length on. Shorter ones may be codes, as of countries."""
_KEYS_WITH_DIGITS = 0.8
"""The share of keys that must have a digit. It is below 1 because a short hash may have none."""
_LONG_SERIAL_DIGITS = 15
"""Few things are measured to this many digits."""
_FIXED_SERIAL_DIGITS = 9
"""Numbers of one length are serial from this length on. Shorter measurements often have one length."""
_UNIX_TIME_DIGITS = (10, 13)
"""In seconds and in milliseconds."""
_FEWEST_STEPS = 3
"""Fewer steps between the distinct values show no pattern."""
_COUNTER_STEP = 1.2
"""The largest mean step of a counter. It is above 1 to allow for deleted rows."""
_MANY_COINCIDENCES = 6
"""If measurements would have had this many ties, having none shows that the values were kept distinct."""
_TAIL_PARTS = 20
"""One part in this many is left off each end of the range, so that outliers do not stretch it."""
_EVEN_MEDIAN = (0.25, 0.75)
"""Where in their range the median of evenly spread values lies. Sorted measurements are often skewed."""


def name_says(name: str) -> str | None:
    """What a column's name suggests: "row id", "id" (of anything), "code", "quantity" or "time"."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    if words in (["id"], ["row", "id"], ["rowid"]) and name.isascii():
        return "row id"
    if name.endswith(_ID_ENDINGS) or words[:1] == ["id"] or words == ["unnamed"]:
        return "id"
    return next((kind for kind, lasts in _LAST_WORDS.items() if words and words[-1] in lasts), None)


def are_keys(cells: Sequence[str]) -> bool:
    """Whether strings look machine-made, like t4, A-0173, a UUID or a hash, rather than like words."""
    if not all(_KEY.fullmatch(cell) and "://" not in cell for cell in cells):
        return False
    with_digits = sum(any(map(str.isdigit, cell)) for cell in cells)
    lengths = {len(cell) for cell in cells}
    one_length = len(lengths) == 1 and len(cells[0]) >= _KEY_LENGTH and len(cells) >= _ENOUGH_CELLS
    return one_length or with_digits >= _KEYS_WITH_DIGITS * len(cells)


def are_serial_numbers(cells: pl.Series) -> bool:
    """Whether nearly distinct integers were handed out to rows rather than measured."""
    lengths = cells.str.len_bytes().to_numpy()
    numbers = cells.str.strip_chars().cast(pl.Int64, strict=False).drop_nulls().to_numpy()
    if lengths.mean() >= _LONG_SERIAL_DIGITS:
        return True
    ordered = np.sort(numbers)
    differences = np.diff(ordered)
    steps = differences[differences > 0]
    if len(steps) < _FEWEST_STEPS:
        return False
    if steps.sum() <= _COUNTER_STEP * len(steps):
        return True
    if len(steps) < len(differences):
        return False
    # Measurements as close together as these would have coincided by chance about this many times.
    coincidences = (1 / steps).sum() / 4
    if coincidences >= _MANY_COINCIDENCES:
        return True
    if lengths[0] in _UNIX_TIME_DIGITS and cells[0].startswith("1"):
        return False
    tail = len(ordered) // _TAIL_PARTS
    low, median, high = ordered[tail], ordered[len(ordered) // 2], ordered[-1 - tail]
    even = _EVEN_MEDIAN[0] < (median - low) / (high - low) < _EVEN_MEDIAN[1]
    counts_up = len(numbers) >= _ENOUGH_CELLS and even and (np.diff(numbers) > 0).all()
    one_length = lengths.min() == lengths.max() >= _FIXED_SERIAL_DIGITS
    return bool(counts_up or one_length)
