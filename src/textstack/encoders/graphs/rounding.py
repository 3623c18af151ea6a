"""Linear layers in 8-bit integers.

A layer is five arrays, with `x @ weight.T + bias ~ ((x - shift) * smooth) @ codes * scale + offset`. `shift`
and `smooth` even out the few very large channels that transformers have (Xiao et al. 2023, SmoothQuant),
which would otherwise set the step to which a token's other channels are rounded.
"""

import numpy as np

from textstack.encoders.checkpoint import Arrays
from textstack.encoders.graphs.session import Session
from textstack.encoders.graphs.skeleton import Skeleton
from textstack.encoders.tokens import SavedTokenizer

# Fixed text, so that an encoder is rounded in the same way for every table.
_CALIBRATION = (
    "The parcel arrived two days late, and nobody answered my 3 emails!",
    "what a lovely film : warm , funny and never dull",
    "这家店的服务很好，但是送货太慢了，下次还会再买吗？",
    "Die Lieferung war schnell. ¿Dónde está mi pedido? Спасибо, всё хорошо.",
    "How do I change the PIN on my card? @help #urgent",
    "请问怎么修改密码，设备已经检查过了。",
)
_MOST_ERROR = 0.3
"""As a share of the spread of the outputs. Past it, the speed of 8 bits is given up for float32."""
_LARGEST_WEIGHT = 64
"""AVX2 adds pairs of byte products in 16 bits, and 2 * 255 * 64 is the most that fits."""
_QUIET_QUANTILE = 0.75
"""Channels up to this quantile of spread count as equal: one quiet on the sample may be loud elsewhere."""
_LEAST_WEIGHT_SHARE = 1e-3
"""Of the weights' spread. A channel with all but no weight would otherwise be scaled down to nothing."""
_TINY = 1e-12
"""Keeps a divisor above 0."""


def round_linears(skeleton: Skeleton, weights: Arrays, tokenizer: SavedTokenizer) -> dict[str, Arrays]:
    """The 8-bit form of each linear layer, or of none if the encoder does not work well with them."""
    texts, last = tokenizer.tokens(_CALIBRATION), skeleton.states[-1]
    readers: dict[tuple[str, ...], list[str]] = {}
    for path, inputs in skeleton.linears().items():
        readers.setdefault(tuple(inputs), []).append(path)
    wanted = [last, *(name for inputs in readers for name in inputs)]
    session = Session(skeleton, weights, {}, wanted)
    runs = [session.run([text]) for text in texts]
    exact = {name: _by_token([run[place] for run in runs]) for place, name in enumerate(wanted)}
    rounded: dict[str, Arrays] = {}
    for names, paths in readers.items():
        rounded |= _quantized(paths, weights, np.concatenate([exact[name] for name in names]))

    session = Session(skeleton, weights, rounded, [last])
    alone = [_by_token(session.run([text])) for text in texts]
    error = np.linalg.norm(np.concatenate(alone) - exact[last])
    close = error < _MOST_ERROR * np.linalg.norm(exact[last] - exact[last].mean(0))
    last_of_batch = _by_token(session.run([texts[0]] * 3))[-len(alone[0]) :]
    return rounded if close and np.array_equal(alone[0], last_of_batch) else {}


def restored(parts: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """The same rounded layer as a float32 weight and bias."""
    weight = (parts["codes"] * parts["scale"] * parts["smooth"][:, None]).T
    return weight, parts["offset"] - weight @ parts["shift"]


def _by_token(values: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([each.reshape(-1, each.shape[-1]) for each in values])


def _quantized(paths: list[str], weights: Arrays, inputs: np.ndarray) -> dict[str, Arrays]:
    """Layers with the same `inputs [tokens, channels]` share `shift` and `smooth`, to round those once."""
    matrices = [weights[f"{path}.weight"].astype(np.float32, copy=False) for path in paths]
    shift, spread = inputs.mean(0), inputs.std(0)
    spread = np.maximum(spread, np.quantile(spread, _QUIET_QUANTILE) + _TINY)
    squares = np.square(np.concatenate(matrices)).mean(0)
    size = np.maximum(np.sqrt(squares), _LEAST_WEIGHT_SHARE * np.sqrt(squares.mean()) + _TINY)
    smooth = np.sqrt(size / spread).astype(np.float32)
    layers = {}
    for path, matrix in zip(paths, matrices, strict=True):
        smoothed = matrix / smooth
        scale = np.maximum(np.abs(smoothed).max(1), _TINY) / _LARGEST_WEIGHT
        codes = np.rint(smoothed / scale[:, None]).astype(np.int8).T.copy()
        offset = (matrix * shift).sum(1) + weights.get(f"{path}.bias", 0)
        layers[path] = {"codes": codes, "scale": scale, "offset": offset, "shift": shift, "smooth": smooth}
    return layers
