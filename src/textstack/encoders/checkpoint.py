"""A pretrained encoder as plain data, which travels inside a saved model. No torch here."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from textstack.base.errors import TextstackError, require_extra
from textstack.base.stored import Stored, require, require_array

TextOrPair = str | tuple[str, str]
"""One text, or a pair that the encoder reads together."""

Tokens = np.ndarray
"""int32 `[3, length]`: each token's id, its type id, and its text (0 or 1, or -1 for a special token)."""

ALIGNMENTS = 6
"""The number of figures that follow the vector of a joined pair."""

LARGEST_FLOAT16 = 6e4
"""A little below 65,504, past which a value becomes infinite."""

_CHARACTERS_PER_TOKEN = 20
"""Far more than a token spans on average, so that cutting a text by its characters loses no token."""
_TEXTS_AT_ONCE = 4096
"""Bounds the memory of the tokenizer's results, which are much larger than `Tokens`."""
_TAP_TWELFTHS = (4, 7, 9, 12)
"""The depths that are pooled. Lower layers keep more of the wording, and upper ones more of the meaning."""
_LARGEST_COUNT = 20_000
"""Of layers or labels in a configuration. `transformers` lists each one as it reads the configuration."""


def unusable(reason: str) -> TextstackError:
    """The error for an encoder whose tokenizer, configuration and weights do not work together."""
    first_line = reason.strip().partition("\n")[0].rstrip(".")
    return TextstackError(
        f"The pretrained encoder cannot be used: {first_line}. If it is part of a saved model, copy the "
        "model again or train again. Otherwise choose another --encoder."
    )


def require_known_tokens(largest_id: int, table_rows: int) -> None:
    """Checked on use and not on loading: some published tokenizers have a few more tokens than vectors."""
    if largest_id >= table_rows:
        raise unusable(f"its tokenizer gave token {largest_id:,}, but it has vectors for only {table_rows:,}")


@contextmanager
def _tokenizer_errors() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    # `tokenizers` raises a bare Exception, and for a panic in Rust a BaseException that has no public class.
    except BaseException as error:
        raise unusable(f"its tokenizer failed ({error})") from None


@dataclass(frozen=True, eq=False)
class SavedTokenizer(Stored):
    """An encoder's tokenizer."""

    definition: bytes
    """In the JSON format of the `tokenizers` library."""
    limit: int
    """The most tokens that are read of a text."""

    def check(self) -> None:
        require(self.limit >= 1, "a limit of at least one token")

    @cached_property
    def _tokenizer(self) -> Any:
        require_extra("deep", "A pretrained encoder", "tokenizers")
        from tokenizers import Tokenizer

        with _tokenizer_errors():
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
            tokenizer = self._tokenizer
            with _tokenizer_errors():
                for item in tokenizer.encode_batch(cut):
                    sides = [-1 if side is None else side for side in item.sequence_ids]
                    found.append(np.array([item.ids or [0], item.type_ids or [0], sides or [-1]], np.int32))
        return found


@dataclass(frozen=True, eq=False)
class Checkpoint(Stored):
    """The first `layers` layers of an encoder. Equal contents make equal checkpoints."""

    key: str
    """A hash of the configuration, the tokenizer and the weights."""
    name: str
    layers: int
    width: int
    config: str = field(repr=False)
    """The JSON of the `transformers` configuration."""
    vocabulary: SavedTokenizer = field(repr=False)
    weights: dict[str, np.ndarray] = field(repr=False)
    rounded: dict[str, dict[str, np.ndarray]] = field(repr=False)
    """The linear layers that are kept in 8 bits, which `weights` leaves out."""

    def check(self) -> None:
        """Only torch can tell whether the weights fit the configuration: `runtime.loading.build` does."""
        settings = json.loads(self.config)
        require(isinstance(settings, dict) and "model_type" in settings, "a configuration with a model type")
        for name, value in settings.items():
            if name.endswith(("layers", "num_labels")) and isinstance(value, int):
                require(value <= _LARGEST_COUNT, f"{name} of at most {_LARGEST_COUNT:,}")
        require(1 <= self.layers <= _LARGEST_COUNT, f"from 1 to {_LARGEST_COUNT:,} layers")
        widths = {length for weights in self.weights.values() if weights.size for length in weights.shape}
        require(self.width in widths, "weights of the encoder's width")
        for path, parts in self.rounded.items():
            _check_rounded(path, parts)

    @cached_property
    def identity(self) -> str:
        """`key`, and a checksum of all but the weights' values: a damaged copy keeps its original's key."""
        arrays = [*self.weights.items(), *(part for parts in self.rounded.values() for part in parts.items())]
        shapes = [(name, array.dtype.str, array.shape) for name, array in arrays]
        outline = repr((self.layers, self.width, self.config, self.vocabulary.limit, [*self.rounded], shapes))
        return f"{self.key} {zlib.crc32(self.vocabulary.definition, zlib.crc32(outline.encode()))}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkpoint) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def taps(self) -> list[int]:
        """The layers that are pooled, from a third of the way up to the last."""
        return sorted({math.ceil(self.layers * twelfths / 12) for twelfths in _TAP_TWELFTHS})


def _check_rounded(path: str, parts: dict[str, np.ndarray]) -> None:
    """The kernels of `runtime.int8` read each of these arrays for the length that `codes` has."""
    require(
        parts.keys() == {"codes", "shift", "smooth", "scale", "offset"}, f"the five 8-bit parts of {path}"
    )
    require_array(f"codes of {path}", parts["codes"], np.int8, None, None)
    inputs, outputs = parts["codes"].shape
    for name, length in {"shift": inputs, "smooth": inputs, "scale": outputs, "offset": outputs}.items():
        require_array(f"{name} of {path}", parts[name], np.float32, length)


@dataclass(frozen=True, eq=False)
class TokenTable(Stored):
    """An encoder's input embeddings, on their principal axes."""

    vocabulary: SavedTokenizer
    vectors: np.ndarray
    """float16 `[tokens, axes]`, the largest axis first."""

    def check(self) -> None:
        require_array("vectors", self.vectors, np.float16, None, None)
        require(self.vectors.size, "at least one token and one axis")


class Resident(NamedTuple):
    """Stands for a checkpoint that the child process already holds."""

    identity: str


def lengths(tokens: Iterable[Tokens]) -> np.ndarray:
    return np.array([item.shape[1] for item in tokens], np.int64)
