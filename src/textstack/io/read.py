"""Read a table from a file, whole or in batches. The format comes from the contents, not the name."""

import codecs
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Protocol

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.io import unsupported
from textstack.io.columnar import Needs, read_columnar
from textstack.io.delimited import read_delimited
from textstack.io.fasttext import is_fasttext, read_fasttext
from textstack.io.folders import columnar_files, read_texts, visible_files
from textstack.io.grid import Request
from textstack.io.jsonlines import is_json, read_json
from textstack.io.options import ReadOptions
from textstack.io.source import File, as_utf8, opened, rereadable
from textstack.io.workbook import read_workbook
from textstack.schema.frames import as_column, check_size, with_columns_named

__all__ = ["FirstPass", "ReadOptions", "read_batches", "read_table", "stacked", "warm_up"]

_DEFAULTS = ReadOptions()
_PARQUET_ROWS = 250_000
"""Parquet or Arrow rows loaded at once. More need fewer reads, but limits are checked only between them."""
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
    """The whole table. `path` may be "-" for standard input, or a folder.

    Cells of delimited text and workbooks are strings as typed, or null. `expect` names the columns that the
    caller needs: they locate the header and the sheet. The caller still has to check that they are there.
    """
    frames, loaded = [], 0
    for frame in _frames(Path(path), _request(path, options, expect, reporter)):
        frames.append(frame)
        loaded += int(frame.estimated_size()) + _ROW_OVERHEAD_BYTES * frame.height
        if os.path.isfile(path):
            limits.check_loaded(os.path.getsize(path), loaded, str(path))
    return frames[0] if len(frames) == 1 else stacked(frames)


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


def warm_up() -> None:
    """Load what reading a text file would load on first use, so that a caller can time the reading alone."""
    request = Request("", _DEFAULTS, ("a",), Reporter())
    list(read_delimited(as_utf8(iter(['a,b\r\n"café",\r\n'.encode()]), None, "", request.reporter), request))


def stacked(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """The blocks as one table. They may differ in their columns and types."""
    names = dict.fromkeys(name for frame in frames for name in frame.columns)
    frames = [with_columns_named(frame, names) for frame in frames]
    return pl.DataFrame({name: _one_column(name, [frame[name] for frame in frames]) for name in names})


def _one_column(name: str, parts: list[pl.Series]) -> pl.Series:
    types = [part.dtype for part in parts if part.null_count() < len(part)]
    if types:
        # The type of a part without values is arbitrary, and must not sway that of the whole.
        empty = pl.Series(dtype=types[0])
        parts = [part if part.null_count() < len(part) else empty.clear(len(part)) for part in parts]
    # Polars would turn objects beside other values into strings that are not JSON.
    if len({isinstance(dtype, pl.Struct) for dtype in types}) < 2:
        with suppress(pl.exceptions.PolarsError):
            return pl.concat([part.to_frame("cells") for part in parts], how="vertical_relaxed").to_series()
    return as_column([cell for part in parts for cell in part.to_list()])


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


def _frames(path: File, request: Request, needs: Needs | None = None) -> Iterator[pl.DataFrame]:
    where = request.where
    if isinstance(path, Path) and os.path.isdir(path):
        yield from _folder(path, request, needs)
        return
    with opened(path, where) as source:
        if source.kind == "workbook":
            yield check_size(read_workbook(source.path, request), where)
        elif source.kind == "text":
            yield from _text(
                as_utf8(source.blocks, request.options.encoding, where, request.reporter), request
            )
        else:
            yield from read_columnar(source, where, _PARQUET_ROWS, needs)


def _text(blocks: Iterator[bytes], request: Request) -> Iterator[pl.DataFrame]:
    first = next(blocks, b"").removeprefix(codecs.BOM_UTF8)
    blocks = chain([first], blocks)
    if is_json(first):
        return read_json(blocks, request)
    if is_fasttext(first, request):
        return read_fasttext(blocks, request)
    # With these options, the user has said that the lines are rows, whatever they hold.
    if request.options.header and not request.options.separator:
        unsupported.check_text(first, request.where)
    return read_delimited(blocks, request)


def _folder(folder: Path, request: Request, needs: Needs | None) -> Iterator[pl.DataFrame]:
    files = visible_files(folder)
    tables = columnar_files(files)
    if not tables:
        yield from read_texts(folder, files, request)
    for file in tables:
        where = str(folder / file)
        with opened(folder / file, where) as source:
            if source.kind in ("text", "workbook"):
                raise TextstackError(f"{where} is a damaged Parquet or Arrow file. Get a new copy of it.")
            yield from read_columnar(source, where, _PARQUET_ROWS, needs, partitioned="=" in str(file.parent))
