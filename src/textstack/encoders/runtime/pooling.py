"""A frozen encoder's tokens, pooled into one vector for each text or pair."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
import torch

from textstack.base.progress import Deadline
from textstack.encoders.checkpoint import LARGEST_FLOAT16, Checkpoint, Tokens, lengths
from textstack.encoders.runtime.forward import encoder_errors, equal_batches, hidden_states
from textstack.encoders.runtime.loading import build, device

_CPU_TOKENS = 384
"""In a batch. Larger batches make fewer calls, but share out less evenly between threads."""
_GPU_TOKENS = 16384
"""In a batch. Larger batches keep a GPU busier, and take more of its memory."""


@lru_cache(maxsize=2)
def _model(checkpoint: Checkpoint) -> torch.nn.Module:
    """Two are kept, because the frozen member may read two encoders."""
    model = build(checkpoint)
    # The first call installs hooks and compiles kernels, which must not happen on two threads at once.
    with encoder_errors():
        hidden_states(model, checkpoint.vocabulary.tokens(["a"]))
    return model


def encode(
    checkpoint: Checkpoint, tokens: list[Tokens], joined: bool, threads: int, deadline: Deadline
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields positions in `tokens` with their float16 `[texts, checkpoint.taps, values]`."""
    model, on_cpu = _model(checkpoint), device() == "cpu"

    def pooled(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        deadline.check()
        texts = [tokens[position] for position in batch]
        states = hidden_states(model, texts)
        sides = torch.from_numpy(np.stack([text[2] for text in texts])).to(states[0].device)
        taps = [unmatched(states[tap], sides) if joined else states[tap].mean(1) for tap in checkpoint.taps]
        return batch, torch.stack(taps, 1).clamp(-LARGEST_FLOAT16, LARGEST_FLOAT16).half().cpu().numpy()

    with encoder_errors(), ThreadPoolExecutor(threads if on_cpu else 1) as pool:
        yield from pool.map(pooled, equal_batches(lengths(tokens), _CPU_TOKENS if on_cpu else _GPU_TOKENS))


def seconds_per_token(checkpoint: Checkpoint, tokens: list[Tokens], threads: int) -> float:
    """The wall-clock cost of encoding, timed on `tokens`."""
    _model(checkpoint)
    start = time.perf_counter()
    for _ in encode(checkpoint, tokens, False, threads, Deadline()):
        pass
    return (time.perf_counter() - start) / int(lengths(tokens).sum())


def unmatched(states: torch.Tensor, sides: torch.Tensor) -> torch.Tensor:
    """What each text of a pair says that the other does not: `[pairs, width + ALIGNMENTS]`.

    A token's miss is 1 minus its best cosine with a token of the other text. The vector is the direction of
    the sum of `states [pairs, length, width]`, weighted by miss. After it come the lower and the higher of
    the two texts' mean, largest and total miss.
    """
    directions = torch.nn.functional.normalize(states, dim=2)
    in_text = torch.stack([sides == 0, sides == 1], 1).to(states.dtype)
    opposite = in_text.mT @ in_text.flip(1)
    miss = in_text * (1 - (directions @ directions.mT * opposite).amax(2))[:, None]
    vector = torch.nn.functional.normalize((miss.sum(1)[:, :, None] * states).sum(1), dim=1)
    figures = torch.stack([miss.sum(2) / in_text.sum(2).clamp(min=1), miss.amax(2), miss.sum(2)], 1)
    return torch.cat([vector, figures.amin(2), figures.amax(2)], 1)
