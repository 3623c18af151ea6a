"""What a network must offer in order to be trained by `descent`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

_SCORED_AT_ONCE = 32
"""Texts. Larger batches make fewer calls, and hold more padding."""


class TorchNetwork(torch.nn.Module):
    """A classifier of the texts that it was made with. `forward(texts, dropout)` gives `[texts, width]`.

    `dropout` is the random generator for it, or None when scoring.
    """

    head: torch.nn.Linear
    sizes: np.ndarray
    """The tokens in each text."""
    masters: dict[str, torch.Tensor]
    """The trained parameters in float32. One that is computed with in fewer bits has a copy here."""
    shards: int = 1
    """On a CPU, a batch is split into this many parts, whatever the number of threads."""
    pooled: torch.Tensor | None = None
    """What the head sees of each text before training, if it is to be fitted on that first."""

    def rate_of(self, name: str, rate: float) -> float:
        """A parameter's learning rate, where the plan's is `rate`."""
        raise NotImplementedError

    def start_training(self) -> None:
        """Turn on whatever differs in training. Scoring turns it off."""

    def trainable(self) -> dict[str, torch.Tensor]:
        return {name: value for name, value in self.named_parameters() if value.requires_grad}

    def restore(self, weights: dict[str, np.ndarray]) -> None:
        with torch.no_grad():
            for name, value in self.trainable().items():
                value.copy_(self.masters[name].copy_(torch.tensor(weights[name])))

    def snapshot(self, kind: torch.dtype = torch.float16) -> dict[str, np.ndarray]:
        return {
            name: value.detach().to("cpu", kind, copy=True).numpy() for name, value in self.masters.items()
        }

    def pool(self, threads: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(threads if self.head.weight.is_cpu else 1)

    def batches(self, texts: np.ndarray) -> list[np.ndarray]:
        """`texts` in batches of like length, the longest first."""
        ordered = texts[np.argsort(-self.sizes[texts], kind="stable")]
        return [ordered[start : start + _SCORED_AT_ONCE] for start in range(0, len(texts), _SCORED_AT_ONCE)]

    def score(self, texts: np.ndarray, pool: ThreadPoolExecutor) -> np.ndarray:
        """float32 `[texts, width]`. A text that is named several times is scored once."""
        scores = np.empty((len(self.sizes), self.head.out_features), np.float32)

        def fill(batch: np.ndarray) -> None:
            with torch.no_grad():
                scores[batch] = self(batch, None).cpu().numpy()

        self.eval()
        list(pool.map(fill, self.batches(np.unique(texts))))
        return scores[texts]
