"""Running an encoder on a batch of tokens."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from textstack.encoders.checkpoint import Tokens


def inputs(model: torch.nn.Module, tokens: list[Tokens]) -> dict[str, torch.Tensor]:
    """The arguments of `model` for a batch, padded at the end."""
    padded = np.zeros((3, len(tokens), max(item.shape[1] for item in tokens)), np.int64)
    padded[0] = getattr(model.config, "pad_token_id", None) or 0
    for row, item in enumerate(tokens):
        padded[:2, row, : item.shape[1]] = item[:2]
        padded[2, row, : item.shape[1]] = 1
    ids, types, mask = torch.from_numpy(padded).to(model.get_input_embeddings().weight.device)
    typed = {"token_type_ids": types} if getattr(model.config, "type_vocab_size", 0) > 1 else {}
    return {"input_ids": ids, "attention_mask": mask, **typed}


def hidden_states(model: torch.nn.Module, tokens: list[Tokens]) -> tuple[torch.Tensor, ...]:
    """`[texts, length, width]` before the first layer and after each one.

    On a CPU, texts of one length get the same bits as they would alone. Nothing less will do in 8 bits,
    where a change in the last bit can cross a rounding step and grow to 0.01.
    """
    batch = inputs(model, tokens)
    by_hand = model.config._attn_implementation == "eager" and batch["input_ids"].is_cpu
    with torch.no_grad(), _TextByText() if by_hand else nullcontext():
        return tuple(model(**batch, output_hidden_states=True).hidden_states)


def equal_batches(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Positions in `lengths`, in batches of one length and about `tokens` tokens, the longest first."""
    order = np.argsort(-lengths, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else []
    return [
        batch
        for run in runs
        for batch in np.array_split(run, min(len(run), -(-len(run) * int(lengths[run[0]]) // tokens)))
    ]


class _TextByText(TorchFunctionMode):
    """BLAS orders its sums by the batch's size and strides, so attention is multiplied one text at a time."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, arguments: Any = (), options: Any = None
    ) -> Any:
        if function in (torch.matmul, torch.Tensor.matmul):
            left, right = arguments
            if left.ndim == right.ndim == 4 and len(left) == len(right):
                return torch.stack([_fresh(a) @ _fresh(b) for a, b in zip(left, right, strict=True)])
        return function(*arguments, **options or {})


def _fresh(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
