"""From the user's table and options to labelled, prepared rows and their splits."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.base.workers import Workers
from textstack.features.sparse.pairs import choose_pairs, keeps_order
from textstack.features.store import Features, Layout
from textstack.leaks.columns import Leak, find_leaks
from textstack.schema.columns import Schema
from textstack.schema.frames import find_column, without
from textstack.tasks.protocol import Task
from textstack.tasks.weights import Weights
from textstack.training.labelling import learn_labels
from textstack.training.roles import choose_schema, without_own_outputs
from textstack.training.totals import without_totals
from textstack.training.weights import (
    describe_weights,
    read_weights,
    training_weights,
    weight_column,
    weighty_rows,
)

FEWEST_ROWS = 2
"""One for each of two classes."""
_NAME_WIDTH = 30
"""Names are padded to at most this width, so that one long name does not push every role aside."""


@dataclass(frozen=True, eq=False)
class Dataset:
    frame: pl.DataFrame
    """As the user gave it, without the label column and with the unlabelled rows."""
    rows: np.ndarray
    """The labelled rows of `frame`. `prepared` and `labels` hold just these."""
    schema: Schema
    layout: Layout
    task: Task
    prepared: pl.DataFrame
    labels: np.ndarray
    leaks: list[Leak]
    """The columns left out because they leak the label."""
    weights: Weights
    """Of the labelled rows."""
    unlabelled: np.ndarray
    """The rows of `frame` that have no label. A row of weight 0 is neither here nor in `rows`."""

    def column(self, name: str) -> pl.Series:
        """The labelled rows of any column of `frame`."""
        column = self.frame.get_column(find_column(name, self.frame.columns))
        # Without its name while it is gathered, because Polars reads some names as patterns.
        return column.alias("").gather(self.rows).alias(name)

    def features(self, workers: Workers | None = None) -> Features:
        return Features(self.prepared, self.layout, workers, training=True, weights=self.weights)


def make_dataset(
    frame: pl.DataFrame,
    label: pl.Series,
    options: Options,
    reporter: Reporter,
    test: pl.DataFrame | None = None,
    classes_only: bool = False,
    unasked: np.ndarray | None = None,
) -> Dataset:
    """`unasked` marks rows from a file with no label column, which `--empty` cannot make labelled."""
    if len(label) != frame.height and frame.width:
        raise TextstackError(f"There are {frame.height:,} rows but {len(label):,} labels.")
    frame, label = without_totals(frame, label, reporter)
    whole, kept = frame, np.arange(len(label))
    weight = weight_column(frame, label.name, options)
    if weight is not None:
        given = read_weights(weight)
        kept = weighty_rows(weight, given)
        frame, label = frame[kept], label.alias("").gather(kept).alias(label.name)
        options = replace(options, ignore=(*options.ignore, weight.name))
    task, encoded = learn_labels(frame, label, options, reporter, classes_only)
    if unasked is not None:
        encoded = replace(encoded, labelled=encoded.labelled & ~unasked[kept])
    rows = np.flatnonzero(encoded.labelled)
    if len(rows) < FEWEST_ROWS:
        raise TextstackError(
            f"Training needs {FEWEST_ROWS} rows with a label, but has {len(rows)}. Add rows."
        )
    all_labelled = len(rows) == len(label)
    if not all_labelled:
        reporter.warn(
            f"{len(label) - len(rows):,} of {len(label):,} rows have no label, and are not trained on."
        )
    labels = encoded.labels if all_labelled else encoded.labels[rows]
    labelled = frame if all_labelled or not frame.width else frame[rows]

    weights = None if weight is None else training_weights(weight, given, kept[rows])
    if weights is not None and weights.dtype.kind == "i":
        task = task.rescaled(options.metric, np.repeat(labels, weights, axis=0))

    schema = choose_schema(labelled, frame, label.name, options, reporter, test)
    if weight is not None:
        schema = schema.without(weight.name, "the weight")
    prepared = schema.prepare(labelled, reporter=reporter)
    schema = without_own_outputs(schema, prepared, task, reporter)
    leaks = find_leaks(
        prepared, schema, *task.as_classes(labels), [c.name for c in schema.columns if c.chosen]
    )
    if len(leaks) == len(schema.features) > 1 and not schema.named("text"):
        # With no text to compare them with, columns that tell the label are simply the table's evidence.
        leaks = []
    for leak in leaks:
        reporter.warn(leak.message)
        schema = schema.without(leak.column, "gives the label away")
    prepared = without(prepared, *schema.named("ignored"))
    if not schema.features:
        roles = listed(f"{column.name} ({column.reason or column.role})" for column in schema.columns)
        found = f": {roles}" if roles else ""
        raise TextstackError(
            f'Beside the label "{task.label}" there is no column to learn from{found}. '
            "Name the text column with --text, or the columns to learn from with --use."
        )
    plain = Layout(
        schema.named("text"), schema.named("category"), schema.named("number"), schema.named("date")
    )
    layout = replace(plain, pairs=choose_pairs(Features(prepared, plain), options.pair))
    return Dataset(
        whole, kept[rows], schema, layout, task, prepared, labels, leaks, weights, kept[~encoded.labelled]
    )


def describe(dataset: Dataset, options: Options, reporter: Reporter) -> None:
    """Say how the table was understood."""
    task = dataset.task
    width = min(_NAME_WIDTH, max(len(name) for name in (task.label, *dataset.schema.roles)))
    lines = [f"{len(dataset.rows):,} rows:"]
    for column in dataset.schema.columns:
        reason = f" ({column.reason})" if column.reason else ""
        lines.append(f"  {column.name:<{width}}  {column.role}{reason}")
    counts = task.class_counts(dataset.labels)
    lines.append(f"  {task.label:<{width}}  label ({task.kind}: {task.describe(dataset.labels)})")
    reporter.note("\n".join(lines))
    if options.weight is not None:
        left_out = dataset.frame.height - len(dataset.rows) - len(dataset.unlabelled)
        reporter.note(describe_weights(dataset.weights, left_out))
    for pair in dataset.layout.pairs:
        order = "" if keeps_order(pair) else ", in either order"
        reporter.note(f'"{pair.first}" and "{pair.second}" are compared{order}.')
    if not dataset.layout.texts:
        reporter.warn("No column was taken as text. If one is, name it with --text.")
    rare = [
        f'"{name}" ({count})'
        for name, count in zip(task.classes, counts, strict=True)
        if count < options.folds
    ]
    if rare and not task.ordered:
        reporter.warn(
            f"Classes with fewer than {options.folds} rows have unreliable scores: {listed(rare, 5)}."
        )
