"""The columns' roles, as the values and the user's options together decide them."""

from typing import Any

import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Reporter
from textstack.leaks.columns import keeping
from textstack.leaks.evidence import quoted
from textstack.leaks.outputs import own_outputs
from textstack.schema import values
from textstack.schema.columns import FEATURE_ROLES, Column, Schema
from textstack.schema.frames import find_column, find_columns
from textstack.schema.roles import infer_schema, reads_as_text
from textstack.tasks.protocol import Task

_ROLE_OPTIONS = ("text", "category", "number", "date", "ignore")
_SAMPLE = 200
"""The cells read to find a role for a column in `--use` that would have had none."""


def choose_schema(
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
    schema = infer_schema(
        frame, **given, id=options.id, test=test, reporter=reporter, whole=whole, label=label
    )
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
    used = {found for name in options.use for found in find_columns(name, frame.columns)}
    asked = {
        found: role
        for role, names in given.items()
        for name in names
        for found in find_columns(name, frame.columns)
    }
    roles: dict[str, list[str]] = {role: [] for role in _ROLE_OPTIONS}
    # A role given to an unused column is dropped, so that its values cannot stop the run.
    of_used: dict[str, Any] = {
        role: [name for name in used if asked.get(name) == role] for role in _ROLE_OPTIONS
    }
    for column in infer_schema(frame, **of_used, id=options.id, whole=frame.clear()).columns:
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
    return "text" if column.role == "id" or reads_as_text(cells) else "category"


def without_own_outputs(schema: Schema, prepared: pl.DataFrame, task: Task, reporter: Reporter) -> Schema:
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
