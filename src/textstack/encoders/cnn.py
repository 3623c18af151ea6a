"""A trained TextCNN, which predicts without torch. `pytorch.textcnn` trains it."""

import numpy as np

from textstack.encoders.checkpoint import Arrays

Columns = list[list[np.ndarray]]
"""For each column and row, the positions of its tokens in the table."""

WINDOWS = (1, 2, 3, 4)
"""The numbers of tokens that a filter spans. Each adds weights and time in proportion to its length."""
SHARED_VALUE = 4.0
"""Of the channel that marks a shared token. Larger gives it more say against the many of unit spread."""
_ROWS_AT_ONCE = 128
"""Bounds the memory of the filters' responses."""


def weight_shapes(
    tuned: int, axes: int, columns: int, filters: int, width: int
) -> dict[str, tuple[int, ...]]:
    """By the names that `pytorch.textcnn.Convolutions` gives its parameters."""
    shapes: dict[str, tuple[int, ...]] = {"shifts.weight": (tuned + 1, axes)}
    responses = filters * sum(WINDOWS)
    for column in range(columns):
        shapes[f"filters.{column}.weight"] = (responses, axes + 1)
        shapes[f"filters.{column}.bias"] = (responses,)
    return shapes | {"head.weight": (width, columns * len(WINDOWS) * filters), "head.bias": (width,)}


def cnn_scores(table: np.ndarray, tuned: int, columns: Columns, weights: Arrays) -> np.ndarray:
    """float32 `[rows, width]`. The first `tuned` rows of `table` have a trained shift."""
    weights = {name: value.astype(np.float32) for name, value in weights.items()}
    vectors = table.astype(np.float32)
    vectors[:tuned] += weights["shifts.weight"][:tuned]
    scores = []
    for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
        some = [column[start : start + _ROWS_AT_ONCE] for column in columns]
        pooled = np.hstack([_pooled(vectors, some, number, weights) for number in range(len(some))])
        scores.append(pooled @ weights["head.weight"].T + weights["head.bias"])
    return np.concatenate(scores)


def _pooled(vectors: np.ndarray, columns: Columns, number: int, weights: Arrays) -> np.ndarray:
    """Each filter's largest response in each row. A window that runs past a text's end sees zeros there."""

    def keys(column: list[np.ndarray]) -> np.ndarray:
        return np.concatenate([row * len(vectors) + ids.astype(np.int64) for row, ids in enumerate(column)])

    own = columns[number]
    others = [keys(column) for column in columns[:number] + columns[number + 1 :]]
    shared = np.isin(keys(own), np.concatenate(others) if others else [])
    inputs = np.column_stack([vectors[np.concatenate(own)], np.float32(SHARED_VALUE) * shared])
    responses = inputs @ weights[f"filters.{number}.weight"].T + weights[f"filters.{number}.bias"]
    sizes = np.array([len(ids) for ids in own])
    ends, places = sizes.cumsum(), np.arange(len(responses))
    left = np.repeat(ends, sizes) - places
    by_offset = iter(np.split(responses, sum(WINDOWS), axis=1))
    windows = [
        sum(np.roll(next(by_offset), -at, axis=0) * (left > at)[:, None] for at in range(size))
        for size in WINDOWS
    ]
    return np.maximum(np.maximum.reduceat(np.hstack(windows), ends - sizes), 0)
