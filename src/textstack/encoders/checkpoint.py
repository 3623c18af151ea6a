"""A pretrained encoder as plain data, which travels inside a saved model. No torch here."""

import json
import math
import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from textstack.base.stored import Stored, require, require_array
from textstack.encoders.tokens import SavedTokenizer

Arrays = dict[str, np.ndarray]

LARGEST_FLOAT16 = 6e4
"""A little below 65,504, past which a value becomes infinite."""

_TAP_TWELFTHS = (4, 7, 9, 12)
"""The depths that are pooled. Lower layers keep more of the wording, and upper ones more of the meaning."""
_LARGEST_COUNT = 20_000
"""Of layers or labels in a configuration. `transformers` lists each one as it reads the configuration."""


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
    weights: Arrays = field(repr=False)
    """By their names in `transformers`."""
    rounded: dict[str, Arrays] = field(repr=False)
    """The linear layers that are kept in 8 bits, which `weights` leaves out."""
    graph: bytes = field(default=b"", repr=False)
    """For an architecture that `graphs.bert` does not know: its `graphs.skeleton.Skeleton`."""
    first_token: bool = False
    """Whether it was trained to sum a text up in its first token, and not in the mean of all."""

    def check(self) -> None:
        """Whether the weights fit the configuration is checked when the encoder is first run."""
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
        reading = self.vocabulary.limit, self.vocabulary.prefix, self.vocabulary.both_ends, self.first_token
        outline = repr((self.layers, self.width, self.config, reading, [*self.rounded], shapes))
        return f"{self.key} {zlib.crc32(outline.encode() + self.graph + self.vocabulary.definition)}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Checkpoint) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    @property
    def taps(self) -> list[int]:
        """The layers that are pooled, from a third of the way up to the last."""
        return sorted({math.ceil(self.layers * twelfths / 12) for twelfths in _TAP_TWELFTHS})


def _check_rounded(path: str, parts: Arrays) -> None:
    """`graphs.rounding` describes them."""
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
