"""The columns of a table that hold its label."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, unknown
from textstack.schema.frames import find_column, without
from textstack.tasks.labels import together
from textstack.tasks.marks import read_marks
from textstack.tasks.multilabel_forms import SpeltLabels, are_repeats
from textstack.tasks.named_forms import RepeatedForm
from textstack.tasks.protocol import Task


def take_label(frame: pl.DataFrame, names: Sequence[str], where: str = "") -> tuple[pl.DataFrame, pl.Series]:
    """The table without its label columns, and the label as one column."""
    names = list(dict.fromkeys(find_column(name, frame.columns, where) for name in names))
    if len(names) == 1:
        names = label_columns(frame, names[0])
    return without(frame, *names), _as_one(frame, names)


def label_columns(frame: pl.DataFrame, name: str) -> list[str]:
    """The label's column, and any that repeat its name in order to hold further classes."""
    repeats = _with_repeats(name, frame.columns)
    columns = [frame.get_column(each) for each in repeats]
    return (
        repeats
        if len(repeats) > 1 and np.isinf(read_marks(columns)).any() and are_repeats(columns)
        else [name]
    )


def columns_named_by(y: Any, frame: pl.DataFrame) -> list[str]:
    """The columns of `frame` that `y` names. Empty if `y` is the labels themselves."""
    names = [y] if isinstance(y, str) else y if _is_list_of_names(frame, y) else []
    return [find_column(name, frame.columns) for name in names]


def _is_list_of_names(frame: pl.DataFrame, y: Any) -> bool:
    if not isinstance(y, list | tuple) or len(y) >= frame.width:
        return False
    if not all(isinstance(item, str) for item in y):
        return False
    # With one for each row they could be labels, but those would repeat or would not all be columns.
    return len(y) != frame.height or len(set(y) & set(frame.columns)) == len(y)


def label_for(task: Task, frame: pl.DataFrame, names: Sequence[str] = (), where: str = "") -> pl.Series:
    """The label of a table to score: in the columns of these names, or else in those that training had."""
    names = names or list(dict.fromkeys(label_headers(task).values()))
    found = list(dict.fromkeys(find_column(name, frame.columns, where) for name in names))
    if len(found) == 1 and isinstance(task, SpeltLabels) and isinstance(task.form, RepeatedForm):
        found = _with_repeats(found[0], frame.columns)
    return _as_one(frame, found)


def label_names(task: Task) -> tuple[str, ...]:
    """The columns that the task's label has in a table."""
    return (task.form.columns(task.classes) if isinstance(task, SpeltLabels) else ()) or (task.label,)


def label_headers(task: Task) -> dict[str, str]:
    """What a file's header calls each of those columns. Unlike a table, it can have a name twice."""
    names = label_names(task)
    repeated = isinstance(task, SpeltLabels) and isinstance(task.form, RepeatedForm)
    repeats = _with_repeats(names[0], names) if repeated else []
    return {name: names[0] if name in repeats else name for name in names}


def with_empty(task: Task, empty: str | None) -> Task:
    """The task that reads an empty cell as `--empty` says."""
    if empty is None:
        return task
    if empty not in ("none", "unlabelled"):
        raise unknown("--empty", empty, ("none", "unlabelled"))
    if isinstance(task, SpeltLabels):
        return replace(task, empty="none" if empty == "none" else "unlabelled")
    if empty == "none":
        raise TextstackError(
            f'--empty none is for a multi-label target, and "{task.label}" has one label to a row. If a row '
            "can have no class, add --task multilabel."
        )
    return task


def _with_repeats(name: str, columns: Sequence[str]) -> list[str]:
    """Where a header has a name again, the readers call that column `name_2`, and pandas `name.1`."""
    return [name, *(other for other in columns if re.fullmatch(rf"{re.escape(name)}[_.]\d{{1,3}}", other))]


def _as_one(frame: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    columns = [frame.get_column(name) for name in names]
    return columns[0] if len(columns) == 1 else together(columns)
