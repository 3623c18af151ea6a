"""Sparse rows that several threads can fill at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from textstack.base.workers import Workers
from textstack.kernels.compile import subkernel

ALL = slice(None)
_ENTRIES_AT_ONCE = 1 << 20
"""In pickling. Compacting needs several integers of scratch memory for each entry."""


@dataclass(frozen=True, eq=False)
class Sparse:
    """Row `i` is `indices[starts[i]:stops[i]]` and the same slice of `values`.

    Unlike CSR, there may be unused room between rows. So threads write without a second copy, and choosing
    rows copies no entries.
    """

    starts: np.ndarray
    stops: np.ndarray
    indices: np.ndarray
    """uint32: column numbers, or hashed keys."""
    values: np.ndarray
    """float32 weights, or uint8 counts that stop at 255."""
    width: int = 1 << 32

    @staticmethod
    def empty(rows: int, dtype: type) -> "Sparse":
        """Rows with no entries and no columns."""
        none = np.zeros(rows, np.int64)
        return Sparse(none, none, np.empty(0, np.uint32), np.empty(0, dtype), 0)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: np.ndarray | slice) -> "Sparse":
        if rows is ALL:
            return self
        return Sparse(self.starts[rows], self.stops[rows], self.indices, self.values, self.width)

    @property
    def lengths(self) -> np.ndarray:
        return self.stops - self.starts

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The form in which kernels take it."""
        return self.starts, self.stops, self.indices, self.values

    def compact(self) -> "Sparse":
        """The same rows with no room between them."""
        lengths = self.lengths
        stops = np.cumsum(lengths)
        starts = stops - lengths
        entries = np.repeat(self.starts - starts, lengths) + np.arange(lengths.sum())
        return Sparse(starts, stops, self.indices[entries], self.values[entries], self.width)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the room between rows, which holds other rows or uninitialised memory."""
        step = max(1, len(self) * _ENTRIES_AT_ONCE // max(1, int(self.lengths.sum())))
        parts = [self[start : start + step].compact() for start in range(0, max(1, len(self)), step)]
        indices = np.concatenate([part.indices for part in parts])
        values = np.concatenate([part.values for part in parts])
        stops = np.cumsum(self.lengths)
        return Sparse, (stops - self.lengths, stops, indices, values, self.width)

    def to_scipy(self) -> Any:
        """A `scipy.sparse.csr_matrix` with sorted indices."""
        from scipy.sparse import csr_matrix

        rows = self.compact()
        matrix = csr_matrix(
            (rows.values, rows.indices.view(np.int32), np.append(0, rows.stops)), (len(self), self.width)
        )
        matrix.sort_indices()
        return matrix


def fill_rows(
    workers: Workers,
    room: np.ndarray,
    dtype: type,
    fill: Callable[[slice, Sparse], None],
    width: int = 1 << 32,
) -> Sparse:
    """Build rows of at most `room[i]` entries, by calling `fill(rows, out)` for ranges of rows.

    `out` starts as empty rows, each at the start of its room. `fill` may move them closer together.
    """
    ends = room.cumsum()
    size = int(ends[-1]) if len(ends) else 0
    starts = ends - room
    made = Sparse(starts, starts.copy(), np.empty(size, np.uint32), np.empty(size, dtype), width)
    if len(room) == 1:
        fill(ALL, made)
    elif size:
        workers.over(len(room), lambda rows: fill(rows, made[rows]))
    return made


@subkernel
def longest_row(starts: np.ndarray, stops: np.ndarray) -> int:
    most = 0
    for row in range(len(starts)):
        most = max(most, stops[row] - starts[row])
    return most
