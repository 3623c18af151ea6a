"""A pretrained encoder with a linear head, whose upper layers are trained."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from textstack.base.progress import Deadline
from textstack.encoders.checkpoint import Checkpoint, Tokens, lengths, unusable
from textstack.encoders.runtime import descent
from textstack.encoders.runtime.forward import encoder_errors, inputs
from textstack.encoders.runtime.loading import build
from textstack.encoders.training_plan import FoldResult, TrainingPlan

_MOST_KEPT_VALUES = 1 << 30
"""4 GiB of the frozen layers' output. Past it, they run again at every step."""
_ROWS_AT_ONCE = 1024
"""In predicting. More rows swap the folds' weights less often, and keep more of the frozen layers' output."""
_HEAD_RATE = 1e-3
"""The head starts from zero, so it needs a higher learning rate than the pretrained layers."""


class EncoderClassifier(descent.TorchNetwork):
    """The lower layers are frozen, so on a CPU their output is computed once for all epochs and folds."""

    shards = 4

    def __init__(self, checkpoint: Checkpoint, trained: int, width: int) -> None:
        super().__init__()
        self.encoder, self.frozen = build(checkpoint), checkpoint.layers - trained
        self.head = torch.nn.Linear(checkpoint.width, width, device=self.encoder.device)
        torch.nn.init.zeros_(self.head.weight)
        stacks = [part for part in self.encoder.modules() if isinstance(part, torch.nn.ModuleList)]
        # ALBERT shares one layer between all depths, so it has no lower layers to freeze.
        layers = next((stack for stack in stacks if len(stack) == checkpoint.layers), None)
        (self.encoder if layers is None else layers[self.frozen :]).requires_grad_(True)
        self.encoder.get_input_embeddings().requires_grad_(False)
        self._per_thread = threading.local()
        self._skips = False
        if layers is not None and self.frozen and self.head.weight.is_cpu:
            for layer in layers[: self.frozen]:
                layer.forward = self._skipping(layer.forward)
            self.read(checkpoint.vocabulary.tokens(["a b c", "d"]))
            self._skips = self._can_skip()

    def read(self, tokens: list[Tokens]) -> None:
        """Take these as the rows."""
        self.tokens, self.sizes = tokens, lengths(tokens)
        self._lower: dict[int, torch.Tensor] = {}

    def keep_lower(self, pool: ThreadPoolExecutor, deadline: Deadline) -> None:
        """Run the frozen layers on all rows, if their output fits in a fixed amount of memory."""
        if self._skips and self.sizes.sum() * self.head.in_features <= _MOST_KEPT_VALUES:
            for found in pool.map(lambda rows: self._run_lower(rows, deadline), self._all_batches()):
                self._lower |= found

    def forward(self, rows: np.ndarray, dropout: torch.Generator | None) -> torch.Tensor:
        batch = inputs(self.encoder, [self.tokens[row] for row in rows])
        self._per_thread.states = None
        if self._lower:
            kept = [self._lower[row] for row in rows]
            self._per_thread.states = torch.nn.utils.rnn.pad_sequence(kept, batch_first=True)
        states, mask = self.encoder(**batch).last_hidden_state, batch["attention_mask"][:, :, None]
        return self.head(
            torch.nn.functional.layer_norm((states * mask).sum(1) / mask.sum(1), states.shape[2:])
        )

    def groups(self, rate: float) -> list[dict[str, Any]]:
        upper = [value for value in self.encoder.parameters() if value.requires_grad]
        return [{"params": upper, "lr": rate}, {"params": list(self.head.parameters()), "lr": _HEAD_RATE}]

    def _all_batches(self) -> list[np.ndarray]:
        return self.batches(np.arange(len(self.tokens)))

    def _run_lower(self, rows: np.ndarray, deadline: Deadline) -> dict[int, torch.Tensor]:
        deadline.check()
        self._per_thread.states = None
        with torch.no_grad():
            self.encoder(**inputs(self.encoder, [self.tokens[row] for row in rows]))
        states = self._per_thread.last
        return {row: states[at, : self.sizes[row]].clone() for at, row in enumerate(rows)}

    def _skipping(self, original: Callable[..., Any]) -> Callable[..., Any]:
        """A frozen layer's `forward`, which hands on this thread's kept states when there are some."""
        # How many values the layer returns after its states, or None if it returns no tuple.
        extras: int | None = None

        def forward(*arguments: Any, **options: Any) -> Any:
            nonlocal extras
            states = getattr(self._per_thread, "states", None)
            if states is not None:
                return states if extras is None else (states, *[None] * extras)
            output = original(*arguments, **options)
            extras = len(output) - 1 if isinstance(output, tuple) else None
            self._per_thread.last = output[0] if isinstance(output, tuple) else output
            return output

        return forward

    def _can_skip(self) -> bool:
        """Some architectures hand more than the states from layer to layer."""
        rows, batch = np.arange(len(self.tokens)), inputs(self.encoder, self.tokens)
        with torch.no_grad():
            whole = self.encoder(**batch).last_hidden_state[0]
            try:
                kept = list(self._run_lower(rows, Deadline()).values())
                self._per_thread.states = torch.nn.utils.rnn.pad_sequence(kept, batch_first=True)
                return torch.allclose(self.encoder(**batch).last_hidden_state[0], whole, atol=1e-5)
            except (RuntimeError, TypeError, ValueError, IndexError):
                return False


def train(
    checkpoint: Checkpoint, trained: int, tokens: list[Tokens], plan: TrainingPlan
) -> Generator[float, None, list[FoldResult]]:
    network = EncoderClassifier(checkpoint, trained, plan.truth.shape[1])
    network.read(tokens)
    with network.pool(plan.threads) as pool:
        network.keep_lower(pool, plan.deadline)
    return (yield from descent.train_folds(network, plan))


def speeds(
    checkpoint: Checkpoint, trained: int, tokens: list[Tokens], plan: TrainingPlan
) -> tuple[float, float]:
    """Seconds per token and layer, timed on `tokens`: to run forward once, and to train."""
    network = EncoderClassifier(checkpoint, trained, plan.truth.shape[1])
    network.read(tokens)
    start = time.perf_counter()
    with network.pool(plan.threads) as pool:
        network.keep_lower(pool, Deadline())
    forward = (time.perf_counter() - start) / int(network.sizes.sum()) / checkpoint.layers
    return forward, descent.step_seconds(network, plan) / trained


_cached_classifier = lru_cache(maxsize=2)(EncoderClassifier)
"""Building one takes longer than predicting a few rows."""


def score(
    checkpoint: Checkpoint,
    trained: int,
    folds: list[dict[str, np.ndarray]],
    tokens: list[Tokens],
    threads: int,
) -> np.ndarray:
    """The mean of the folds' scores."""
    parts = []
    with encoder_errors():
        network = _cached_classifier(checkpoint, trained, len(folds[0]["head.bias"]))
        if any(fold.keys() != network.trainable().keys() for fold in folds):
            raise unusable(f"its fine-tuned weights are not those of its top {trained} layers")
        for start in range(0, len(tokens), _ROWS_AT_ONCE):
            network.read(tokens[start : start + _ROWS_AT_ONCE])
            if len(folds) > 1:
                with network.pool(threads) as pool:
                    network.keep_lower(pool, Deadline())
            parts.append(descent.mean_scores(network, folds, threads))
    return np.concatenate(parts)
