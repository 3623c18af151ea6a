"""From the user's column of weights to weights on the scale of rows."""

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.schema.frames import find_column, loose
from textstack.schema.roles import infer_schema
from textstack.schema.values import as_text, numbers
from textstack.tasks.weights import Weights

_MOST_MEAN_REPEATS = 10
"""Whole numbers with a larger mean are taken for survey weights, which add no evidence by being large."""
_LEAST_SHARE = 1e-6
"""Of the mean weight. A smaller one is raised to this, so that the solver can divide by it in float32."""
_ROLE_OPTIONS = ("text", "category", "number", "date", "use")


def weight_column(frame: pl.DataFrame, label: str, options: Options) -> pl.Series | None:
    """The column that `options.weight` names. `frame` is the table without its label."""
    if options.weight is None:
        return None
    if options.weight not in frame.columns and loose(options.weight) == loose(label):
        raise TextstackError(f'"{label}" is the label, so it cannot be the weight. Name another column.')
    name = find_column(options.weight, frame.columns)
    named = {role: getattr(options, role) for role in _ROLE_OPTIONS} | {
        "id": [options.id] if options.id else []
    }
    for role, names in named.items():
        if name in (find_column(each, [*frame.columns, label]) for each in names):
            raise TextstackError(f'The column "{name}" is in both --weight and --{role}. Pick one.')
    return frame.get_column(name)


def read_weights(column: pl.Series) -> np.ndarray:
    """float64, with NaN where a cell is not a finite number."""
    decimal = "."
    if not column.dtype.is_numeric() and column.dtype != pl.Boolean and not _is_plain(column):
        decimal = infer_schema(column.to_frame(), number=[column.name]).columns[0].decimal or "."
    return numbers(column, decimal).to_numpy()


def _is_plain(column: pl.Series) -> bool:
    """Whether no cell has a comma, so that a point can only be a decimal point."""
    return not as_text(column).str.contains(",", literal=True).any()


def weighty_rows(column: pl.Series, given: np.ndarray) -> np.ndarray:
    """The rows whose weight is not 0."""
    rows = np.flatnonzero(given != 0)
    if len(given) and not len(rows):
        raise TextstackError(f'Every weight in "{column.name}" is zero. Give some rows a weight above 0.')
    return rows


def training_weights(column: pl.Series, given: np.ndarray, rows: np.ndarray) -> Weights:
    """Of the rows that are trained on: small whole numbers as they are, and others with a mean of 1."""
    weights = given[rows]
    wrong = rows[~(weights > 0)]
    if len(wrong):
        cell = as_text(column)[int(wrong[0])]
        found = f"has {cell[:40]!r}" if cell else "has none"
        others = f", and {len(wrong) - 1:,} more are wrong" if len(wrong) > 1 else ""
        raise TextstackError(
            f'A weight must be a finite number that is not negative, but in "{column.name}" row '
            f"{wrong[0] + 1:,} {found}{others}. Correct it, or give 0 to leave the row out."
        )
    # By the largest first, so that no sum overflows.
    shares = weights / weights.max()
    if not (weights % 1).any() and shares.mean() * weights.max() <= _MOST_MEAN_REPEATS + 1e-9:
        scaled = weights.astype(np.int64)
    else:
        scaled = np.maximum(shares / shares.mean(), _LEAST_SHARE)
    return None if (scaled == 1).all() else scaled


def describe_weights(weights: Weights, left_out: int) -> str:
    if weights is None:
        meaning = "the rows weigh the same"
    elif weights.dtype.kind == "f":
        meaning = f"scaled to a mean of 1, they go from {weights.min():.3g} to {weights.max():.3g}"
    else:
        meaning = f"they count as repeats, {weights.sum():,} rows in all"
    return f"Weights: {meaning}." + (f" {left_out:,} rows of weight 0 are left out." if left_out else "")
