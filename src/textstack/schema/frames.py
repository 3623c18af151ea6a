"""Users' tables, lists and arrays as Polars frames, and finding a column by a roughly typed name."""

import json
import sys
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError, listed, unknown
from textstack.schema.exports import Record, plain_rows
from textstack.schema.nested import MOST_KEYS, MOST_LEVELS, with_parts

BARE_COLUMN = "text"
"""The name given to a bare list of strings."""
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)
_DTYPES: dict[frozenset[type], Any] = {
    frozenset(): pl.String,
    frozenset({str}): pl.String,
    frozenset({bool}): pl.Boolean,
    frozenset({int}): pl.Int64,
    frozenset({float}): pl.Float64,
    frozenset({int, float}): pl.Float64,
    frozenset({date}): pl.Date,
}


def loose(name: str) -> str:
    """A name without the differences that people do not see or mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def find_name(kind: str, name: str, names: Iterable[str], where: str = "") -> str:
    """`name` as `names` spells it."""
    names = list(names)
    matches = [name] if name in names else [other for other in names if loose(other) == loose(name)]
    if len(matches) > 1:
        raise TextstackError(f'The {kind} "{name}" could be any of: {listed(matches)}. Spell it exactly.')
    if not matches:
        raise unknown(kind, name, names, where)
    return matches[0]


def find_column(name: str, columns: Iterable[str], where: str = "") -> str:
    """The column called `name`: exactly, or else ignoring case and spacing."""
    name, columns = str(name), list(columns)
    # What a Label Studio task has under "data" is read without that prefix.
    if name not in columns and name.removeprefix("data.") in columns:
        return name.removeprefix("data.")
    return find_name("column", name, columns, where)


def find_columns(name: str, columns: Iterable[str]) -> list[str]:
    """The column called `name`, or the columns that an object of that name was split into."""
    columns = list(columns)
    if name in columns:
        return [name]
    parts = [column for column in columns if loose(column).startswith(f"{loose(str(name))}.")]
    whole = any(loose(column) == loose(str(name)) for column in columns)
    return parts if parts and not whole else [find_column(name, columns)]


def without(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """`frame` without these columns. `DataFrame.drop` would read a name such as "*" as a pattern."""
    return pl.DataFrame([column for column in frame.iter_columns() if column.name not in names])


def with_columns_named(frame: pl.DataFrame, names: Collection[str]) -> pl.DataFrame:
    """`frame` with just these columns, in this order. One that it lacks is all missing."""
    if frame.columns == list(names):
        return frame
    missing = pl.repeat(None, frame.height, eager=True)
    return pl.DataFrame({name: frame.get_column(name, default=missing) for name in names})


def lined_up(frame: pl.DataFrame, training: Sequence[str]) -> pl.DataFrame:
    """`frame` under the names of the `training` columns, if both are only numbered and are equally many.

    Without a header, leaving out the label renumbers the columns after it.
    """
    numbered = frame.columns == [str(position + 1) for position in range(len(training))]
    trained_numbered = all(
        name.isdecimal() and int(name) in (position, position + 1)
        for position, name in enumerate(training, 1)
    )
    if numbered and trained_numbered:
        return pl.DataFrame(dict(zip(training, frame.get_columns(), strict=True)))
    return frame


def distinct_names(names: Sequence[str]) -> list[str]:
    """Column names with the empty ones filled in (`column_3`) and the repeats numbered (`text_2`)."""
    taken = set(names)
    result: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        if not name or name in result:
            stem, number = (name, 2) if name else ("column", position)
            while (name := f"{stem}_{number}") in taken:
                number += 1
            taken.add(name)
        result[name] = None
    return list(result)


def check_size(frame: pl.DataFrame, where: str) -> pl.DataFrame:
    """`frame`, unless it is past the limit on columns or on cell size."""
    limits.check_columns(frame.width, where)
    if frame.estimated_size() > limits.CELL_BYTES:
        for column in frame.iter_columns():
            if column.dtype == pl.String:
                limits.check_cell(int(column.alias("").str.len_bytes().fill_null(0).to_numpy().max()), where)
    return frame


def as_frame(X: Any, where: str = "the table") -> pl.DataFrame:
    """A pandas, Polars or Arrow table, a column, a list of strings, rows or dicts, or an array."""
    return check_size(with_parts(X if isinstance(X, pl.DataFrame) else _converted(X)), where)


def from_records(records: list[Record], notes: Counter[str], whole: Collection[str] = ()) -> pl.DataFrame:
    """Dicts as rows. `notes` is as for `plain_rows`. The objects named in `whole` are not split."""
    rows = plain_rows(records, notes)
    keys = dict.fromkeys(key for row in rows for key in row)
    limits.check_columns(len(keys), "the table")
    if not keys:
        return pl.DataFrame(height=len(rows))
    return _from_columns([(key, [row.get(key) for row in rows]) for key in keys], whole)


def _converted(X: Any) -> pl.DataFrame:
    if isinstance(X, pl.LazyFrame):
        return X.collect()
    if _is_pandas(X, "DataFrame"):
        return _from_columns([(name, X.iloc[:, position]) for position, name in enumerate(X.columns)])
    if isinstance(X, pl.Series) or _is_pandas(X, "Series"):
        return _from_columns([(BARE_COLUMN if X.name in (None, "") else X.name, X)])
    if isinstance(X, Mapping):
        single = not any(isinstance(value, Iterable) and not isinstance(value, str) for value in X.values())
        return _converted([X]) if single else _from_columns(list(X.items()))
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        column = pl.Series(X)
        return column.struct.unnest() if column.dtype == pl.Struct else column.to_frame(BARE_COLUMN)
    if hasattr(X, "__array__"):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return _from_columns(_numbered(list(X.T)))
    if isinstance(X, str | bytes) or not isinstance(X, Iterable) or getattr(X, "ndim", 1) != 1:
        return _other_table(X)
    rows = list(X)
    if rows and all(isinstance(row, Mapping) for row in rows):
        return from_records(rows, Counter())
    if rows and all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        if len({len(row) for row in rows}) > 1:
            raise TextstackError("The rows differ in length. Give each row one value for every column.")
        return _from_columns(_numbered(list(zip(*rows, strict=True))))
    return _from_columns([(BARE_COLUMN, rows)])


def _other_table(X: Any) -> pl.DataFrame:
    import narwhals

    table = narwhals.from_native(X, pass_through=True)
    if table is not X:
        return table.lazy().collect().to_polars()
    hint = ' For one text, write ["..."].' if isinstance(X, str) else ""
    raise TextstackError(f"Expected a table or a list of texts, but got {type(X).__name__}.{hint}")


def _is_pandas(value: Any, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _numbered(columns: list[Any]) -> list[tuple[Any, Any]]:
    return [(BARE_COLUMN, columns[0])] if len(columns) == 1 else list(enumerate(columns, 1))


def _from_columns(columns: list[tuple[Any, Any]], whole: Collection[str] = ()) -> pl.DataFrame:
    limits.check_columns(len(columns), "the table")
    parts = [part for name, values in columns for part in _split(str(name), values, whole, MOST_LEVELS)]
    limits.check_columns(len(parts), "the table")
    names = distinct_names([name for name, _ in parts])
    series = [as_column(values).alias(name) for name, (_, values) in zip(names, parts, strict=True)]
    if len({len(column) for column in series}) > 1:
        raise TextstackError("The columns differ in length. Give each column one value for every row.")
    return pl.DataFrame(series)


def _split(name: str, values: Any, whole: Collection[str], levels: int) -> Iterator[tuple[str, Any]]:
    """A column of dicts as a column for each key. Dicts of numbers are left for `with_parts`."""
    if _is_pandas(values, "Series") and values.dtype == object:
        values = values.to_numpy(object, na_value=None).tolist()
    keys = _keys(values) if isinstance(values, list) and levels and name not in whole else []
    if not 0 < len(keys) <= MOST_KEYS or _are_scores(values):
        yield name, values
        return
    for key in keys:
        yield from _split(f"{name}.{key}", [(value or {}).get(key) for value in values], whole, levels - 1)


def _keys(values: list[Any]) -> list[Any]:
    """The keys of a column whose values are all dicts or missing. Any other column has none."""
    if not all(value is None or isinstance(value, dict) for value in values):
        return []
    return list(dict.fromkeys(key for value in values if value for key in value))


def _are_scores(dicts: list[Any]) -> bool:
    cells = (cell for value in dicts if value for cell in value.values())
    return all(cell is None or isinstance(cell, int | float | np.number | np.bool_) for cell in cells)


def _from_scores(dicts: list[Any], keys: list[Any]) -> pl.Series:
    """A Struct column. A dict without keys is a missing value."""
    fields = {}
    for key in keys:
        cells = [_plain((value or {}).get(key)) for value in dicts]
        if {type(cell) for cell in cells} - {type(None)} > {bool}:
            cells = [int(cell) if isinstance(cell, bool) else cell for cell in cells]
        fields[str(key)] = _from_objects(cells) if any(c is not None for c in cells) else pl.Series(cells)
    filled = pl.Series([bool(value) for value in dicts])
    return pl.select(pl.when(filled).then(pl.DataFrame(fields).to_struct())).to_series().alias("")


def as_column(values: Any) -> pl.Series:
    """A column of any library, or Python values, as one typed column."""
    if isinstance(values, pl.Series):
        return values
    if _is_pandas(values, "Series"):
        plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufM"
        values = values.to_numpy() if plain else values.astype(object).to_numpy(object, na_value=None)
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufM":
        values = values.astype("datetime64[us]") if values.dtype.kind == "M" else values
        return pl.Series(values, nan_to_null=True)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        return pl.Series(values)
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TextstackError(f"Expected a column of values, but got {type(values).__name__}.")
    return _from_objects(values.tolist() if isinstance(values, np.ndarray) else list(values))


def _from_lists(values: list[Any]) -> pl.Series:
    """A List column. The items of all rows get one type, and a value that is no list is a list of one."""
    rows = [value if value is None or isinstance(value, list) else [value] for value in values]
    items = [item for row in rows if row for item in row]
    typed = _from_objects([_text(item) if isinstance(item, list | dict) else item for item in items])
    flat = iter(typed.to_list())
    typed_rows = [None if row is None else [next(flat) for _ in row] for row in rows]
    return pl.Series(typed_rows, dtype=pl.List(typed.dtype))


def _from_objects(values: list[Any]) -> pl.Series:
    """Python values as one typed column. Values of mixed types become strings, so that none is lost."""
    kinds = frozenset(map(type, values)) - {type(None)}
    if not kinds <= {str, int, bool}:
        values = [_plain(value) for value in values]
        kinds = frozenset(map(type, values)) - {type(None)}
    if list in kinds:
        return _from_lists(values)
    if kinds == {dict} and _are_scores(values):
        keys = _keys(values)
        if not keys:
            return pl.Series([None] * len(values), dtype=pl.String)
        if len(keys) <= limits.CLASSES and len(keys) * len(values) <= limits.SHEET_CELLS:
            return _from_scores(values, keys)
    try:
        if kinds in _DTYPES:
            return pl.Series(values, dtype=_DTYPES[kinds])
    except (TypeError, OverflowError, UnicodeError):
        pass  # An integer beyond 64 bits, or half of a surrogate pair.
    return pl.Series([None if value is None else _text(value) for value in values], dtype=pl.String)


def _plain(value: Any) -> Any:
    if isinstance(value, _COLLECTIONS):
        items = [_plain(item) for item in value]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    if isinstance(value, np.generic):
        value = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value.item()
    missing = type(value).__name__ in ("NAType", "NaTType") or (isinstance(value, float) and value != value)
    return None if missing else value


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, dict | list | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    text = value if isinstance(value, str) else str(value)
    return text.encode(errors="replace").decode()


def as_labels(y: Any) -> pl.Series:
    """Labels as one column. A list or set per row, or a matrix of 0 and 1, is multi-label: a List column."""
    if y is None or isinstance(y, str):
        raise TextstackError(f"Expected one label for each row, but got {y!r}.")
    y = y.toarray() if hasattr(y, "toarray") else y
    if isinstance(y, list) and y and _is_indicator_rows(y):
        y = np.array(y)
    if len(getattr(y, "shape", ())) != 2:
        name = getattr(y, "name", None)
        return as_column(y).alias("label" if name in (None, "") else str(name))
    table, bare = as_frame(y), isinstance(y, np.ndarray)
    if table.width == 1:
        return table.to_series().alias("label") if bare else table.to_series()
    matrix = table.to_numpy()
    if matrix.dtype.kind not in "biuf" or not np.isin(matrix, (0, 1)).all():
        raise TextstackError("Labels in several columns must be 0 or 1, with one column for each class.")
    # An Enum remembers the order of the columns, and the classes that no row has.
    names = np.array([str(number) for number in range(table.width)] if bare else table.columns)
    rows = [names[row].tolist() for row in matrix.astype(bool)]
    return pl.Series("label", rows, pl.List(pl.String)).cast(pl.List(pl.Enum(names.tolist())))


def _is_indicator_rows(rows: list[Any]) -> bool:
    """Equally long rows of 0 and 1. Lists of classes would not be equally long, or would name others."""
    if not all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) > 1 for row in rows):
        return False
    return all(value in (0, 1) for row in rows for value in row)
