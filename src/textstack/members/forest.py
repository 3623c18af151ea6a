"""Sums of decision trees as plain arrays, so that predicting needs no tree library."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from textstack.base.kernels import kernel
from textstack.base.stored import Stored
from textstack.base.workers import Workers
from textstack.features.sparse import Sparse


@dataclass(frozen=True, eq=False)
class Forest(Stored):
    """A row's output is `base` plus the values of the leaves that it reaches, one leaf in each tree."""

    roots: np.ndarray
    """int32 `[trees]`"""
    nodes: np.ndarray
    """int32 `[nodes, 3]`: column, left child and right child. A leaf has -1, then its range in `values`."""
    thresholds: np.ndarray
    """float32 `[nodes]`. A row goes left when its value is at most this, or is NaN."""
    outputs: np.ndarray
    """int32: the output that each of `values` adds to."""
    values: np.ndarray
    """float32: the leaves' non-zero values."""
    base: np.ndarray
    """float64 `[outputs]`"""

    def totals(
        self, dense: np.ndarray | None = None, sparse: Sparse | None = None, workers: Workers | None = None
    ) -> np.ndarray:
        """float64 `[rows, outputs]`. The columns of `sparse` are numbered after those of `dense`."""
        rows = len(dense) if dense is not None else len(sparse or ())
        first = np.empty((rows, 0), np.float32) if dense is None else np.ascontiguousarray(dense, np.float32)
        none = np.zeros(rows, np.int64)
        rest = (
            Sparse(none, none, np.empty(0, np.uint32), np.empty(0, np.float32), 0)
            if sparse is None
            else sparse
        )
        totals = np.tile(self.base, (rows, 1))
        trees = self.roots, self.nodes, self.thresholds, self.outputs, self.values

        def add(some: slice) -> None:
            scratch = np.zeros(first.shape[1] + rest.width, np.float32)
            _add_leaves(first[some], rest[some].arrays, trees, scratch, totals[some])

        (workers or Workers(1)).over(rows, add)
        return totals


def round_down(thresholds: np.ndarray) -> np.ndarray:
    """float32 thresholds that keep every comparison with a float32 value as it was."""
    limit = np.finfo(np.float32).max
    rounded = np.clip(thresholds, -limit, limit).astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def join(forests: Sequence[Forest], scale: float = 1.0) -> Forest:
    """The sum of `forests`, times `scale`."""
    roots, nodes = [], []
    node_count = value_count = 0
    for forest in forests:
        moved = forest.nodes.copy()
        moved[:, 1:] += np.where(moved[:, :1] < 0, value_count, node_count).astype(np.int32)
        roots.append(forest.roots + node_count)
        nodes.append(moved)
        node_count += len(moved)
        value_count += len(forest.values)
    return Forest(
        np.concatenate(roots),
        np.concatenate(nodes),
        np.concatenate([forest.thresholds for forest in forests]),
        np.concatenate([forest.outputs for forest in forests]),
        np.concatenate([forest.values for forest in forests]) * np.float32(scale),
        np.sum([forest.base for forest in forests], axis=0) * scale,
    )


@kernel
def _add_leaves(
    dense: np.ndarray,
    sparse: tuple[np.ndarray, ...],
    trees: tuple[np.ndarray, ...],
    scratch: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Lay each row out in `scratch`, walk it down each tree, and add the leaf's values to `totals[row]`."""
    starts, stops, columns, data = sparse
    roots, nodes, thresholds, outputs, values = trees
    offset = dense.shape[1]
    for row in range(len(totals)):
        for column in range(offset):
            scratch[column] = dense[row, column]
        for entry in range(starts[row], stops[row]):
            scratch[offset + columns[entry]] = data[entry]
        for root in roots:
            node = np.uint32(root)
            while nodes[node, 0] >= 0:
                node = np.uint32(nodes[node, 1 + (scratch[np.uint32(nodes[node, 0])] > thresholds[node])])
            for entry in range(nodes[node, 1], nodes[node, 2]):
                totals[row, outputs[entry]] += values[entry]
        for entry in range(starts[row], stops[row]):
            scratch[offset + columns[entry]] = 0
