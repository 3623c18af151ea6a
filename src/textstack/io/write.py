"""Write a table batch by batch, in the format that the file's name asks for."""

import gzip
import json
import math
import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from textstack.base.atomic import atomic_file
from textstack.base.errors import TextstackError
from textstack.schema.frames import with_columns_named
from textstack.schema.values import as_text

_FORMULA = r"^(\s*[-=+@]|[\t\r])"
_PLAIN_NUMBER = r"^[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$"
_NOT_WRITTEN = (".xls", ".xlsm", ".xlsb", ".ods", ".zip", ".xlsx.gz", ".parquet.gz")
_GZIP_LEVEL = 6
"""As the gzip command. Python's default of 9 is slower, for a slightly smaller file."""
_SHEET_ROWS = 1_048_575
_SHEET_CELL_CHARACTERS = 32_767
_SHEET_DIGITS = 15
"""Excel's limits: the rows under a header, a cell's length, and the digits that a number keeps."""


def write_table(
    batches: Iterable[pl.DataFrame],
    path: str | os.PathLike[str] | None,
    free_text: Collection[str] = (),
    headers: Mapping[str, str] | None = None,
) -> int:
    """Write the batches to `path`, or as CSV to standard output for None, and return the number of rows.

    The file appears whole or not at all. In CSV and TSV, a cell of a `free_text` column that a spreadsheet
    would run as a formula gets a leading apostrophe. No other cell is altered. `headers` renames columns
    in the formats that have a header row, where a name may stand twice.
    """
    rows, headers = 0, headers or {}

    def counted() -> Iterator[pl.DataFrame]:
        nonlocal rows
        for batch in _aligned(batches):
            rows += batch.height
            yield batch

    if path is None or str(path) == "-":
        for text in _lines(counted(), ".csv", free_text, headers):
            _print(text)
        return rows
    name = Path(path).name.lower()
    if name.endswith(_NOT_WRITTEN):
        raise TextstackError(f"Cannot write {path}. End its name in .csv, .tsv, .xlsx, .parquet or .jsonl.")
    suffix = Path(name.removesuffix(".gz")).suffix
    with atomic_file(path) as draft:
        if suffix == ".xlsx":
            _write_workbook(counted(), draft, headers)
        elif suffix in (".parquet", ".pq"):
            _write_parquet(counted(), draft)
        else:
            # Appending, so that /dev/stdout does not truncate a file that the shell opened with >>.
            with draft.open("ab") as file:
                for text in _lines(counted(), suffix, free_text, headers):
                    data = text.encode()
                    file.write(gzip.compress(data, _GZIP_LEVEL, mtime=0) if name.endswith(".gz") else data)
    return rows


def _print(text: str) -> None:
    """UTF-8 whatever the terminal's encoding, like the files."""
    try:
        sys.stdout.flush()
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(text.encode())
        else:
            sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TextstackError(f"Cannot write to standard output: {error.strerror or error}.") from error


