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
    one_length = len({len(cell) for cell in cells}) == 1 and len(cells[0]) >= 8 and len(cells) >= 10
    return one_length or with_digits >= 0.8 * len(cells)


def are_serial_numbers(cells: pl.Series) -> bool:
    """Whether nearly distinct integers were handed out to rows rather than measured."""
    lengths = cells.str.len_bytes().to_numpy()
    numbers = cells.str.strip_chars().cast(pl.Int64, strict=False).drop_nulls().to_numpy()
    if lengths.mean() >= 15:
        return True
    ordered = np.sort(numbers)
    gaps = np.diff(ordered)
    steps = gaps[gaps > 0]
    if len(steps) < 3:
        return False
    if steps.sum() <= 1.2 * len(steps):
        return True
    if len(steps) < len(gaps):
        return False
    # Measurements as close together as these would have coincided by chance about this many times.
    coincidences = (1 / steps).sum() / 4
    low, middle, high = ordered[[len(ordered) // 20, len(ordered) // 2, -1 - len(ordered) // 20]]
    even = 0.25 < (middle - low) / (high - low) < 0.75
    counts_up = len(numbers) >= 10 and even and bool((np.diff(numbers) > 0).all())
    unix_time = lengths[0] in (10, 13) and cells[0].startswith("1")
    one_length = lengths.min() == lengths.max() >= 9
    return bool(coincidences >= 6 or ((counts_up or one_length) and not unix_time))
