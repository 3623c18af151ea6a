"""The columns of a table that hold its label."""

from collections.abc import Sequence

import polars as pl

from textstack.schema.frames import find_column, without


def take_label(frame: pl.DataFrame, names: Sequence[str], where: str = "") -> tuple[pl.DataFrame, pl.Series]:
    """The table without its label columns, and the label as one column."""
    (name,) = (find_column(name, frame.columns, where) for name in names)
    return without(frame, name), frame.get_column(name)
