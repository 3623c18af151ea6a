"""TF-IDF matrices over hashed keys. The vocabulary is the set of hash buckets that enough rows use."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.features.sparse.cells import Cells, OverlapBins, learn_cells
from textstack.features.sparse.grams import Grams
from textstack.features.sparse.masks import Masked
from textstack.features.sparse.pairs import Compared
from textstack.features.sparse.rows import Sparse, fill_rows
from textstack.features.sparse.subwords import Subwords
from textstack.features.store import Features, Layout, Pair
from textstack.kernels.compile import kernel, subkernel
from textstack.kernels.lanes import count_bits

KeySource = Grams | Compared | Masked | OverlapBins | Cells | Subwords
PairPart = Literal["shared", "unshared", "overlap", "masked"]
PARTS: tuple[PairPart, ...] = ("shared", "unshared", "overlap")
Lookup = tuple[int, np.ndarray, np.ndarray]
"""A block as kernels take it: the shift from a key to its bucket, the index of buckets, and the IDF."""

MOST_COLUMNS = 1 << 21
"""Bounds a model's size. Past it, the rarest n-grams are left out."""
MIN_ROWS = 2
"""A key that only one row has cannot carry anything from one row to another."""
_FEWEST_BITS, _MOST_BITS = 18, 23
"""More buckets mean fewer collisions, but a larger index, less of which stays in the CPU's cache."""
_SUBLINEAR = (1 + np.log(np.maximum(np.arange(256), 1))).astype(np.float32)
"""1 + log count, for each count that a byte can hold."""


@dataclass(frozen=True)
class View:
    """Which keys a matrix has: n-grams of `columns` and `parts` of `pairs`, or else the other columns."""

    unit: Literal["chars", "words", "columns"]
    columns: tuple[str, ...] = ()
    longest: int = 1
    pairs: tuple[Pair, ...] = ()
    gap: int = 0
    parts: tuple[PairPart, ...] = PARTS

    def sources(self, features: Features) -> list[KeySource]:
        if self.unit == "columns":
            return [features.learn(learn_cells)] if features.layout.others else []
        found: list[KeySource] = [Grams(column, self.unit, self.longest, self.gap) for column in self.columns]
        for pair in self.pairs:
            sources: dict[PairPart, KeySource] = {
                "shared": Compared(pair, "shared", self.unit, self.longest),
                "unshared": Compared(pair, "unshared", self.unit, self.longest),
                "overlap": OverlapBins(pair, self.unit, self.longest),
                "masked": Masked(pair),
            }
            found += [sources[part] for part in self.parts if not (pair.uneven and part == "unshared")]
        return found


@dataclass(frozen=True, eq=False)
class Block(Stored):
    """The columns that come from one source. A key's bucket is its top `bits` bits."""

    source: KeySource
    bits: int
    buckets: np.ndarray
    """uint32 `[columns]`, sorted."""
    idf: np.ndarray
    """float16 `[columns]`"""

    def check(self) -> None:
        require(_FEWEST_BITS <= self.bits <= _MOST_BITS, f"bits from {_FEWEST_BITS} to {_MOST_BITS}")
        buckets = self.buckets
        require_array("buckets", buckets, np.uint32, None)
        require_array("idf", self.idf, np.float16, len(buckets))
        require((buckets[:-1] < buckets[1:]).all(), "buckets in rising order")
        require(not len(buckets) or buckets[-1] < 1 << self.bits, f"buckets of {self.bits} bits")

    def check_use(self, layout: Layout) -> None:
        self.source.check_use(layout)

    @cached_property
    def lookup(self) -> Lookup:
        # One word of the index for every 32 buckets.
        index = np.zeros(1 << (self.bits - 5), np.int64)
        _index_buckets(self.buckets, index)
        return 32 - self.bits, index, self.idf.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Vocabulary(Stored):
    """Blocks side by side. Each block of a row has unit length, unless `presence` is set."""

    blocks: tuple[Block, ...]
    presence: float = 0.0
    """If not 0, the value of every entry, so that a word says as much in a long text as in a short one."""

    def check(self) -> None:
        require(0 <= self.presence <= 1, "a presence from 0 to 1")
        for block in self.blocks:
            require(not isinstance(block.source, Subwords), "blocks of counted keys, not of tokens in order")

    def check_use(self, layout: Layout) -> None:
        for block in self.blocks:
            block.check_use(layout)

    @cached_property
    def offsets(self) -> list[int]:
        """The first column of each block, then the number of columns."""
        return [0, *np.cumsum([len(block.buckets) for block in self.blocks]).tolist()]

    @property
    def width(self) -> int:
        return self.offsets[-1]


