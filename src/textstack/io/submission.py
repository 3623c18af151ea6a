"""Predictions in the shape of a contest's sample submission."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError, listed
from textstack.schema.frames import loose
from textstack.schema.identifiers import name_says
from textstack.schema.values import as_text, category, each, number
from textstack.tasks.label_columns import label_names
from textstack.tasks.labels import class_key
from textstack.tasks.protocol import Task

_PROBABILITY_WORDS = ("prob", "score", "p_")
_LABEL = -1
"""A label of several columns goes on with -2, -3 and so on."""


@dataclass(frozen=True)
class _Shape:
    id: str | None
    sources: dict[str, int]
    """For each of the sample's other columns, the class whose probability fills it, or `_LABEL`."""
    order: np.ndarray | None
    """For each of the sample's rows, the row of the predictions."""


def check_like(
    sample: pl.DataFrame,
    ids: pl.Series | None,
    task: Task,
    rows: int | None = None,
    metric: str | None = None,
) -> str:
    """Refuse a sample that does not fit these ids, or this many rows. Else say what will fill it."""
    contents = []
    for name, source in _shape(sample, ids, task, rows, metric).sources.items():
        if source <= _LABEL:
            contents.append(f"the predicted {'label' if task.classes else 'number'} in {name}")
        else:
            contents.append(f'the probability of "{task.classes[source]}" in {name}')
    return f"The submission has {listed(contents, 3)}."


def ids_for(sample: pl.DataFrame, table: pl.DataFrame, ids: pl.Series | None) -> pl.Series | None:
    """The ids to match with the sample's: the column of `table` named as its first, else `ids`."""
    shared = [name for name in table.columns if loose(name) == loose(sample.columns[0])]
    in_sample = ids is not None and loose(ids.name) in map(loose, sample.columns)
    return table.get_column(shared[0]) if shared and sample.width > 1 and not in_sample else ids


def like(
    sample: pl.DataFrame,
    predictions: pl.DataFrame,
    ids: pl.Series | None,
    task: Task,
    metric: str | None = None,
) -> pl.DataFrame:
    """`predictions` with the sample's columns, id order and kind of value. Its last columns are the label's
    and each class's probability, whatever their names.

    A sample of only 0 and 1 could stand for labels or probabilities. It means labels, unless the column's
    name or the `metric` says otherwise.
    """
    shape = _shape(sample, ids, task, predictions.height, metric)
    ordered = predictions if shape.order is None else predictions[shape.order]
    parts = len(label_names(task))
    columns = ordered.get_columns()[-parts - len(task.classes) :]
    by_source = {_LABEL - place: column for place, column in enumerate(columns[:parts])}
    by_source |= dict(enumerate(columns[parts:]))
    return pl.DataFrame(
        {
            name: sample.get_column(name) if name == shape.id else by_source[shape.sources[name]]
            for name in sample.columns
        }
    )


def _shape(
    sample: pl.DataFrame, ids: pl.Series | None, task: Task, rows: int | None, metric: str | None
) -> _Shape:
    by_class = {
        class_key(prefix + name): position
        for prefix in (f"{task.label}_", "class_", "prob_", "proba_", "p_", "")
        for position, name in enumerate(task.classes)
    }
    id_name = _id_column(sample, ids, task, by_class)
    names = [name for name in sample.columns if name != id_name]
    sources = {name: by_class[class_key(name)] for name in names if class_key(name) in by_class}
    parts = {loose(name): _LABEL - place for place, name in enumerate(label_names(task))}
    own = {name: parts[loose(name)] for name in names if loose(name) in parts}
    if len(parts) > 1:
        # A column that is named after its class may be for the label or for its probability.
        by_name = [sample.get_column(name) for name in own if name in sources]
        sources = own | sources if _are_for_probabilities(by_name, metric) else sources | own
    elif len(names) == 1:
        sources = {names[0]: _single_source(sample.get_column(names[0]), sources.get(names[0]), task, metric)}
    else:
        sources |= own
    if not names or len(sources) < len(names):
        by_each = f", or one for each class ({listed(task.classes)})" if task.classes else ""
        needed = f"the columns {listed(label_names(task))}" if len(parts) > 1 else f"one column{by_each}"
        raise TextstackError(
            f"Cannot tell what goes in the sample submission's columns ({listed(sample.columns)}). Beside "
            f"the id it needs {needed}."
        )
    if id_name is not None and ids is not None and sample.height:
        return _Shape(id_name, sources, _order(sample.get_column(id_name), ids))
    rows = len(ids) if ids is not None else rows
    if rows is not None and rows != sample.height:
        raise TextstackError(
            f"The sample submission has {sample.height:,} rows, but there are {rows:,} to predict. "
            "Give the sample that belongs to this test file, or name the id column with --id."
        )
    return _Shape(id_name, sources, None)


