"""A pretrained encoder as plain data, which travels inside a saved model. No torch here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from textstack.base.errors import require_extra
from textstack.base.stored import Stored

TextOrPair = str | tuple[str, str]
"""One text, or a pair that the encoder reads together."""

Tokens = np.ndarray
"""int32 `[3, length]`: each token's id, its type id, and its text (0 or 1, or -1 for a special token)."""

ALIGNMENTS = 6
"""The number of figures that follow the vector of a joined pair."""

_CHARACTERS_PER_TOKEN = 20
_TEXTS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class SavedTokenizer(Stored):
    """An encoder's tokenizer."""

    definition: bytes
    """In the JSON format of the `tokenizers` library."""
    limit: int
    """The most tokens that are read of a text."""

    @cached_property
    def _tokenizer(self) -> Any:
        require_extra("deep", "A pretrained encoder", "tokenizers")
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_buffer(self.definition)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.limit)
        return tokenizer

    def tokens(self, texts: Sequence[TextOrPair]) -> list[Tokens]:
        """At least one token for each text. A pair that is too long loses tokens from its longer side."""
        # The tokenizer would work through all of a huge text before it cut it.
        most = self.limit * _CHARACTERS_PER_TOKEN
        found = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = texts[start : start + _TEXTS_AT_ONCE]
            cut = [
                text[:most] if isinstance(text, str) else (text[0][:most], text[1][:most]) for text in some
            ]
            for item in self._tokenizer.encode_batch(cut):
                sides = [-1 if side is None else side for side in item.sequence_ids]
                found.append(np.array([item.ids or [0], item.type_ids or [0], sides or [-1]], np.int32))
        return found


@dataclass(frozen=True)
class Checkpoint(Stored):
    """The first `layers` layers of an encoder. Equal contents make equal checkpoints."""

    key: str
    """A hash of the configuration, the tokenizer and the weights."""
    name: str = field(compare=False)
    layers: int = field(compare=False)
    width: int = field(compare=False)
    config: str = field(compare=False, repr=False)
    """The JSON of the `transformers` configuration."""
    vocabulary: SavedTokenizer = field(compare=False, repr=False)
    weights: dict[str, np.ndarray] = field(compare=False, repr=False)
    rounded: dict[str, dict[str, np.ndarray]] = field(compare=False, repr=False)
    """The linear layers that are kept in 8 bits, which `weights` leaves out."""

    @property
    def taps(self) -> list[int]:
        """The layers that are pooled, from a third of the way up to the last."""
        return sorted({-(-self.layers * twelfths // 12) for twelfths in (4, 7, 9, 12)})


@dataclass(frozen=True, eq=False)
class TokenTable(Stored):
    """An encoder's input embeddings, on their principal axes."""

    vocabulary: SavedTokenizer
    vectors: np.ndarray
    """float16 `[tokens, axes]`, the largest axis first."""


class Resident(NamedTuple):
    """Stands for a checkpoint that the child process already holds."""

    key: str


def lengths(tokens: Iterable[Tokens]) -> np.ndarray:
    return np.array([item.shape[1] for item in tokens], np.int64)