def learn_vocabulary(
    features: Features, view: View, min_rows: int = MIN_ROWS, most: int = MOST_COLUMNS
) -> Vocabulary:
    """The keys that at least `min_rows` rows have: about `most` of the commonest, if there are more."""
    sources = view.sources(features)
    return Vocabulary(
        tuple(learn_block(features, source, min_rows, most // len(sources)) for source in sources)
    )


def learn_block(features: Features, source: KeySource, min_rows: int, most: int) -> Block:
    keys = _counted_keys(features, source)
    # About as many buckets as there are entries.
    bits = int(np.clip(int(keys.lengths.sum()).bit_length() - 1, _FEWEST_BITS, _MOST_BITS))
    frequencies = np.zeros(1 << bits, np.uint32)
    _count_buckets(keys.arrays, 32 - bits, frequencies)
    buckets = np.flatnonzero(frequencies >= min_rows)
    rows = frequencies[buckets]
    if len(buckets) > most:
        kept = np.sort(np.argsort(rows, kind="stable")[-most:])
        buckets, rows = buckets[kept], rows[kept]
    idf = 1 + np.maximum(np.log((1 + len(keys)) / (1 + rows.astype(np.float32))), 0)
    return Block(source, bits, buckets.astype(np.uint32), idf.astype(np.float16))


def _counted_keys(features: Features, source: KeySource) -> Sparse:
    keys = source.keys(features)
    return keys if features.weights is None else keys[features.repeated()]


def learn_presence(features: Features, view: View, min_rows: int, most: int) -> Vocabulary:
    """As `learn_vocabulary`, with one value for every entry: that which gives the mean row unit length."""
    blocks = learn_vocabulary(features, view, min_rows, most).blocks
    entries = sum(_counted_keys(features, block.source).lengths.mean() for block in blocks)
    return Vocabulary(blocks, float(max(entries, 1) ** -0.5))


def tfidf(features: Features, vocabulary: Vocabulary) -> Sparse:
    """(1 + log count) x IDF, as scikit-learn's sublinear TF-IDF. Within a row, columns are in no order."""
    keys = [block.source.keys(features) for block in vocabulary.blocks]

    def fill(rows: slice, out: Sparse) -> None:
        for block, found, offset in zip(vocabulary.blocks, keys, vocabulary.offsets, strict=False):
            _append_block(found[rows].arrays, block.lookup, offset, vocabulary.presence, out.arrays)

    room = sum((found.lengths for found in keys), np.zeros(len(features), np.int64))
    return fill_rows(features.workers, room, np.float32, fill, vocabulary.width)


def numbered(features: Features, block: Block) -> Sparse:
    """The source's keys as columns, in order and with their values. Unknown keys share a last column."""
    keys = block.source.keys(features)
    made = Sparse(keys.starts, keys.stops, np.empty_like(keys.indices), keys.values, len(block.buckets) + 1)
    features.workers.over(len(keys), lambda rows: _number(keys[rows].arrays, block.lookup, made.indices))
    return made


@kernel
def _count_buckets(rows: tuple[np.ndarray, ...], shift: int, frequencies: np.ndarray) -> None:
    starts, stops, keys, _ = rows
    for row in range(len(starts)):
        for key in keys[starts[row] : stops[row]]:
            frequencies[np.uint64(key >> shift)] += 1


@kernel
def _index_buckets(buckets: np.ndarray, index: np.ndarray) -> None:
    """Each word of `index` covers 32 buckets: a bit for each one in use, below the column of the first."""
    for column in range(len(buckets)):
        word = buckets[column] >> 5
        if index[word] == 0:
            index[word] = column << 32
        index[word] |= 1 << (buckets[column] & 31)


@subkernel
def _find_columns(keys: np.ndarray, lookup: Lookup, columns: np.ndarray) -> None:
    """Write each key's column, or the number of columns if it has none. No branch, and no step waits."""
    shift, index, idf = lookup
    for entry in range(np.uint64(len(keys))):
        bucket = keys[entry] >> np.uint32(shift)
        word, bit = index[np.uint64(bucket >> 5)], np.int64(bucket & 31)
        column = (word >> 32) + count_bits(word & ((1 << bit) - 1))
        # `column` if the bucket's bit is set, else `len(idf)`.
        columns[entry] = len(idf) + ((word >> bit) & 1) * (column - len(idf))


@kernel
def _number(rows: tuple[np.ndarray, ...], lookup: Lookup, columns: np.ndarray) -> None:
    starts, stops, keys, _ = rows
    for row in range(len(starts)):
        _find_columns(keys[starts[row] : stops[row]], lookup, columns[starts[row] :])


@subkernel
def weigh_row(
    keys: np.ndarray,
    counts: np.ndarray,
    lookup: Lookup,
    offset: int,
    presence: float,
    columns: np.ndarray,
    values: np.ndarray,
) -> int:
    """Write the columns of a row's known keys, and their TF-IDF at unit length. Returns their number."""
    _find_columns(keys, lookup, columns)
    idf, size = lookup[2], np.uint64(0)
    for entry in range(np.uint64(len(keys))):
        # Written whether or not the key is known, because a branch here is often mispredicted.
        column = columns[entry]
        columns[size], values[size] = column, _SUBLINEAR[counts[entry]]
        size += np.uint64(column < len(idf))
    square = 0.0
    for entry in range(size):
        values[entry] *= idf[columns[entry]]
        square += values[entry] * values[entry]
    scale = np.float32(1 / np.sqrt(square))
    for entry in range(size):
        values[entry] = presence if presence else values[entry] * scale
        columns[entry] += offset
    return np.int64(size)  # type: ignore[return-value]


@kernel
def _append_block(
    rows: tuple[np.ndarray, ...], lookup: Lookup, offset: int, presence: float, out: tuple[np.ndarray, ...]
) -> None:
    """Add one block's values to the end of each row of `out`."""
    starts, stops, keys, counts = rows
    _, ends, columns, values = out
    for row in range(len(starts)):
        start, stop, end = starts[row], stops[row], ends[row]
        ends[row] += weigh_row(
            keys[start:stop], counts[start:stop], lookup, offset, presence, columns[end:], values[end:]
        )
