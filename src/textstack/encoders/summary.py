"""What a fine-tuned encoder's head sees of a text or a pair.

Training calls this with torch's tensors and predicting with NumPy's arrays, so it uses only what both have.
"""

import math
from typing import Any

PAIR_PARTS = 4
"""The number of vectors that `summary` gives for a pair that is aligned."""

_NORM_EPSILON = 1e-5
_SHARPNESS = 20
"""Of a token's attention to the other text, by cosine. Higher leaves gradients only for the best match."""
_MISS_SCALE = 4
"""Brings a text's unmatched part to about the size of its mean."""


def summary(states: Any, real: Any, first: Any, second: Any, aligned: bool) -> list[Any]:
    """Vectors `[texts, width]` from `states [texts, length, width]`: the mean token, and more if `aligned`.

    The masks `[texts, length, 1]` are 1 for a token that is not padding, and for one of each text of a pair.
    A token's miss is 1 minus its cosine with its match in the other text. An aligned pair also gets each
    text's tokens weighted by their miss, and the absolute difference of the texts' means.
    """
    mean = _standard(_mean(states, real))
    if not aligned:
        return [mean]
    states = _standard(states)
    cosines = states @ states.mT / states.shape[2]
    attention = math.e ** (_SHARPNESS * (cosines - 1)) * (first @ second.mT + second @ first.mT)
    miss = 1 - (attention * cosines).sum(2) / (attention.sum(2) + 1e-12)
    unmatched = _MISS_SCALE * miss[:, :, None] * states
    difference = abs(_mean(states, first) - _mean(states, second))
    return [mean, _mean(unmatched, first), _mean(unmatched, second), difference]


def _mean(states: Any, mask: Any) -> Any:
    return (states * mask).sum(1) / (mask.sum(1) + 1e-9)


def _standard(values: Any) -> Any:
    centred = values - values.mean(-1)[..., None]
    return centred / ((centred**2).mean(-1)[..., None] + _NORM_EPSILON) ** 0.5
