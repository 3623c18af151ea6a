"""From the label column to the task and its labels."""

import re

import numpy as np
import polars as pl

from textstack.base.errors import listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.schema.frames import loose
from textstack.tasks.labels import Encoded, class_key
from textstack.tasks.learn import learn_task
from textstack.tasks.marks import read_marks
from textstack.tasks.protocol import Task
from textstack.training.codes import are_codes

_NAMED_AS_THE_LABEL = re.compile(r"labels?|target|class|y|outcome")
_SAMPLE = 200
"""The rows that are read to see whether a column holds only yes and no."""


def learn_labels(
    frame: pl.DataFrame, label: pl.Series, options: Options, reporter: Reporter, classes_only: bool = False
) -> tuple[Task, Encoded]:
    """`frame` is the table without its label."""
    task = learn_task(
        label,
        kind=options.task,
        classes_only=classes_only,
        metric=options.metric,
        positive=options.positive,
        separator=options.label_separator,
        empty=options.empty,
        reporter=reporter,
        are_codes=lambda: are_codes(frame, label),
    )
    if siblings := _other_labels(frame, label, task, options):
        reporter.warn(
            f'"{label.name}" is learnt from columns that look like further labels: {listed(siblings, 8)}. To '
            "predict them all, give --label for each. If new rows will lack them, give --ignore for each, "
            "and if they will have them, --category."
        )
    return task, task.encode(label)


def _other_labels(frame: pl.DataFrame, label: pl.Series, task: Task, options: Options) -> list[str]:
    """The columns with the same yes and no as the label, if they are many and have been given no role."""
    if len(task.classes) != 2 or label.dtype.is_nested() or options.use:
        return []
    if (
        _NAMED_AS_THE_LABEL.fullmatch(loose(label.name))
        or not np.isfinite(read_marks([pl.Series(task.classes)])).all()
    ):
        return []
    answers = {class_key(name) for name in task.classes} | {""}
    given = {loose(name) for name in (*options.ignore, *options.category, *options.number)}
    siblings = []
    for column in frame.head(_SAMPLE).iter_columns():
        if column.dtype == label.dtype and loose(column.name) not in given:
            cells = {class_key(str(cell)) for cell in column.alias("").drop_nulls().unique()}
            if cells - {""} and cells <= answers:
                siblings.append(column.name)
    return siblings if len(siblings) >= max(2, frame.width / 3) else []
