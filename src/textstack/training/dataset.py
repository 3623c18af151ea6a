"""From the user's table and options to labelled, prepared rows and their splits."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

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
from textstack.leaks.columns import Leak, find_leaks, keeping
from textstack.leaks.evidence import quoted
from textstack.leaks.outputs import own_outputs
from textstack.schema import values
from textstack.schema.columns import FEATURE_ROLES, Column, Schema
from textstack.schema.frames import find_column, without
from textstack.schema.roles import infer_schema
from textstack.schema.totals import total_rows
from textstack.tasks.learn import learn_task
from textstack.tasks.protocol import Task

FEWEST_ROWS = 2
"""One for each of two classes."""
_ROLE_OPTIONS = ("text", "category", "number", "date", "ignore")
_SAMPLE = 200
"""The cells read to find a role for a column in `--use` that would have had none."""
_ROUNDED = 0.05
"""How far a mean that is shown to one decimal can be from the true one."""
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
    frame, label = _without_totals(frame, label, reporter)
    task = learn_task(label, positive=options.positive, separator=options.label_separator, reporter=reporter)
    encoded = task.encode(label)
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

    schema = _schema(labelled, frame, label.name, options, reporter, test)
    prepared = schema.prepare(labelled, reporter=reporter)
    schema = _without_own_outputs(schema, prepared, task, reporter)
    leaks = find_leaks(prepared, schema, task, labels, [c.name for c in schema.columns if c.chosen])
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
    layout = replace(plain, pairs=find_pairs(Features(prepared, plain)))
    return Dataset(frame, rows, schema, layout, task, prepared, labels, leaks)


def _without_totals(
    frame: pl.DataFrame, label: pl.Series, reporter: Reporter
) -> tuple[pl.DataFrame, pl.Series]:
    """A row of totals must not become a class. Above the last row it loses only its label, so that the rows
    after it keep their numbers.
    """
    if not frame.width:
        return frame, label
    columns = [label, *frame.iter_columns()]
    table = pl.DataFrame({str(place): column for place, column in enumerate(columns)})
    for row in reversed(total_rows(table)):
        cells = values.as_text(label)
        if not _is_label_of_total(cells[row], cells[:row].drop_nulls()):
            continue
        reporter.warn(f'Row {row + 1:,} is a row of totals, so its label "{cells[row]}" is not a class.')
        if row == frame.height - 1:
            frame, label = frame.head(row), label.head(row)
        else:
            rows = pl.Series(np.arange(len(label))).scatter(row, None)
            label = label.alias("").gather(rows).alias(label.name)
    return frame, label


def _is_label_of_total(cell: str | None, above: pl.Series) -> bool:
    """It is no class of the rows above: either the word, or the sum, count or mean of their labels."""
    if cell is None or values.is_missing(cell) or above.is_empty():
        return False
    # Where most classes have one row, a new label is no sign of anything.
    if 2 * above.n_unique() > len(above):
        return False
    number = values.number(cell)
    if number is None:
        return not above.str.to_lowercase().str.contains(cell.strip().lower(), literal=True).any()
    numbers = values.numbers(above, ".").drop_nulls().to_numpy()
    if number in numbers:
        return False
    is_mean = len(numbers) > 0 and not number.is_integer() and abs(number - numbers.mean()) < _ROUNDED
    return is_mean or number in (numbers.sum(), len(above))


def _without_own_outputs(schema: Schema, prepared: pl.DataFrame, task: Task, reporter: Reporter) -> Schema:
    """They came from a model of the labels, and new rows will not have them."""
    columns = [column for column in schema.columns if column.role in FEATURE_ROLES and not column.chosen]
    names = own_outputs(prepared, columns, task)
    if names:
        reporter.warn(
            f"Columns like those that textstack writes are left out: {quoted(names)}. If one is your own and "
            f"is known before the label is, keep it, as with {keeping(names[:1], schema)}."
        )
    for name in names:
        schema = schema.without(name, "written by textstack")
    return schema


def _schema(
    frame: pl.DataFrame,
    whole: pl.DataFrame,
    label: str,
    options: Options,
    reporter: Reporter,
    test: pl.DataFrame | None,
) -> Schema:
    """Of `frame`, the labelled rows of `whole`."""
    given = {role: list(getattr(options, role)) for role in _ROLE_OPTIONS}
    names = [name for of_role in (*given.values(), options.use) for name in of_role]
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
    if options.use:
        given = _roles_for_use(frame, given, options)
    schema = infer_schema(frame, **given, id=options.id, test=test, reporter=reporter, whole=whole)
    for option, name in splitters.items():
        if name is not None:
            column = next(c for c in schema.columns if c.name == find_column(name, frame.columns))
            if column.name in schema.features and not column.chosen and column.role != "text":
                schema = schema.without(column.name, f"used for {option}")
    return schema


def _roles_for_use(
    frame: pl.DataFrame, given: dict[str, list[str]], options: Options
) -> dict[str, list[str]]:
    """The role options that `--use` stands for: its columns keep their roles, and all but ids are ignored."""
    used = {find_column(name, frame.columns) for name in options.use}
    asked = {find_column(name, frame.columns): role for role, names in given.items() for name in names}
    roles: dict[str, list[str]] = {role: [] for role in _ROLE_OPTIONS}
    # A role given to an unused column is dropped, so that its values cannot stop the run.
    of_used: dict[str, Any] = {
        role: [name for name in used if asked.get(name) == role] for role in _ROLE_OPTIONS
    }
    for column in infer_schema(frame, **of_used, id=options.id).columns:
        if column.name not in used:
            if column.role != "id" or column.name in asked:
                roles["ignore"].append(column.name)
        elif column.role in FEATURE_ROLES:
            roles[column.role].append(column.name)
        elif column.chosen:
            option = "--id" if column.role == "id" else "--ignore"
            raise TextstackError(f'The column "{column.name}" is in both --use and {option}. Pick one.')
        else:
            roles[_feature_role(column, frame.get_column(column.name))].append(column.name)
    return roles


def _feature_role(column: Column, cells: pl.Series) -> str:
    """For a column that would have been an id, or ignored."""
    sample = [
        cell for cell in values.as_text(cells).drop_nulls().head(_SAMPLE) if not values.is_missing(cell)
    ]
    for role, read in (("date", values.days), ("number", values.number)):
        if sample and None not in map(read, sample):
            return role
    return "text" if column.role == "id" else "category"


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
