"""An encoder that only predicts, on a GPU."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch

from textstack.base.progress import Deadline
from textstack.encoders.checkpoint import Arrays, Checkpoint
from textstack.encoders.errors import encoder_errors
from textstack.encoders.protocol import Pooling
from textstack.encoders.pytorch.gpu import device_errors, is_full
from textstack.encoders.pytorch.loading import build, inputs
from textstack.encoders.tokens import Tokens, equal_batches

_BATCH_TOKENS = 8192
"""Larger batches keep a GPU busier, and take more of its memory."""

_cached_model = lru_cache(maxsize=2)(build)
"""Two are kept, because the frozen member may read two encoders."""


def encode(
    checkpoint: Checkpoint,
    device: str,
    taps: list[int],
    variants: list[Arrays],
    tokens: list[Tokens],
    pooling: Pooling,
    deadline: Deadline,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields positions in `tokens` with their pooled values. A batch that does not fit is halved."""
    with encoder_errors(), device_errors(device), torch.no_grad():
        model = _cached_model(checkpoint, device)
        changes = [
            {name: torch.tensor(value, dtype=torch.float32, device=device) for name, value in variant.items()}
            for variant in variants
        ]
        waiting = equal_batches(tokens, _BATCH_TOKENS)
        while waiting:
            deadline.check()
            positions = waiting.pop()
            batch = [tokens[position] for position in positions]
            try:
                states = [each for change in changes for each in _states(model, change, batch, taps)]
            except RuntimeError as error:
                if not is_full(error) or len(batch) == 1:
                    raise
                waiting += np.array_split(positions, 2)
            else:
                yield positions, pooling(states, np.stack([text[2] for text in batch]))


def _states(
    model: torch.nn.Module, change: dict[str, torch.Tensor], batch: list[Tokens], taps: list[int]
) -> list[np.ndarray]:
    arguments = inputs(model, batch) | {"output_hidden_states": True}
    output = torch.func.functional_call(model, change, (), arguments)
    states = [*output.hidden_states[:-1], output.last_hidden_state]
    return [states[tap].cpu().numpy() for tap in taps]
