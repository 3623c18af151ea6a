"""Parquet and Arrow files."""

from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from textstack.base import limits
from textstack.base.errors import TextstackError
from textstack.io.source import Source
from textstack.schema.frames import as_frame, with_columns_named
from textstack.schema.nested import with_parts

Needs = Callable[[pl.DataFrame], list[str]]
"""Given a table without rows, the columns whose values are needed."""


def read_columnar(
    source: Source, where: str, at_once: int, needs: Needs | None, partitioned: bool = False
) -> Iterator[pl.DataFrame]:
    """`at_once` rows a frame. `partitioned` makes columns of folders named like `year=2024`."""
    try:
        scan = _scan(source.kind, source.path.absolute(), partitioned)
        schema = scan.collect_schema()
        limits.check_columns(len(schema), where)
        stored = pl.DataFrame(schema=schema)
        empty = with_parts(stored)
        rows = scan.select(pl.len()).collect().item()
        if needs:
            needed = set(needs(empty))
            if not needed:
                return
            parts = [with_parts(column.to_frame()).columns for column in stored.iter_columns()]
            scan = scan.select(pl.nth([place for place, names in enumerate(parts) if needed & set(names)]))
        for start in range(0, max(rows, 1), at_once):
            yield with_columns_named(as_frame(scan.slice(start, at_once).collect(), where), empty.columns)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        kind = "Parquet" if source.kind == "parquet" else "Arrow"
        raise TextstackError(
            f"{where} is a damaged {kind} file ({str(error).splitlines()[0]}). Get a new copy of it."
        ) from error


def _scan(kind: str, path: Path, partitioned: bool) -> pl.LazyFrame:
    if kind == "parquet":
        return pl.scan_parquet(path, glob=False, hive_partitioning=partitioned)
    if kind == "arrow":
        return pl.scan_ipc(path, glob=False, hive_partitioning=partitioned)
    with path.open("rb") as stream:
        return pl.read_ipc_stream(stream).lazy()
