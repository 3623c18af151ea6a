"""A pretrained encoder with a linear head, whose upper layers are trained."""

import threading
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from textstack.base.progress import Deadline
from textstack.encoders.checkpoint import Checkpoint
from textstack.encoders.pytorch import descent
from textstack.encoders.pytorch.gpu import device_errors
from textstack.encoders.pytorch.loading import build, inputs
from textstack.encoders.pytorch.network import TorchNetwork
from textstack.encoders.summary import PAIR_PARTS, summary
from textstack.encoders.tokens import Tokens, lengths
from textstack.encoders.training_plan import FoldResult, TrainingPlan

_MOST_KEPT_BYTES = 1 << 32
"""Of the frozen layers' output. Past it, they run again at every step."""
_HEAD_RATE = 5e-4
"""The head has no pretraining to spoil, so it moves faster than the layers."""


class EncoderClassifier(TorchNetwork):
    """The lower layers are frozen, so on a CPU their output is computed once for all epochs and folds."""

    shards = 4

    def __init__(
        self, checkpoint: Checkpoint, trained: int, aligned: bool, tokens: list[Tokens], plan: TrainingPlan
    ) -> None:
        super().__init__()
        self.tokens, self.sizes = tokens, lengths(tokens)
        self.encoder, frozen = build(checkpoint, plan.device), checkpoint.layers - trained
        self.width, self.aligned = checkpoint.width, aligned
        summary_width = checkpoint.width * (PAIR_PARTS if aligned else 1)
        self.head = torch.nn.Linear(summary_width, plan.truth.shape[1], device=plan.device)
        torch.nn.init.zeros_(self.head.weight)
        stacks = [part for part in self.encoder.modules() if isinstance(part, torch.nn.ModuleList)]
        # ALBERT shares one layer between all depths, so it has no lower layers to freeze.
        layers = next((stack for stack in stacks if len(stack) == checkpoint.layers), None)
        self._trained = [self.encoder] if layers is None else list(layers[frozen:])
        for layer in self._trained:
            layer.requires_grad_(True)
        self.encoder.get_input_embeddings().requires_grad_(False)
        self._per_thread = threading.local()
        self._lower: dict[int, torch.Tensor] = {}
        self._skips = False
        if layers is not None and frozen and plan.device == "cpu":
            for layer in layers[:frozen]:
                layer.forward = self._skipping(layer.forward)
            self._skips = self._can_skip(checkpoint.vocabulary.tokens(["a b c", "d"]))
        self.masters = self.trainable()
        if plan.device == "cpu" and _has_fast_bfloat16():
            self.masters |= {
                name: value.detach() for name, value in self.masters.items() if name.startswith("encoder.")
            }
            for parameter in self.encoder.parameters():
                parameter.data = parameter.data.bfloat16()

    def read_all(self, pool: ThreadPoolExecutor, deadline: Deadline) -> None:
        """Run every text once: for `pooled`, and to keep the frozen layers' output if that fits in memory."""
        value_bytes = self.encoder.get_input_embeddings().weight.element_size()
        keeps = self._skips and self.sizes.sum() * self.width * value_bytes <= _MOST_KEPT_BYTES
        pooled, lower = (
            torch.empty(len(self.sizes), self.head.in_features, device=self.head.weight.device),
            {},
        )

        def read(texts: np.ndarray) -> None:
            deadline.check()
            with torch.no_grad():
                pooled[texts] = self._pooled(texts)
            for at, text in enumerate(texts if keeps else ()):
                lower[text] = self._per_thread.last[at, : self.sizes[text]].clone()

        list(pool.map(read, self.batches(np.arange(len(self.sizes)))))
        self.pooled, self._lower = pooled, lower

    def forward(self, texts: np.ndarray, dropout: torch.Generator | None) -> torch.Tensor:
        return self.head(self._pooled(texts))

    def rate_of(self, name: str, rate: float) -> float:
        return _HEAD_RATE if name.startswith("head.") else rate

    def start_training(self) -> None:
        """Dropout, in the trained layers of a CUDA device alone.

        On a CPU, threads would draw from torch's one generator in no fixed order. MPS's attention has none.
        """
        for layer in self._trained:
            layer.train(self.head.weight.is_cuda)

    def _pooled(self, texts: np.ndarray) -> torch.Tensor:
        batch = inputs(self.encoder, [self.tokens[text] for text in texts])
        self._per_thread.states = None
        if self._lower:
            kept = [self._lower[text] for text in texts]
            self._per_thread.states = torch.nn.utils.rnn.pad_sequence(kept, batch_first=True)
        states = self.encoder(**batch).last_hidden_state.float()
        sides = np.full(states.shape[:2], -1)
        for at, text in enumerate(texts):
            sides[at, : self.sizes[text]] = self.tokens[text][2]
        masks = batch["attention_mask"], torch.from_numpy(sides == 0), torch.from_numpy(sides == 1)
        real, first, second = (mask.to(states)[:, :, None] for mask in masks)
        with torch.autocast("cuda", enabled=False):
            return torch.cat(summary(states, real, first, second, self.aligned), 1)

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

    def _can_skip(self, tokens: list[Tokens]) -> bool:
        """Some architectures hand more than the states from layer to layer."""
        batch = inputs(self.encoder, tokens)
        with torch.no_grad():
            whole = self.encoder(**batch).last_hidden_state
            self._per_thread.states = self._per_thread.last
            try:
                return torch.allclose(self.encoder(**batch).last_hidden_state, whole, atol=1e-5)
            except (RuntimeError, TypeError, ValueError, IndexError):
                return False


def _has_fast_bfloat16() -> bool:
    """Where the processor has instructions for it, its products are about twice as fast as float32's."""
    found: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(found.get("avx512_bf16") or found.get("amx_bf16"))


def train(
    checkpoint: Checkpoint, trained: int, aligned: bool, tokens: list[Tokens], plan: TrainingPlan
) -> Generator[float, None, list[FoldResult]]:
    with device_errors(plan.device):
        network = EncoderClassifier(checkpoint, trained, aligned, tokens, plan)
        with network.pool(plan.threads) as pool:
            network.read_all(pool, plan.deadline)
        return (yield from descent.train_folds(network, plan))


def speeds(
    checkpoint: Checkpoint, trained: int, aligned: bool, tokens: list[Tokens], plan: TrainingPlan
) -> tuple[float, float]:
    """Seconds per token and layer, timed on `tokens`: to run forward once, and to train."""
    with device_errors(plan.device):
        network = EncoderClassifier(checkpoint, trained, aligned, tokens, plan)
        start = time.perf_counter()
        with network.pool(plan.threads) as pool:
            network.read_all(pool, Deadline())
        forward = (time.perf_counter() - start) / int(network.sizes.sum()) / checkpoint.layers
        return forward, descent.step_seconds(network, plan) / trained
