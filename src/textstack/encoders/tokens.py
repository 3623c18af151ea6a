"""From texts to an encoder's tokens."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from textstack.base.stored import Stored, require
from textstack.encoders.errors import require_encoder, unusable

TextOrPair = str | tuple[str, str]
"""One text, or a pair that the encoder reads together."""

Tokens = np.ndarray
"""int32 `[3, length]`: each token's id, its type id, and its text (0 or 1, or -1 for a special token)."""

_CHARACTERS_PER_TOKEN = 20
"""Far more than a token spans on average, so that cutting a text by its characters loses no token."""
_TEXTS_AT_ONCE = 1024
"""Bounds the memory of the tokenizer's results, which are much larger than `Tokens`."""


@dataclass(frozen=True, eq=False)
class SavedTokenizer(Stored):
    """An encoder's tokenizer."""

    definition: bytes
    """In the JSON format of the `tokenizers` library."""
    limit: int
    """The most tokens that the encoder is given at once."""
    prefix: str = ""
    """What the encoder was trained to find before a text that it reads alone."""
    both_ends: bool = False
    """Whether a lone window holds the start and the end of a long text, and not just its start."""

    def check(self) -> None:
        require(self.limit >= 1, "a limit of at least one token")

    def tokens(self, texts: Sequence[TextOrPair]) -> list[Tokens]:
        """At least one token for each text. A pair that is too long loses tokens from its longer side."""
        return [windows[0] for windows, _ in self.windows(texts, 1)]

    def windows(self, texts: Sequence[TextOrPair], most: int) -> list[tuple[list[Tokens], bool]]:
        """Each text in up to `most` windows of at most `limit` tokens, and whether they hold all of it.

        A text that does not fit gets evenly spaced windows, from its start to its end. A pair gets one.
        """
        found = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = [self._shortened(text, most) for text in texts[start : start + _TEXTS_AT_ONCE]]
            for text, tokens in zip(some, self._whole(some), strict=True):
                if tokens.shape[1] <= self.limit:
                    found.append(([tokens], True))
                elif isinstance(text, str):
                    found.append(self._split(tokens, most))
                else:
                    found.append(([_cut_pair(tokens, self.limit)], False))
        return found

    @cached_property
    def _tokenizer(self) -> Any:
        require_encoder()
        from tokenizers import Tokenizer

        with _tokenizer_errors():
            tokenizer = Tokenizer.from_buffer(self.definition)
            tokenizer.no_padding()
            tokenizer.no_truncation()
        return tokenizer

    @cached_property
    def _prefix_tokens(self) -> int:
        return int((self._whole([self.prefix.rstrip()])[0][2] >= 0).sum())

    def _shortened(self, text: TextOrPair, most: int) -> TextOrPair:
        """Without what no window can hold, since the tokenizer would work through all of a huge text."""
        size = self.limit * _CHARACTERS_PER_TOKEN
        if not isinstance(text, str):
            return text[0][:size], text[1][:size]
        most = max(most, 1 + self.both_ends)
        if len(text) > most * size:
            text = " ".join(text[start : start + size] for start in _spaced(len(text), size, most))
        return self.prefix + text

    def _whole(self, texts: Sequence[TextOrPair]) -> list[Tokens]:
        tokenizer, found = self._tokenizer, []
        with _tokenizer_errors():
            for item in tokenizer.encode_batch(texts):
                sides = [-1 if side is None else side for side in item.sequence_ids]
                found.append(np.array([item.ids or [0], item.type_ids or [0], sides or [-1]], np.int32))
        return found

    def _split(self, tokens: Tokens, most: int) -> tuple[list[Tokens], bool]:
        """Every window has the special tokens and the prefix."""
        own = np.flatnonzero(tokens[2] >= 0)[self._prefix_tokens :]
        room = max(1, self.limit - (tokens.shape[1] - len(own)))
        count = math.ceil(len(own) / room)
        if not count:
            return [tokens], True
        if count <= most:
            parts = np.array_split(own, count)
        elif most == 1 and self.both_ends:
            parts = [np.concatenate([own[: room - room // 2], own[len(own) - room // 2 :]])]
        else:
            parts = [own[start : start + room] for start in _spaced(len(own), room, most)]
        before, after = tokens[:, : own[0]], tokens[:, own[-1] + 1 :]
        return [np.hstack([before, tokens[:, part], after]) for part in parts], count <= most


def _spaced(length: int, size: int, count: int) -> list[int]:
    """The starts of `count` stretches of `size`, the first at the start and the last at the end."""
    return np.linspace(0, length - size, count).astype(int).tolist()


def _cut_pair(tokens: Tokens, limit: int) -> Tokens:
    """The shorter text keeps up to half of the room, and the longer one gets the rest."""
    shorter, longer = sorted((np.flatnonzero(tokens[2] == side) for side in (0, 1)), key=len)
    room = max(0, limit - int((tokens[2] < 0).sum()))
    kept = min(len(shorter), room // 2)
    return np.delete(tokens, np.concatenate([shorter[kept:], longer[room - kept :]]), axis=1)


@contextmanager
def _tokenizer_errors() -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, MemoryError):
        raise
    # `tokenizers` raises a bare Exception, and for a panic in Rust a BaseException that has no public class.
    except BaseException as error:
        raise unusable(f"its tokenizer failed ({error})") from None


def lengths(tokens: Iterable[Tokens]) -> np.ndarray:
    return np.array([item.shape[1] for item in tokens], np.int64)


def equal_batches(tokens: Sequence[Tokens], size: int) -> list[np.ndarray]:
    """Positions in `tokens`, in batches of one length and about `size` tokens, the longest first.

    Without padding, a text gets the same bits as it would alone. Nothing less will do in 8 bits, where a
    change in the last bit can cross a rounding step and grow to 0.01.
    """
    sizes = lengths(tokens)
    order = np.argsort(-sizes, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(sizes[order])) + 1) if len(order) else []
    batches = []
    for run in runs:
        count = math.ceil(len(run) * int(sizes[run[0]]) / size)
        batches += np.array_split(run, min(len(run), count))
    return batches
