"""The tables that a run's options name."""

from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.io.options import ReadOptions
from textstack.io.read import read_table
from textstack.tasks.label_columns import take_label


def _read_options(options: Options) -> ReadOptions:
    return ReadOptions.from_flags(
        options.no_header, options.encoding, options.separator, options.no_quotes, options.sheet
    )


def read_labelled(options: Options, reporter: Reporter) -> tuple[pl.DataFrame, pl.Series]:
    """The table in `options.data`, and its label taken out of it."""
    if not options.data:
        raise TextstackError("Name the table to train on, as in: textstack train train.csv --label COLUMN")
    (path,) = options.data
    frame = read_table(path, _read_options(options), options.label, reporter)
    if not options.label:
        raise TextstackError(f"Name the label column with --label. {path} has: {listed(frame.columns)}.")
    return take_label(frame, options.label, path)


def read_further(path: str, options: Options, columns: Iterable[str], reporter: Reporter) -> pl.DataFrame:
    """A test or unlabelled table, read like the training table. `--sheet` is for the training table alone."""
    return read_table(path, replace(_read_options(options), sheet=None), columns, reporter)
