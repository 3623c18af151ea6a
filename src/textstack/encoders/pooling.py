"""From an encoder's tokens to one vector for each text or pair. Each function is a `protocol.Pooling`."""

import numpy as np

from textstack.encoders.checkpoint import LARGEST_FLOAT16
from textstack.encoders.summary import summary

ALIGNMENTS = 6
"""The number of figures that follow the vector of a joined pair."""


def means(states: list[np.ndarray], sides: np.ndarray) -> np.ndarray:
    """float32 `[texts, taps, width]`"""
    return np.stack([each.mean(1) for each in states], 1)


def means_and_first(states: list[np.ndarray], sides: np.ndarray) -> np.ndarray:
    """As `means`, but for the last tap, which is the first token's state."""
    pooled = means(states, sides)
    pooled[:, -1] = states[-1][:, 0]
    return pooled


def unmatched(states: list[np.ndarray], sides: np.ndarray) -> np.ndarray:
    """What each text of a pair says that the other does not: `[pairs, taps, width + ALIGNMENTS]`.

    A token's miss is 1 minus its best cosine with a token of the other text. The vector is the direction of
    the sum of the states, weighted by miss. After it come the lower and the higher of the two texts' mean,
    largest and total miss.
    """
    in_text = np.stack([sides == 0, sides == 1], 1).astype(np.float32)
    opposite = in_text.mT @ in_text[:, ::-1]
    pooled = []
    for tap in states:
        directions = _unit(tap)
        miss = in_text * (1 - (directions @ directions.mT * opposite).max(2))[:, None]
        vector = _unit((miss.sum(1)[:, None] @ tap)[:, 0])
        figures = np.stack([miss.sum(2) / np.maximum(in_text.sum(2), 1), miss.max(2), miss.sum(2)], 1)
        pooled.append(np.hstack([vector, figures.min(2), figures.max(2)]))
    return np.stack(pooled, 1)


def summaries(states: list[np.ndarray], sides: np.ndarray, aligned: bool) -> np.ndarray:
    """`summary` of each tap, as `[texts, taps, values]`."""
    real, first, second = (
        mask[:, :, None].astype(np.float32) for mask in (np.ones_like(sides), sides == 0, sides == 1)
    )
    return np.stack([np.hstack(summary(each, real, first, second, aligned)) for each in states], 1)


def halved(values: np.ndarray) -> np.ndarray:
    return values.clip(-LARGEST_FLOAT16, LARGEST_FLOAT16).astype(np.float16)


def _unit(vectors: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / np.maximum(sizes, 1e-12)[..., None]
