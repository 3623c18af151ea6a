"""Sums of decision trees as plain arrays, so that predicting needs no tree library."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textstack.base.stored import Stored, require, require_array, require_indices
from textstack.base.workers import Workers
from textstack.features.sparse.rows import Sparse
from textstack.kernels.compile import kernel
from textstack.kernels.lanes import LANES, above, load, splat, trailing_zeros

_ROWS_AT_ONCE = 64
"""A row is one bit of an int64."""
_STACK_DEPTH = _ROWS_AT_ONCE + 2
"""Each waiting node has rows of its own, however deep the tree. A child is written before it is counted."""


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

    def check(self) -> None:
        require_array("roots", self.roots, np.int32, None)
        require_array("nodes", self.nodes, np.int32, None, 3)
        require_array("thresholds", self.thresholds, np.float32, len(self.nodes))
        require_array("values", self.values, np.float32, None)
        require_array("outputs", self.outputs, np.int32, len(self.values))
        require_array("base", self.base, np.float64, None)
        require_indices("outputs", self.outputs, len(self.base))
        is_leaf = self.nodes[:, 0] < 0
        self._check_branches(self.nodes.compress(~is_leaf, axis=0))
        self._check_leaves(self.nodes.compress(is_leaf, axis=0))

    def _check_branches(self, branches: np.ndarray) -> None:
        """With exactly one way into each node, no walk from a root can come to a node twice."""
        ways_in = np.concatenate([self.roots, branches[:, 1], branches[:, 2]])
        require_indices("roots and children", ways_in, len(self.nodes))
        reached = np.zeros(len(self.nodes), bool)
        reached[ways_in] = True
        require(
            len(ways_in) == len(self.nodes) and reached.all(), "each node to be a root or have one parent"
        )

    def _check_leaves(self, leaves: np.ndarray) -> None:
        starts, stops = leaves[:, 1], leaves[:, 2]
        in_turn = np.array_equal(np.insert(stops, 0, 0), np.append(starts, np.int32(len(self.values))))
        require(in_turn and (starts <= stops).all(), "the leaves to share out the values in turn")

    def check_use(self, columns: int, width: int) -> None:
        """Raise `Inconsistent` unless it reads no more than `columns` columns, and has `width` outputs."""
        require(self.nodes[:, 0].max(initial=-1) < columns, f"trees that read only {columns} columns")
        require_array("a forest's base", self.base, np.float64, width)

    def totals(
        self, dense: np.ndarray | None = None, sparse: Sparse | None = None, workers: Workers | None = None
    ) -> np.ndarray:
        """float64 `[rows, outputs]`. The columns of `sparse` are numbered after those of `dense`."""
        rows = len(dense) if dense is not None else len(sparse or ())
        first = np.empty((rows, 0), np.float32) if dense is None else np.ascontiguousarray(dense, np.float32)
        rest = Sparse.empty(rows, np.float32) if sparse is None else sparse
        totals = np.empty((rows, len(self.base)))
        totals[:] = self.base
        places, read = self._places
        trees = self.roots, self.nodes, self.thresholds, self.outputs, self.values

        def add(some: slice) -> None:
            blocks = math.ceil(min(some.stop - some.start, _ROWS_AT_ONCE) / LANES)
            scratch = np.zeros((read + 1, blocks * LANES), np.float32)
            stack = np.empty((_STACK_DEPTH, 2), np.int64)
            _add_leaves(first[some], rest[some].arrays, trees, places, scratch, stack, totals[some])

        if rows:
            (workers or Workers(1)).over(rows, add)
        return totals

    @cached_property
    def _places(self) -> tuple[np.ndarray, int]:
        """A number from 1 for each column that a node reads, else 0; and how many are read."""
        read = np.unique(self.nodes[self.nodes[:, 0] >= 0, 0])
        places = np.zeros(read.max(initial=0) + 2, np.int32)
        places[read] = np.arange(1, len(read) + 1)
        return places, len(read)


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
    places: np.ndarray,
    scratch: np.ndarray,
    stack: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Send up to 64 rows down each tree together, as the bits of an integer, and add up their leaves.

    One row at a time, each step would wait for the one before. `scratch[places[column], lane]` holds the
    rows' values, so that a node compares them all at once.
    """
    starts, stops, columns, data = sparse
    roots, nodes, thresholds, outputs, values = trees
    offset, last, lanes = dense.shape[1], len(places) - 1, scratch.shape[1]
    blocks = lanes // LANES
    for first in range(0, len(totals), lanes):
        count = min(lanes, len(totals) - first)
        for lane in range(count):
            for column in range(min(offset, last)):
                scratch[places[column], lane] = dense[first + lane, column]
            for entry in range(starts[first + lane], stops[first + lane]):
                scratch[places[min(offset + columns[entry], last)], lane] = data[entry]
        all_rows = -1 if count == _ROWS_AT_ONCE else (1 << count) - 1
        for root in roots:
            stack[0, 0], stack[0, 1] = root, all_rows
            waiting = 1
            while waiting:
                waiting -= 1
                node, rows = np.uint64(stack[waiting, 0]), stack[waiting, 1]
                if nodes[node, 0] >= 0:
                    place = places[nodes[node, 0]] * blocks
                    threshold = splat(thresholds[node])
                    right = 0
                    for block in range(blocks):
                        right |= above(load(scratch, place + block), threshold) << (block * LANES)
                    # A child that gets no row is written but not counted, which spares a branch.
                    stack[waiting, 0], stack[waiting, 1] = nodes[node, 1], rows & ~right
                    waiting += (rows & ~right) != 0
                    stack[waiting, 0], stack[waiting, 1] = nodes[node, 2], rows & right
                    waiting += (rows & right) != 0
                    continue
                for entry in range(nodes[node, 1], nodes[node, 2]):
                    remaining, output, value = rows, np.uint64(outputs[entry]), values[entry]
                    while remaining:
                        totals[np.uint64(first + trailing_zeros(remaining)), output] += value
                        remaining &= remaining - 1
        for lane in range(count):
            for entry in range(starts[first + lane], stops[first + lane]):
                scratch[places[min(offset + columns[entry], last)], lane] = 0
