"""Running a checkpoint on the CPU."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from textstack.base.progress import Deadline
from textstack.encoders import process
from textstack.encoders.checkpoint import Arrays, Checkpoint
from textstack.encoders.errors import encoder_errors, require_deep, require_known_tokens, unusable
from textstack.encoders.graphs.bert import Bert
from textstack.encoders.graphs.session import Session
from textstack.encoders.graphs.skeleton import Skeleton
from textstack.encoders.protocol import Pooling, Receiver
from textstack.encoders.tokens import Tokens, equal_batches

_BATCH_TOKENS = 384
"""Larger batches make fewer calls, but their states no longer fit in a core's own cache."""


class GraphEncoder:
    """An `Encoder`. Each thread runs its own batches, so the number of threads changes no result."""

    def __init__(self, checkpoint: Checkpoint, taps: Sequence[int], variants: Sequence[Arrays]) -> None:
        self._width = checkpoint.width
        with encoder_errors():
            self._tokens = int(json.loads(checkpoint.config)["vocab_size"])
            skeleton = _skeleton(checkpoint)
            wanted = [skeleton.states[tap] for tap in taps]
            self._session = Session(skeleton, checkpoint.weights, checkpoint.rounded, wanted, variants)

    def encode(
        self, tokens: list[Tokens], pooling: Pooling, threads: int, deadline: Deadline, receive: Receiver
    ) -> None:
        def pooled(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            deadline.check()
            batch = [tokens[position] for position in positions]
            require_known_tokens(max(int(text[0].max()) for text in batch), self._tokens)
            with encoder_errors():
                shape = len(batch), batch[0].shape[1], self._width
                states = [each.reshape(shape) for each in self._session.run(batch)]
            return positions, pooling(states, np.stack([text[2] for text in batch]))

        _in_threads(pooled, equal_batches(tokens, _BATCH_TOKENS), threads, receive)


def _in_threads(
    work: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
    batches: list[np.ndarray],
    threads: int,
    receive: Receiver,
) -> None:
    pool = ThreadPoolExecutor(threads)
    try:
        for result in pool.map(work, batches) if len(batches) > 1 else map(work, batches):
            receive(result)
    finally:
        pool.shutdown(cancel_futures=True)


def _skeleton(checkpoint: Checkpoint) -> Skeleton:
    if bert := Bert.of(json.loads(checkpoint.config)):
        _check_fit(checkpoint, bert)
        return bert.skeleton()
    if checkpoint.graph:
        return Skeleton.from_bytes(checkpoint.graph)
    require_deep("This encoder, as textstack 0.1.0 saved it,")
    return Skeleton.from_bytes(process.call("export:skeleton_of", checkpoint))


def _check_fit(checkpoint: Checkpoint, bert: Bert) -> None:
    """Refuse a checkpoint whose weights are not those of the model that its configuration describes."""
    if (bert.layers, bert.width) != (checkpoint.layers, checkpoint.width):
        raise unusable(f"its configuration is not for {checkpoint.layers} layers of width {checkpoint.width}")
    for name, shape in bert.shapes().items():
        path, _, kind = name.rpartition(".")
        if path in checkpoint.rounded:
            if kind == "weight" and checkpoint.rounded[path]["codes"].T.shape != shape:
                raise unusable(f"its 8-bit weights for {path} do not fit its configuration")
        elif (found := checkpoint.weights.get(name)) is None:
            raise unusable(f"it lacks the weights {name}")
        elif found.shape != shape or found.dtype.kind != "f":
            raise unusable(
                f"its weights {name} are {found.dtype} {[*found.shape]}, and its configuration needs "
                f"floats {[*shape]}"
            )
