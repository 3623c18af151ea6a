"""The passages that texts share, from one sort of their shingles.

A shingle is the shortest run of tokens, from each token on, that is three words long. The texts that have the
same shingle are its bucket. A text is compared with a bounded number of those in its buckets, at a cost that
follows its own length. So neither a table of one template nor a huge text makes the work quadratic.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from textstack.base.workers import Workers
from textstack.features.sparse.rows import Sparse
from textstack.features.text import mix
from textstack.kernels.compile import kernel, subkernel
from textstack.validation.wording import WORD

Result = TypeVar("Result")

SHINGLE = 3 * WORD
"""Longer shingles are shared by chance less often, and lose more of a text to one changed word."""
_RARE_TEXTS = 24
"""A shingle in more texts is a stock phrase. More would follow a quotation further, and take longer."""
_TRIES = 4
"""The first texts of a stock phrase's bucket, through which the many copies of one text are linked."""
_LEAST_VOTES = 1 / 3
"""The share of a text's shingles that makes another a candidate. One changed word spoils three shingles."""
_RARE, _STOCK, _IGNORED = 0, 1, 2
"""The kinds of shingle. One is ignored if it is everywhere, or if its text has had it before."""
_BATCH = 1 << 14
"""About this many pairs are held at once."""
_LEAST_TEXTS_A_THREAD = 5000
"""Fewer are not worth handing to another thread."""


class Overlaps(NamedTuple):
    """Arrays `[pairs]`: what a text has in common with another. A length leaves out ignored tokens."""

    text: np.ndarray
    other: np.ndarray
    length: np.ndarray
    other_length: np.ndarray
    shared: np.ndarray
    """The length of the tokens of `text` that lie in shingles which `other` has too."""
    runs: np.ndarray
    """The number of unbroken runs of those shingles."""
    rare: np.ndarray
    """The part of `shared` that rare shingles cover."""
    exclusive: np.ndarray
    """That again, with each token divided among all the other texts in its shingle's bucket."""
    gap: np.ndarray
    """The length of the longest run of the tokens that are not shared."""
    own: np.ndarray
    """The length of all those, less stock phrases."""


class _ShingleIndex(NamedTuple):
    """The first four are by position in the tokens' arrays."""

    spans: np.ndarray
    """The number of tokens in the shingle that starts here, or 0 if the text ends too soon."""
    kinds: np.ndarray
    token_kinds: np.ndarray
    """The highest kind among the shingles that cover this token."""
    buckets: np.ndarray
    """Where the shingle's bucket starts in `members`. 0 if it is ignored, or if no other text has it."""
    members: np.ndarray
    """Each bucket's size, followed by its texts in order."""
    lengths: np.ndarray
    """Of each text."""


def judge_overlaps(
    tokens: Sparse, rows: np.ndarray, most_rows: float, judge: Callable[[Overlaps], Result], workers: Workers
) -> list[Result]:
    """`judge` of each batch of candidate pairs. There is at least one batch, which may be empty.

    Text `i` stands for `rows[i]` rows. A shingle is everywhere if over `most_rows` rows have it.
    """
    index = _index(tokens, rows, most_rows)

    def some(texts: slice) -> list[Result]:
        votes, voted = np.zeros(len(tokens), np.int32), np.empty(len(tokens), np.int32)
        room = _BATCH + int((_RARE_TEXTS + _TRIES) / _LEAST_VOTES)
        results: list[Result] = []
        start = texts.start
        while start < texts.stop or not results:
            pairs = np.empty((room, len(Overlaps._fields)), np.int64)
            start, count = _propose(tokens.arrays, index, start, texts.stop, votes, voted, pairs)
            _measure(tokens.arrays, index, pairs[:count])
            results.append(judge(Overlaps(*pairs[:count].T)))
        return results

    return [result for part in workers.over(len(tokens), some, _LEAST_TEXTS_A_THREAD) for result in part]


def _index(tokens: Sparse, rows: np.ndarray, most_rows: float) -> _ShingleIndex:
    size, count = len(tokens.indices), int(tokens.lengths.sum())
    index = _ShingleIndex(
        spans=np.zeros(size, np.uint8),
        kinds=np.zeros(size, np.uint8),
        token_kinds=np.zeros(size, np.uint8),
        buckets=np.zeros(size, np.int64),
        members=np.empty(2 * count + 1, np.int32),
        lengths=np.zeros(len(tokens), np.int64),
    )
    keys, owners = np.empty(count, np.int64), np.empty(size, np.int32)
    # A key is a shingle's hash, above the position of its first token.
    position_mask = (1 << size.bit_length()) - 1
    keys = keys[: _shingle(tokens.arrays, position_mask, keys, owners, index.spans)]
    keys.sort()
    _fill_buckets(tokens.arrays, position_mask, keys, owners, rows, float(most_rows), index)
    return index


@kernel
def _shingle(
    tokens: tuple[np.ndarray, ...],
    position_mask: int,
    keys: np.ndarray,
    owners: np.ndarray,
    spans: np.ndarray,
) -> int:
    """Write each shingle's key, and at its position its text and its span. Returns their number."""
    starts, stops, hashes, token_lengths = tokens
    count = 0
    for text in range(len(starts)):
        for start in range(starts[text], stops[text]):
            state, length, end = np.uint64(0), 0, start
            while length < SHINGLE and end < stops[text]:
                state = mix(state, np.uint64(hashes[end]))
                length += token_lengths[end]
                end += 1
            if length < SHINGLE:
                break
            keys[count] = (np.int64(state) & ~position_mask) | start
            owners[start], spans[start] = text, end - start
            count += 1
    return count


