"""From the label column to the task and its labels."""

import polars as pl

from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.tasks.labels import Encoded
from textstack.tasks.learn import learn_task
from textstack.tasks.protocol import Task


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
        reporter=reporter,
    )
    return task, task.encode(label)
