"""`X`, `y` and `sample_weight` as scikit-learn passes them.

Some messages hold scikit-learn's own phrases, which its checks and its users search for.
"""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning

from textstack.base.errors import TextstackError
from textstack.schema.frames import as_frame, as_labels, distinct_names, without
from textstack.tasks.label_columns import columns_named_by, take_label


def input_frame(X: Any) -> pl.DataFrame:
    if issparse(X):
        raise TextstackError("X is a sparse matrix, which is not supported. Give the texts themselves.")
    if isinstance(X, np.ndarray) and X.dtype.kind == "c":
        raise TextstackError("Complex data not supported. Give the real and imaginary parts as columns.")
    return as_frame(X)


def training_frame(X: Any) -> pl.DataFrame:
    if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "iuf":
        raise TextstackError(
            "A flat X is a list of texts, and this one holds numbers. Reshape your data with "
            "X.reshape(-1, 1) if they are one feature."
        )
    frame = input_frame(X)
    if not frame.width:
        raise TextstackError(
            f"X has 0 feature(s) (shape={getattr(X, 'shape', frame.shape)}) while a minimum of 1 is "
            "required. Give a table or a list of texts."
        )
    if frame.height == 1:
        raise TextstackError("X has 1 sample, which is too few to learn from. Add rows.")
    return frame


def is_array(X: Any) -> bool:
    """Rows or texts whose columns are known only by position."""
    return isinstance(X, np.ndarray | list | tuple) and not has_column_names(X)


def has_column_names(X: Any) -> bool:
    """A list of texts, an array and a pandas table with numbered columns have none."""
    if isinstance(X, list | tuple):
        return bool(X) and isinstance(X[0], Mapping)
    if isinstance(X, Mapping | pl.LazyFrame) or hasattr(X, "column_names"):
        return True
    return hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)


def split_label(frame: pl.DataFrame, y: Any) -> tuple[pl.DataFrame, pl.Series]:
    """The table without the columns that `y` names or repeats, and the label as one column."""
    if names := columns_named_by(y, frame):
        return take_label(frame, names)
    label = given_labels(y)
    if len(label) != frame.height:
        raise TextstackError(f"There are {frame.height:,} rows but {len(label):,} labels.")
    columns = as_frame(y).get_columns() if hasattr(y, "columns") else [label]
    repeated = [each.name for each in columns if each.name in frame and frame[each.name].equals(each)]
    return without(frame, *repeated) if repeated else frame, label


def given_labels(y: Any) -> pl.Series:
    if y is None:
        raise TextstackError(
            "textstack requires y to be passed, but the target y is None. Give the labels, or the name of "
            "their column."
        )
    if hasattr(y, "__array__") and not isinstance(y, Iterable):
        y = np.asarray(y)
    if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
    return as_labels(y)


def with_pandas_order(label: pl.Series, X: Any, y: Any) -> pl.Series:
    """An Enum in the order of its categories, if the label's words came from an ordered categorical."""
    source = X if isinstance(y, str | list | tuple) else y
    if hasattr(source, "iloc") and source.ndim == 2:
        dtype = {str(name): dtype for name, dtype in source.dtypes.items()}.get(label.name)
    else:
        dtype = getattr(source, "dtype", None)
    if dtype is None or not getattr(dtype, "ordered", False) or label.dtype != pl.String:
        return label
    return label.cast(pl.Enum(as_labels(dtype.categories.tolist()).cast(pl.String)))


def as_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """float64 `[rows]`."""
    try:
        weights = np.asarray(sample_weight).astype(np.float64)
    except (TypeError, ValueError):
        raise TextstackError(
            "sample_weight takes a number for each row. To give groups, name them: fit(X, y, groups=...)."
        ) from None
    if weights.shape != (rows,):
        raise TextstackError(f"There are {rows:,} rows, but sample_weight has the shape {weights.shape}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise TextstackError("sample_weight takes finite numbers of 0 or more. Give 0 to leave a row out.")
    if not weights.any():
        raise TextstackError("Every weight in sample_weight is zero. Give some rows a weight above 0.")
    return weights


def with_side_column(frame: pl.DataFrame, column: pl.Series) -> pl.DataFrame:
    """`frame` with `column` last, under another name if its own is taken."""
    name = distinct_names([*frame.columns, column.name])[-1]
    return pl.DataFrame([*frame.get_columns(), column.alias(name)])
