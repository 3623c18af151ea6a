"""Read a table from a file, whole or in batches. The format comes from the contents, not the name."""

import codecs
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.io.delimited import read_delimited
from textstack.io.grid import Request
from textstack.io.jsonlines import is_json, read_json
from textstack.io.options import ReadOptions
from textstack.io.source import File, as_utf8, opened, rereadable
from textstack.io.workbook import read_workbook
from textstack.schema.frames import as_frame, check_size, with_columns_named

__all__ = ["FirstPass", "ReadOptions", "parquet_files", "read_batches", "read_table", "warm_up"]

_Needs = Callable[[pl.DataFrame], list[str]]
_DEFAULTS = ReadOptions()
_PARQUET_ROWS = 250_000
"""Rows loaded at once. More need fewer reads, but the limits are checked only between them."""
_ROW_OVERHEAD_BYTES = 16
"""Added to Polars' estimate of a frame's size, so that rows of empty or very short cells count too."""
_BATCH_ROWS = 50_000
"""The default batch. Larger ones spread the fixed cost of a batch, and take more memory."""


class FirstPass(Protocol):
    """Something that must see a whole table before any batch of it is used."""

    def needs(self, empty: pl.DataFrame) -> list[str]:
        """Which of these columns it reads. The others may come without their values."""

    def add(self, frame: pl.DataFrame) -> None: ...


def read_table(
    path: str | os.PathLike[str],
    options: ReadOptions = _DEFAULTS,
    expect: Iterable[str] = (),
    reporter: Reporter | None = None,
) -> pl.DataFrame:
    """The whole table. `path` may be "-" for standard input, or a folder of Parquet files.

    Cells of delimited text and workbooks are strings as typed, or null. `expect` names the columns that the
    caller needs: they locate the header and the sheet. The caller still has to check that they are there.
    """
    frames, loaded = [], 0
    for frame in _frames(Path(path), _request(path, options, expect, reporter)):
        frames.append(frame)
        loaded += int(frame.estimated_size()) + _ROW_OVERHEAD_BYTES * frame.height
        if os.path.isfile(path):
            limits.check_loaded(os.path.getsize(path), loaded, str(path))
    return frames[0] if len(frames) == 1 else _stacked(frames)


def read_batches(
    path: str | os.PathLike[str],
    options: ReadOptions = _DEFAULTS,
    expect: Iterable[str] = (),
    rows: int = _BATCH_ROWS,
    reporter: Reporter | None = None,
    first_pass: FirstPass | None = None,
) -> Iterator[pl.DataFrame]:
    """The rows of `read_table`, at most `rows` at a time. A table without rows gives one empty batch."""
    request = _request(path, options, expect, reporter)
    empty, has_rows = None, False
    file = Path(path)
    for frame in _frames(file, request) if first_pass is None else _second_pass(file, request, first_pass):
        empty = frame.clear()
        has_rows = has_rows or frame.height > 0
        yield from frame.iter_slices(rows)
    if empty is not None and not has_rows:
        yield empty


def parquet_files(folder: Path) -> list[Path]:
    """The Parquet files under a folder, in the order in which they are read."""
    files = [
        file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in (".parquet", ".pq", ".parq")
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
    ]
    if not files:
        raise TextstackError(f"{folder} is a folder without Parquet files. Give the file to read.")
    return files


def warm_up() -> None:
    """Load what reading a text file would load on first use, so that a caller can time the reading alone."""
    request = Request("", _DEFAULTS, ("a",), Reporter())
    list(read_delimited(as_utf8(iter(['a,b\r\n"café",\r\n'.encode()]), None, "", request.reporter), request))


def _stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The blocks as one table. In JSON Lines or a folder, they may differ in their columns and types."""
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    frames = [with_columns_named(frame, names) for frame in frames]
    columns = {}
    for name in names:
        parts = [frame.get_column(name).to_frame("cells") for frame in frames]
        try:
            columns[name] = pl.concat(parts, how="vertical_relaxed").to_series()
        except pl.exceptions.PolarsError:
            cells = [cell for part in parts for cell in part["cells"].to_list()]
            columns[name] = as_frame({"cells": cells}).to_series()
    return pl.DataFrame(columns)


def _request(
    path: str | os.PathLike[str], options: ReadOptions, expect: Iterable[str], reporter: Reporter | None
) -> Request:
    where = "standard input" if str(path) == "-" else str(path)
    return Request(where, options, tuple(dict.fromkeys(expect)), reporter or Reporter())


def _second_pass(path: Path, request: Request, first_pass: FirstPass) -> Iterator[pl.DataFrame]:
    with rereadable(path, request.where) as file:
        only_block = None
        for number, frame in enumerate(_frames(file, request, first_pass.needs)):
            first_pass.add(frame)
            # A column that was skipped has the type Null.
            only_block = frame if number == 0 and pl.Null not in frame.dtypes else None
        if only_block is not None:
            yield only_block
        else:
            # The first pass has said all there is to say about the file.
            yield from _frames(file, replace(request, reporter=Reporter()))


def _frames(path: File, request: Request, needs: _Needs | None = None) -> Iterator[pl.DataFrame]:
    where = request.where
    if isinstance(path, Path) and os.path.isdir(path):
        for file in parquet_files(path):
            partitioned = "=" in str(file.parent.relative_to(path))
            yield from _parquet(file, str(file), needs, partitioned)
        return
    with opened(path, where) as source:
        if source.kind == "parquet":
            yield from _parquet(source.path, where, needs)
        elif source.kind == "workbook":
            yield check_size(read_workbook(source.path, request), where)
        else:
            blocks = as_utf8(source.blocks, request.options.encoding, where, request.reporter)
            first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
            reader = read_json if is_json(first) else read_delimited
            yield from reader(chain([first], blocks), request)


def _parquet(
    path: Path, where: str, needs: _Needs | None, partitioned: bool = False
) -> Iterator[pl.DataFrame]:
    try:
        scan = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=partitioned)
        schema = scan.collect_schema()
        names = schema.names()
        limits.check_columns(len(names), where)
        rows = scan.select(pl.len()).collect().item()
        if needs:
            needed = needs(pl.DataFrame(schema=schema))
            if not needed:
                return
            scan = scan.select(pl.nth([names.index(name) for name in needed]))
        for start in range(0, max(rows, 1), _PARQUET_ROWS):
            yield check_size(with_columns_named(scan.slice(start, _PARQUET_ROWS).collect(), names), where)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise TextstackError(
            f"{where} is a damaged Parquet file ({str(error).splitlines()[0]}). Get a new copy of it."
        ) from error
