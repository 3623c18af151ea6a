"""Static vectors for tokens or words, and each text's mean vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.encoders.checkpoint import TokenTable
from textstack.encoders.errors import require_known_tokens
from textstack.features.dense.tokenized import tokenized
from textstack.features.segment import words
from textstack.features.store import Features


@dataclass(frozen=True, eq=False)
class WordTable(Stored):
    """Vectors from the user's file."""

    words: bytes
    """UTF-8, a word on each line."""
    vectors: np.ndarray
    """float16 `[words, dimensions]`"""

    def check(self) -> None:
        count = self.words.decode().count("\n") + 1
        require_array("vectors", self.vectors, np.float16, count, None)
        require(self.vectors.size, "at least one dimension")

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words.decode().split("\n"))}


def positions(features: Features, table: TokenTable | WordTable, column: str) -> Sequence[np.ndarray]:
    """For each row, the rows of `table.vectors` for its tokens, or for those of its words that have one."""
    if isinstance(table, TokenTable):
        ids = [tokens[0] for tokens in features.get(tokenized, table.vocabulary, (column,)).each()]
        if ids:
            require_known_tokens(int(np.concatenate(ids).max()), len(table.vectors))
        return ids
    rows = features.get(words, column).to_list()
    return [
        np.array([table.numbers[word] for word in row if word in table.numbers], np.int32) for row in rows
    ]


def mean_vectors(features: Features, table: TokenTable | WordTable, column: str) -> np.ndarray:
    """float32 `[rows, dimensions]`. A text with no known word gets zeros."""
    means = np.zeros((len(features), table.vectors.shape[1]), np.float32)
    for row, found in enumerate(positions(features, table, column)):
        if len(found):
            means[row] = table.vectors[found].mean(0, dtype=np.float32)
    return means
