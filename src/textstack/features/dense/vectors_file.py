"""Reading word vectors in the text format of word2vec, fastText and GloVe."""

import unicodedata
from collections.abc import Container
from pathlib import Path

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline
from textstack.encoders.checkpoint import LARGEST_FLOAT16
from textstack.features.dense.vectors import WordTable

_COMMON_WORDS = 100_000
"""Kept even if training has not met them. More words cover more of new texts, in a larger model."""
_FORMAT = "Each line must be a word and its numbers, as in a .vec or .txt file; a .bin file will not do."


def read_vectors(path: Path, wanted: Container[str], deadline: Deadline) -> WordTable:
    """The file's first words, which are its commonest, and any later ones in `wanted`.

    Words are normalised as texts are, and of those that then look the same the first is kept.
    """
    found: dict[str, np.ndarray] = {}
    size = number = 0
    try:
        with path.open(encoding="utf-8-sig", newline="\n") as lines:
            for number, line in enumerate(lines, 1):
                deadline.check()
                word, _, rest = line.rstrip().partition(" ")
                is_header = number == 1 and word.isdecimal() and rest.isdecimal()
                if is_header or not line.strip():
                    continue
                size = size or len(rest.split())
                word = unicodedata.normalize("NFKC", word).lower()
                if word in found or (len(found) >= _COMMON_WORDS and word not in wanted):
                    continue
                values = rest.split()
                # GloVe has a few entries with spaces in them, which no word of a text can match.
                if len(values) > size and not _is_number(values[0]):
                    continue
                found[word] = np.array(values, np.float32)
                if not size or len(values) != size or not (np.abs(found[word]) < LARGEST_FLOAT16).all():
                    raise ValueError
    except OSError as error:
        raise TextstackError(f"Cannot read the word vectors {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TextstackError(f"{path} is not UTF-8 text. {_FORMAT}") from error
    except ValueError as error:
        raise TextstackError(
            f"Line {number:,} of {path} is not a word vector like the rest. {_FORMAT}"
        ) from error
    if not found:
        raise TextstackError(f"{path} has no word vectors. {_FORMAT}")
    return WordTable("\n".join(found).encode(), np.array(list(found.values()), np.float16))


def _is_number(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1)[:1].isdecimal()
