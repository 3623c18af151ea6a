"""The audit's near-duplicates: MinHash proposes pairs, and their character n-grams are then compared.

These are rows that are alike letter by letter in every column, however short or common their words. The folds
ask whether one row was copied from another, which is in `copies.py`.
"""

import numpy as np

from textstack.features.sparse.grams import SIZE, Grams
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Features
from textstack.features.text import mix
from textstack.kernels.compile import kernel

NEAR = 0.8
"""The least Jaccard similarity, in every text column, of two rows that nearly repeat each other."""
_BANDS, _HASHES = 16, 4
"""Two texts of similarity s agree on all the hashes of some band with probability 1 - (1 - s^4)^16."""
_TRIES = 4
"""A row is compared with this many rows from each end of its bucket, so a large bucket costs no more."""
_LONGEST_GRAM = 5
"""Longer n-grams tell more texts apart, and make one changed letter count for more."""
_SLOTS_PER_KEY = 256
_FEWEST_SLOT_BITS, _MOST_SLOT_BITS = 18, 24
"""The size of the table that marks a row's keys. More slots take memory; fewer give false matches."""


def near_repeats(features: Features, rows: np.ndarray, originals: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, an earlier one that it nearly repeats or -1, and their similarity.

    Only `rows` (sorted, with distinct texts) take part, and only those below `originals` can be repeated.
    """
    columns = [Grams(name, "chars", _LONGEST_GRAM).keys(features)[rows] for name in features.layout.texts]
    found, similarity = np.full(len(features), -1), np.zeros(len(features))
    longest = max((int(keys.lengths.max(initial=0)) for keys in columns), default=0)
    if not longest:
        return found, similarity
    slot_bits = min(_MOST_SLOT_BITS, max(_FEWEST_SLOT_BITS, (_SLOTS_PER_KEY * longest).bit_length()))
    marks = np.full(1 << slot_bits, -1, np.int32)
    for band in _signatures(features, columns):
        for later, earlier in _candidates(band, rows < originals):
            unmatched = found[rows[later]] < 0
            later, earlier = later[unmatched], earlier[unmatched]
            least = np.ones(len(later))
            for keys in columns:
                marks[:] = -1
                _lower_to_jaccard(keys.arrays, later, earlier, NEAR, marks, least)
            near = least >= NEAR
            matched = rows[later[near]]
            found[matched], similarity[matched] = rows[earlier[near]], least[near]
    return found, similarity


def _signatures(features: Features, columns: list[Sparse]) -> np.ndarray:
    """uint64 `[bands, rows]`"""
    factors = np.random.default_rng(0).integers(1 << 32, size=_BANDS * _HASHES, dtype=np.uint32) | 1
    bands = np.zeros((len(columns[0]), _BANDS), np.uint64)

    def fill(rows: slice) -> None:
        for keys in columns:
            _mix_minima(keys[rows].arrays, factors, bands[rows])

    features.workers.over(len(bands), fill)
    return bands.T


def _candidates(band: np.ndarray, original: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Lists of (later, earlier) rows that share a bucket. A list names each later row at most once."""
    order = np.argsort(band, kind="stable")
    places = np.arange(len(order))
    opens_bucket = np.append(True, band[order[1:]] != band[order[:-1]])
    starts = np.maximum.accumulate(np.where(opens_bucket, places, 0))
    before = np.append(0, np.cumsum(original[order]))
    places = places[before[places] > before[starts]]
    starts = starts[places]
    choices = before[places] - before[starts]
    pairs = []
    for step in range(min(2 * _TRIES, choices.max(initial=0))):
        some = choices > step
        offsets = step if step < _TRIES else choices[some] - 1 - (step - _TRIES)
        pairs.append((order[places[some]], order[starts[some] + offsets]))
    return pairs


@kernel
def _mix_minima(rows: tuple[np.ndarray, ...], factors: np.ndarray, bands: np.ndarray) -> None:
    """Mix `min(key * factor mod 2^32)` over a row's keys, for each factor, into `bands[row]`.

    Single characters are left out here and below, because all texts in a script share them.
    """
    starts, stops, keys, _ = rows
    minima = np.empty(len(factors), np.uint32)
    for row in range(len(starts)):
        minima[:] = 0xFFFFFFFF
        for key in keys[starts[row] : stops[row]]:
            if key & SIZE > 1:
                for position in range(len(factors)):
                    minima[position] = min(minima[position], np.uint32(key * factors[position]))
        for position in range(len(factors)):
            band = position % bands.shape[1]
            bands[row, band] = mix(bands[row, band], np.uint64(minima[position]))


@kernel
def _lower_to_jaccard(
    rows: tuple[np.ndarray, ...],
    later: np.ndarray,
    earlier: np.ndarray,
    floor: float,
    marks: np.ndarray,
    least: np.ndarray,
) -> None:
    """`least[pair] = min(least[pair], |A & B| / |A | B|)`, for the pairs that are still at `floor` or above.

    `marks` starts as -1, and is far larger than a row, so that few of its keys share a slot.
    """
    starts, stops, keys, _ = rows
    mask = len(marks) - 1
    for pair in range(len(later)):
        if least[pair] < floor:
            continue
        either = both = 0
        for key in keys[starts[later[pair]] : stops[later[pair]]]:
            if key & SIZE > 1:
                marks[(key >> 3) & mask] = pair
                either += 1
        for key in keys[starts[earlier[pair]] : stops[earlier[pair]]]:
            if key & SIZE > 1:
                shared = marks[(key >> 3) & mask] == pair
                both += shared
                either += not shared
        if either:
            least[pair] = min(least[pair], both / either)
