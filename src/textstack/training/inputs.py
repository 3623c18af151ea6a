"""The tables that a run's options name."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.io.join import join_tables
from textstack.io.options import ReadOptions
from textstack.io.read import read_table
from textstack.schema.frames import without
from textstack.tasks.label_columns import take_label


def _read_options(options: Options) -> ReadOptions:
    return ReadOptions.from_flags(
        options.no_header, options.encoding, options.separator, options.no_quotes, options.sheet
    )


def read_labelled(options: Options, reporter: Reporter) -> tuple[pl.DataFrame, pl.Series, np.ndarray | None]:
    """The tables in `options.data` as one, its label taken out of it, and `make_dataset`'s `unasked`."""
    if not options.data:
        raise TextstackError("Name the table to train on, as in: textstack train train.csv --label COLUMN")
    reading, where = _read_options(options), listed(options.data)
    tables = [(path, read_table(path, reading, options.label, reporter)) for path in options.data]
    frame, unasked = tables[0][1], None
    if not options.label:
        raise TextstackError(
            f"Name the label column with --label. {options.data[0]} has: {listed(frame.columns)}."
        )
    if len(tables) > 1:
        frame, unasked = join_tables(tables, options, reporter)
    features, label = take_label(frame, options.label, where)
    if isinstance(frame.schema.get(label.name), pl.Struct):
        features = without(features, *(name for name in frame.columns if name.startswith(f"{label.name}.")))
    return features, label, unasked


def read_further(path: str, options: Options, columns: Iterable[str], reporter: Reporter) -> pl.DataFrame:
    """A test or unlabelled table, read like the training table. `--sheet` is for the training table alone."""
    return read_table(path, replace(_read_options(options), sheet=None), columns, reporter)
