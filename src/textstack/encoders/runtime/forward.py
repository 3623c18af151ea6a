"""Running an encoder on a batch of tokens."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from textstack.base.errors import TextstackError
from textstack.base.progress import OutOfTime
from textstack.encoders.checkpoint import Tokens, require_known_tokens, unusable


@contextmanager
def encoder_errors() -> Iterator[None]:
    """Report a failure to build or run an encoder as a `TextstackError`."""
    try:
        yield
    except (TextstackError, OutOfTime):
        raise
    # Each architecture fails in its own way on a configuration that it cannot work with.
    except Exception as error:
        raise unusable(f"{type(error).__name__}: {error}") from error


def inputs(model: torch.nn.Module, tokens: list[Tokens]) -> dict[str, torch.Tensor]:
    """The arguments of `model` for a batch, padded at the end."""
    padded = np.zeros((3, len(tokens), max(item.shape[1] for item in tokens)), np.int64)
    padded[0] = getattr(model.config, "pad_token_id", None) or 0
    for row, item in enumerate(tokens):
        padded[:2, row, : item.shape[1]] = item[:2]
        padded[2, row, : item.shape[1]] = 1
    table = model.get_input_embeddings().weight
    require_known_tokens(int(padded[0].max()), len(table))
    ids, types, mask = torch.from_numpy(padded).to(table.device)
    typed = {"token_type_ids": types} if getattr(model.config, "type_vocab_size", 0) > 1 else {}
    return {"input_ids": ids, "attention_mask": mask, **typed}


def hidden_states(model: torch.nn.Module, tokens: list[Tokens]) -> tuple[torch.Tensor, ...]:
    """`[texts, length, width]` before the first layer and after each one.

    On a CPU, texts of one length get the same bits as they would alone. Nothing less will do in 8 bits,
    where a change in the last bit can cross a rounding step and grow to 0.01.
    """
    batch = inputs(model, tokens)
    own_attention = model.config._attn_implementation == "eager" and batch["input_ids"].is_cpu
    with torch.no_grad(), _TextByText() if own_attention else nullcontext():
        return tuple(model(**batch, output_hidden_states=True).hidden_states)


def equal_batches(lengths: np.ndarray, tokens: int) -> list[np.ndarray]:
    """Positions in `lengths`, in batches of one length and about `tokens` tokens, the longest first."""
    order = np.argsort(-lengths, kind="stable")
    runs = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else []
    batches = []
    for run in runs:
        count = math.ceil(len(run) * int(lengths[run[0]]) / tokens)
        batches += np.array_split(run, min(len(run), count))
    return batches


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
