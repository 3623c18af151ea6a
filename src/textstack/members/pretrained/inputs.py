"""What the head of a frozen encoder sees of a row: its texts' vectors, and comparisons of a pair's."""

import math
from dataclasses import dataclass

import numpy as np

from textstack.base.stored import Stored, require
from textstack.encoders.pooling import ALIGNMENTS
from textstack.features.dense.embeddings import Embedding, Monitor
from textstack.features.store import Features
from textstack.members.pretrained.head import Blocks

_ABOVE_ANY_COSINE = 1.001
"""A distance is the root of this less the cosine, which rounding can put a little above 1."""

# Each group's weight in the kernel's distance between two rows. More for one leaves less say to the others.
_MAIN_TEXT_WEIGHT, _OTHER_TEXT_WEIGHT = 1.0, 0.5
_PRODUCT_WEIGHT = 0.2
_DIRECTION_WEIGHT = 0.4
_JOINED_WEIGHTS = {"unmatched": 1.0, "alignments": 0.5, "distances": 0.6, "difference": 0.3}
_APART_WEIGHTS = {"difference": 0.6, "distances": 0.3, "second": 0.2}


@dataclass(frozen=True, eq=False)
class EncoderInputs(Stored):
    """What the head sees of a row. The first of `texts` and of `pair` is the main one."""

    texts: tuple[Embedding, ...]
    pair: tuple[Embedding, ...] = ()
    """Two texts, each encoded alone, to be compared."""
    joined: Embedding | None = None
    """For two texts of one kind: both, read together."""
    in_order: bool = False
    """Whether the head also sees which of the joined texts is which, by their signed difference."""
    summed: bool = False
    """Whether the pair's vectors are only added up, in place of being compared."""

    def check(self) -> None:
        require(self.texts or self.pair, "a text to read")
        require(len(self.pair) in (0, 2), "two texts in a pair")
        if self.pair:
            require_comparable(*self.pair)
        if self.joined:
            require(self.pair and self.joined.joined, "two columns of a pair, where texts are joined")

    @property
    def embeddings(self) -> list[Embedding]:
        """Each one once."""
        joined = [self.joined] if self.joined else []
        return list(dict.fromkeys([*self.texts, *self.pair, *joined]))

    @property
    def width(self) -> int:
        """The number of values in all the groups of a row."""
        no_rows = {embedding: np.empty((0, *embedding.shape), np.float32) for embedding in self.embeddings}
        return sum(math.prod(values.shape[1:]) for values, _ in self._groups(no_rows))

    def blocks(self, features: Features, monitor: Monitor | None = None) -> Blocks:
        vectors = {embedding: embedding.vectors(features, monitor) for embedding in self.embeddings}

        def read(rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
            return self._groups(
                {key: values[rows].each().astype(np.float32) for key, values in vectors.items()}
            )

        return read

    def _groups(self, vectors: dict[Embedding, np.ndarray]) -> list[tuple[np.ndarray, float]]:
        """From `[rows, taps, values]` for each embedding, the groups of values with their weights."""
        groups = []
        for text in self.texts:
            is_main = text.columns == self.texts[0].columns
            groups.append((vectors[text], _MAIN_TEXT_WEIGHT if is_main else _OTHER_TEXT_WEIGHT))
        if not self.pair:
            return groups
        first, second = vectors[self.pair[0]], vectors[self.pair[1]]
        if self.summed:
            return [*groups, (first + second, _MAIN_TEXT_WEIGHT)]
        groups.append((first[:, -1] * second[:, -1], _PRODUCT_WEIGHT))
        if self.in_order:
            groups.append((first - second, _DIRECTION_WEIGHT))
        compared = {"distances": np.sqrt(_ABOVE_ANY_COSINE - cosines(first, second))}
        if self.joined:
            weights = _JOINED_WEIGHTS
            compared["unmatched"] = vectors[self.joined][..., :-ALIGNMENTS]
            compared["alignments"] = vectors[self.joined][..., -ALIGNMENTS:]
            compared["difference"] = np.abs(first[:, -1] - second[:, -1])
        else:
            weights = _APART_WEIGHTS
            compared["difference"] = np.abs(first - second)
            compared["second"] = second[:, -1]
        return groups + [(compared[name], weight) for name, weight in weights.items()]


def require_comparable(first: Embedding, second: Embedding) -> None:
    require(first.checkpoint == second.checkpoint, "one encoder for both texts of a pair")
    require(len(first.columns) == len(second.columns) == 1, "each text of a pair encoded alone")


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis. A zero vector has cosine 0 with everything."""
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(-1) / np.maximum(norms, 1e-12)
