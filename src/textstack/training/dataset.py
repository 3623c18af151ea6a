"""From the user's table and options to labelled, prepared rows and their splits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.base.workers import Workers
from textstack.features.sparse.pairs import find_pairs
from textstack.features.store import Features, Layout
from textstack.io.options import ReadOptions
from textstack.io.read import read_table
from textstack.leaks.columns import Leak, find_leaks
from textstack.schema.columns import Schema
from textstack.schema.frames import find_column, without
from textstack.schema.roles import infer_schema
from textstack.tasks.learn import learn_task
from textstack.tasks.protocol import Task

FEWEST_ROWS = 4
"""Two classes in each of two folds."""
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

    def column(self, name: str) -> pl.Series:
        """The labelled rows of any column of `frame`."""
        column = self.frame.get_column(find_column(name, self.frame.columns))
        # Without its name while it is gathered, because Polars reads some names as patterns.
        return column.alias("").gather(self.rows).alias(name)

    def features(self, workers: Workers | None = None) -> Features:
        return Features(self.prepared, self.layout, workers, training=True)


def _read_options(options: Options) -> ReadOptions:
    return ReadOptions.from_flags(
        options.no_header, options.encoding, options.separator, options.no_quotes, options.sheet
    )


def read_labelled(options: Options, reporter: Reporter) -> tuple[pl.DataFrame, pl.Series]:
    """The table in `options.data`, and its label column taken out of it."""
    if not options.data:
        raise TextstackError("Name the table to train on, as in: textstack train train.csv --label COLUMN")
    frame = read_table(
        options.data, _read_options(options), [options.label] if options.label else [], reporter
    )
    if options.label is None:
        raise TextstackError(
            f"Name the label column with --label. {options.data} has: {listed(frame.columns)}."
        )
    label = find_column(options.label, frame.columns, options.data)
    return without(frame, label), frame.get_column(label)


def read_further(path: str, options: Options, columns: Iterable[str], reporter: Reporter) -> pl.DataFrame:
    """A test or unlabelled table, read like the training table. `--sheet` is for the training table alone."""
    return read_table(path, replace(_read_options(options), sheet=None), columns, reporter)


def make_dataset(
    frame: pl.DataFrame,
    label: pl.Series,
    options: Options,
    reporter: Reporter,
    test: pl.DataFrame | None = None,
) -> Dataset:
    if len(label) != frame.height and frame.width:
        raise TextstackError(f"There are {frame.height:,} rows but {len(label):,} labels.")
    task = learn_task(label, positive=options.positive, separator=options.label_separator, reporter=reporter)
    encoded = task.encode(label)
    rows = np.flatnonzero(encoded.labelled)
    if len(rows) < FEWEST_ROWS:
        raise TextstackError(
            f"Only {len(rows)} rows have a label. Cross-validation needs {FEWEST_ROWS}: add rows."
        )
    all_labelled = len(rows) == len(label)
    if not all_labelled:
        reporter.warn(
            f"{len(label) - len(rows):,} of {len(label):,} rows have no label, and are not trained on."
        )
    labels = encoded.labels if all_labelled else encoded.labels[rows]
    labelled = frame if all_labelled or not frame.width else frame[rows]

    schema = _schema(labelled, label.name, options, reporter, test)
    prepared = schema.prepare(labelled, reporter=reporter)
    leaks = find_leaks(prepared, schema, task, labels)
    for leak in leaks:
        reporter.warn(leak.message)
        schema = schema.without(leak.column, "gives the label away")
        prepared = without(prepared, leak.column)
    if not schema.features:
        roles = listed(f"{column.name} ({column.reason or column.role})" for column in schema.columns)
        found = f": {roles}" if roles else ""
        raise TextstackError(
            f'Beside the label "{task.label}" there is no column to learn from{found}. '
            "Name the text column with --text."
        )
    plain = Layout(
        schema.named("text"), schema.named("category"), schema.named("number"), schema.named("date")
    )
    layout = replace(plain, pairs=find_pairs(Features(prepared, plain)))
    return Dataset(frame, rows, schema, layout, task, prepared, labels, leaks)


def _schema(
    frame: pl.DataFrame, label: str, options: Options, reporter: Reporter, test: pl.DataFrame | None
) -> Schema:
    given = {role: getattr(options, role) for role in ("text", "category", "number", "date", "ignore")}
    names = [name for of_role in given.values() for name in of_role]
    if options.id:
        names.append(options.id)
    splitters = {
        "--group": options.group,
        "--fold-column": options.fold_column,
        "--order-by": options.order_by,
    }
    if label not in frame.columns and label in (*names, *splitters.values()):
        raise TextstackError(
            f'"{label}" is the label, so it cannot have another role. Remove it from that option.'
        )
    schema = infer_schema(frame, **given, id=options.id, test=test, reporter=reporter)
    for option, name in splitters.items():
        if name is not None:
            column = next(c for c in schema.columns if c.name == find_column(name, frame.columns))
            if column.name in schema.features and not column.chosen and column.role != "text":
                schema = schema.without(column.name, f"used for {option}")
    return schema


def describe(dataset: Dataset, options: Options, reporter: Reporter) -> None:
    """Say how the table was understood."""
    task = dataset.task
    width = min(_NAME_WIDTH, max(len(name) for name in (task.label, *dataset.schema.roles)))
    lines = [f"{len(dataset.rows):,} rows:"]
    for column in dataset.schema.columns:
        reason = f" ({column.reason})" if column.reason else ""
        lines.append(f"  {column.name:<{width}}  {column.role}{reason}")
    counts = task.class_counts(dataset.labels)
    common = listed((f"{task.classes[c]} {counts[c]:,}" for c in np.argsort(-counts, kind="stable")), 6)
    lines.append(f"  {task.label:<{width}}  label ({task.kind}: {common})")
    reporter.note("\n".join(lines))
    for pair in dataset.layout.pairs:
        order = ", in either order" if pair.symmetric else ""
        reporter.note(f'"{pair.first}" and "{pair.second}" are compared{order}.')
    if not dataset.layout.texts:
        reporter.warn("No column was taken as text. If one is, name it with --text.")
    rare = [
        f'"{name}" ({count})'
        for name, count in zip(task.classes, counts, strict=True)
        if count < options.folds
    ]
    if rare:
        reporter.warn(
            f"Classes with fewer than {options.folds} rows have unreliable scores: {listed(rare, 5)}."
        )