@kernel
def _fill_buckets(
    tokens: tuple[np.ndarray, ...],
    position_mask: int,
    keys: np.ndarray,
    owners: np.ndarray,
    rows: np.ndarray,
    most_rows: float,
    index: _ShingleIndex,
) -> None:
    """Fill in the rest of `index` from the sorted keys, in which a bucket's entries are in order of text."""
    starts, stops, _, token_lengths = tokens
    spans, kinds, token_kinds, buckets, members, lengths = index
    bucket, last = 1, 0
    while last < len(keys):
        first = last
        last += 1
        while last < len(keys) and keys[last] | position_mask == keys[first] | position_mask:
            last += 1
        if last == first + 1:
            continue
        size = filled = 0
        for entry in range(first, last):
            position = keys[entry] & position_mask
            text = owners[position]
            if size and members[bucket + size] == text:
                kinds[position] = _IGNORED
            else:
                size += 1
                members[bucket + size] = text
                filled += rows[text]
        if size == 1:
            continue
        kind = _IGNORED if filled > most_rows else _STOCK if size > _RARE_TEXTS else _RARE
        for entry in range(first, last):
            position = keys[entry] & position_mask
            if kinds[position] != _IGNORED:
                kinds[position], buckets[position] = kind, bucket * (kind != _IGNORED)
        members[bucket] = size
        bucket += size + 1
    for text in range(len(starts)):
        ignored_until = stock_until = 0
        for token in range(starts[text], stops[text]):
            if kinds[token] == _IGNORED:
                ignored_until = token + spans[token]
            elif kinds[token] == _STOCK:
                stock_until = token + spans[token]
            if token < ignored_until:
                token_kinds[token] = _IGNORED
            else:
                token_kinds[token] = _STOCK if token < stock_until else _RARE
                lengths[text] += token_lengths[token]


@kernel
def _propose(
    tokens: tuple[np.ndarray, ...],
    index: _ShingleIndex,
    text: int,
    stop: int,
    votes: np.ndarray,
    voted: np.ndarray,
    pairs: np.ndarray,
) -> tuple[int, int]:
    """Write `text` and `other` in the rows of `pairs`. Returns the next text, and the number of pairs.

    A text's rare shingles vote for the texts in their buckets. If it is mostly stock phrases, those then vote
    too, by themselves. `votes` is zero before and after.
    """
    starts, stops, _, _ = tokens
    spans, kinds, _, buckets, members, _ = index
    count = 0
    while text < stop and count < _BATCH:
        rare = stock = 0
        for token in range(starts[text], stops[text]):
            rare += kinds[token] == _RARE and spans[token] > 0
            stock += kinds[token] == _STOCK
        for kind in range(_RARE, _STOCK + (stock >= rare)):
            others = 0
            for token in range(starts[text], stops[text]):
                bucket = buckets[token]
                if bucket and kinds[token] == kind:
                    for member in range(members[bucket] if kind == _RARE else _TRIES):
                        other = members[bucket + 1 + member]
                        if votes[other] == 0:
                            voted[others] = other
                            others += 1
                        votes[other] += 1
            least = _LEAST_VOTES * (rare if kind == _RARE else stock)
            for entry in range(others):
                other = voted[entry]
                if votes[other] >= least and other != text:
                    pairs[count, 0], pairs[count, 1] = text, other
                    count += 1
                votes[other] = 0
        text += 1
    return text, count


@kernel
def _measure(tokens: tuple[np.ndarray, ...], index: _ShingleIndex, pairs: np.ndarray) -> None:
    """Each row of `pairs` is the fields of `Overlaps`. Fill in those after `text` and `other`."""
    starts, stops, _, token_lengths = tokens
    spans, kinds, token_kinds, buckets, members, lengths = index
    for pair in range(len(pairs)):
        text, other = pairs[pair, 0], pairs[pair, 1]
        shared = runs = rare = gap = longest_gap = own = shared_until = rare_until = 0
        exclusive, portion, in_run = 0.0, 0.0, False
        for token in range(starts[text], stops[text]):
            bucket = buckets[token]
            found = bucket > 0 and _has(members, bucket, other)
            if found:
                runs += not in_run
                shared_until = token + spans[token]
                if kinds[token] == _RARE:
                    rare_until, portion = shared_until, 1 / (members[bucket] - 1)
            in_run = found
            length = token_lengths[token] * (token_kinds[token] != _IGNORED)
            if token < rare_until:
                rare += length
                exclusive += length * portion
            if token < shared_until:
                shared += length
                gap = 0
            else:
                own += length * (token_kinds[token] == _RARE)
                gap += length
                longest_gap = max(longest_gap, gap)
        pairs[pair, 2], pairs[pair, 3], pairs[pair, 4] = lengths[text], lengths[other], shared
        pairs[pair, 5], pairs[pair, 6], pairs[pair, 7] = runs, rare, exclusive
        pairs[pair, 8], pairs[pair, 9] = longest_gap, own


@subkernel
def _has(members: np.ndarray, bucket: int, text: int) -> bool:
    """Whether the bucket has the text, by binary search."""
    low, size = bucket + 1, np.int64(members[bucket])
    while size > 1:
        half = size >> 1
        low += half * (members[low + half] <= text)
        size -= half
    return members[low] == text