def _id_column(
    sample: pl.DataFrame, ids: pl.Series | None, task: Task, by_class: dict[str, int]
) -> str | None:
    if sample.width == 1:
        return sample.columns[0] if ids is not None and loose(sample.columns[0]) == loose(ids.name) else None
    labels = set(map(loose, label_names(task)))
    others = [n for n in sample.columns if class_key(n) not in by_class and loose(n) not in labels]
    same_name = [name for name in sample.columns if ids is not None and loose(name) == loose(ids.name)]
    named_like_ids = [name for name in others if name_says(name) in ("id", "row id")]
    candidates = same_name + named_like_ids + others
    return candidates[0] if candidates else None


def _are_for_probabilities(columns: list[pl.Series], metric: str | None) -> bool:
    cells = {cell for column in columns for cell in as_text(column).drop_nulls().unique() if cell.strip()}
    if any(number(cell) is None for cell in cells):
        return False
    decimals = any(column.dtype.is_float() for column in columns) or any("." in cell for cell in cells)
    return decimals or metric in ("auc", "logloss")


def _single_source(column: pl.Series, named_class: int | None, task: Task, metric: str | None) -> int:
    if not task.classes:
        return _LABEL
    cells = [cell for cell in as_text(column).drop_nulls().unique().to_list() if cell.strip()]
    numbers = [number(cell) for cell in cells]
    fractions = all(value is not None and 0 <= value <= 1 for value in numbers)
    keys = {class_key(name) for name in task.classes}
    are_classes = all(class_key(cell) in keys for cell in cells)
    if task.positive is None:
        if fractions and not are_classes and any(value not in (0, 1) for value in numbers):
            raise TextstackError(
                f'The sample submission has one probability, in "{column.name}", but the label has '
                f"{len(keys)} classes. Give it one column for each class, or a label in each row."
            )
        return _LABEL
    decimals = column.dtype.is_float() or any("." in cell for cell in cells)
    hinted = (
        metric in ("auc", "logloss")
        or any(word in column.name.lower() for word in _PROBABILITY_WORDS)
        or (decimals and not any("." in name for name in task.classes) and task.dtype != "float")
    )
    if not fractions or (are_classes and not hinted):
        return _LABEL
    if named_class is None or loose(column.name) == loose(task.label):
        return task.positive
    return named_class


def _order(wanted: pl.Series, ids: pl.Series) -> np.ndarray | None:
    asked = each(as_text(wanted), category, pl.String).to_list()
    predicted = each(as_text(ids), category, pl.String).to_list()
    if asked == predicted:
        return None
    rows = {key: row for row, key in enumerate(predicted)}
    if len(rows) < len(predicted):
        raise TextstackError(
            f'Ids repeat in "{ids.name}", so the rows cannot be put in the sample submission\'s order. '
            "Name a column of distinct ids with --id."
        )
    for lacking, place, other in (
        ([key for key in asked if key not in rows], "sample submission", "file to predict"),
        (sorted(rows.keys() - set(asked)), "file to predict", "sample submission"),
    ):
        if lacking:
            raise TextstackError(
                f"The {place} has ids that the {other} lacks ({len(lacking):,}: {listed(lacking, 3)}). "
                "Give the sample that belongs to this test file, or name the id column with --id."
            )
    return np.array([rows[key] for key in asked])