def _aligned(batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The batches with the columns of the first, in its order."""
    names = None
    for batch in batches:
        names = names or batch.columns
        if batch.columns != names:
            if late := [name for name in batch.columns if name not in names]:
                raise TextstackError(
                    f'The column "{late[0]}" first appears after the header was written. '
                    "Give it a value, or null, in the first row of the input."
                )
            batch = with_columns_named(batch, names)
        yield batch


def _lines(
    batches: Iterator[pl.DataFrame], suffix: str, free_text: Collection[str], headers: Mapping[str, str]
) -> Iterator[str]:
    if suffix in (".jsonl", ".ndjson"):
        yield from (_without_bytes(batch).write_ndjson() for batch in batches)
    elif suffix == ".json":
        yield "["
        for number, batch in enumerate(batch for batch in batches if batch.height):
            yield ("," if number else "") + _without_bytes(batch).write_json()[1:-1]
        yield "]\n"
    else:
        separator = "\t" if suffix in (".tsv", ".tab") else ","
        for number, batch in enumerate(batches):
            columns = [_flat(column) for column in batch.iter_columns()]
            free = [name in free_text for name in batch.columns]
            if number == 0:
                yield _delimited(
                    [pl.Series([headers.get(name, name)]) for name in batch.columns], free, separator
                )
            yield _delimited(columns, free, separator)


def _without_bytes(batch: pl.DataFrame) -> pl.DataFrame:
    """JSON has no bytes, and Polars panics at them, also inside a list or a structure."""
    return pl.DataFrame({c.name: _flat(c) if "Binary" in str(c.dtype) else c for c in batch.iter_columns()})


def _delimited(columns: list[pl.Series], free: list[bool], separator: str) -> str:
    columns = [_defused(column) if is_free else column for column, is_free in zip(columns, free, strict=True)]
    frame = pl.DataFrame({str(position): column for position, column in enumerate(columns)})
    # An empty cell that is alone in its row would be a blank line, which many readers skip.
    empty = '""' if frame.width == 1 else ""
    return frame.write_csv(include_header=False, separator=separator, null_value=empty)


def _flat(column: pl.Series) -> pl.Series:
    """A column that fits in cells: lists and structures become JSON."""
    if column.dtype.is_nested():
        cells = [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in column.to_list()]
        return pl.Series(cells, dtype=pl.String)
    plain = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)
    return column.alias("") if plain else as_text(column)


def _defused(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    risky = (cells.str.contains(_FORMULA) & ~cells.str.contains(_PLAIN_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells)


def _write_parquet(batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Polars cannot add to a Parquet file, so the batches wait on disk and are then streamed into one."""
    with tempfile.TemporaryDirectory(prefix=path.name, dir=path.parent if path.is_file() else None) as folder:
        parts: list[Path] = []
        schema, names = pl.DataFrame(), {}
        try:
            for batch in batches:
                # Under their positions, because a cast would read a name such as "*" as a pattern.
                names = {str(position): name for position, name in enumerate(batch.columns)}
                batch = pl.DataFrame(dict(zip(names, batch.get_columns(), strict=True)))
                schema = (
                    pl.concat([schema, batch.clear()], how="vertical_relaxed") if parts else batch.clear()
                )
                parts.append(Path(folder, str(len(parts))))
                batch.write_parquet(parts[-1], compression="lz4", statistics=False)
            scans = [pl.scan_parquet(part, glob=False).cast(schema.schema) for part in parts]
            with path.open("wb") as file:
                pl.concat(scans or [schema.lazy()], parallel=False).rename(names).sink_parquet(file)
        except pl.exceptions.ComputeError as error:
            raise OSError(str(error)) from error


def _write_workbook(batches: Iterator[pl.DataFrame], path: Path, headers: Mapping[str, str]) -> None:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory() as folder:
        book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": folder, "use_zip64": True})
        sheet, row = book.add_worksheet(), 0
        sheet.freeze_panes(1, 0)
        try:
            for batch in batches:
                under_header = max(row - 1, 0)
                if under_header + batch.height > _SHEET_ROWS:
                    raise TextstackError(
                        f"A sheet holds {_SHEET_ROWS:,} rows. Write .csv or .parquet instead."
                    )
                columns = [_flat(column).to_list() for column in batch.iter_columns()]
                header = [[headers.get(name, name) for name in batch.columns]] if row == 0 else []
                for cells in [*header, *zip(*columns, strict=True)]:
                    for position, value in enumerate(cells):
                        _write_cell(sheet, row, position, value)
                    row += 1
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet._opt_close()


def _write_cell(sheet: Any, row: int, position: int, value: Any) -> None:
    """Strings are written as strings, so that none is ever a formula, a link or a number."""
    if isinstance(value, bool):
        sheet.write_boolean(row, position, value)
    elif (isinstance(value, float) and math.isfinite(value)) or (
        isinstance(value, int) and abs(value) < 10**_SHEET_DIGITS
    ):
        sheet.write_number(row, position, value)
    elif value is not None:
        text = str(value)
        if len(text) > _SHEET_CELL_CHARACTERS:
            raise TextstackError(
                f"Row {row:,} has a text of {len(text):,} characters, and a workbook's cell holds "
                f"{_SHEET_CELL_CHARACTERS:,}. Write .csv or .parquet instead."
            )
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such a string for ready-made XML. As two runs of text, it is escaped.
            sheet.write_rich_string(row, position, text[:1], text[1:2], text[2:])
        else:
            sheet.write_string(row, position, text)
