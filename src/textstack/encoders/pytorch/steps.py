"""One step of AdamW, on a CPU's threads or on a GPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from textstack.encoders.pytorch.gpu import is_full
from textstack.encoders.pytorch.network import TorchNetwork

Loss = Callable[[torch.Tensor, np.ndarray], torch.Tensor]
"""The summed loss of some examples' scores."""

_WARM_UP = 0.1
"""The share of training over which the learning rate rises, so that early steps do not spoil the weights."""
_LARGEST_GRADIENT = 1.0
"""Its norm is cut to this, so that one odd batch cannot undo the pretraining."""


class Stepper:
    """An example is a position in `texts`, which has the number of its text."""

    def __init__(
        self, network: TorchNetwork, texts: np.ndarray, loss: Loss, rate: float, pool: ThreadPoolExecutor
    ) -> None:
        self.network, self.texts, self.loss, self.pool = network, texts, loss, pool
        self.device = network.head.weight.device.type
        self.parameters = network.trainable()
        self.rates = {name: network.rate_of(name, rate) for name in self.parameters}
        # On a CPU each tensor is moved by one thread, while it is in that core's cache.
        self.parts = [[name] for name in self.rates] if self.device == "cpu" else [list(self.rates)]
        self.optimisers = [self._optimiser(names) for names in self.parts]
        self.shards = network.shards if self.device == "cpu" else 1
        self.mixed = None
        if self.device == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
            self.mixed = torch.bfloat16 if native else torch.float16
        self.scaler = torch.amp.GradScaler("cuda", enabled=self.mixed is torch.float16)

    def step(self, batch: np.ndarray, progress: float, seed: int) -> None:
        """A batch that a GPU has no room for is taken in more parts from then on."""
        gradients = None
        while gradients is None:
            try:
                gradients = self._gradients(batch, seed)
            except RuntimeError as error:
                if not is_full(error) or self.shards >= len(batch):
                    raise
                self.shards *= 2
        share = min(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
        list(self.pool.map(lambda part: self._move(part, gradients, share), range(len(self.parts))))
        self.scaler.update()

    def _optimiser(self, names: list[str]) -> torch.optim.AdamW:
        by_rate: dict[float, list[torch.Tensor]] = {}
        for name in names:
            by_rate.setdefault(self.rates[name], []).append(self.network.masters[name])
        groups = [{"params": tensors, "peak": rate} for rate, tensors in by_rate.items()]
        return torch.optim.AdamW(groups, fused=self.device != "mps")

    def _gradients(self, batch: np.ndarray, seed: int) -> list[dict[str, torch.Tensor]]:
        """They add up to the batch's."""
        self.network.start_training()
        batch = batch[np.argsort(-self.network.sizes[self.texts[batch]], kind="stable")]

        def gradient(number: int, examples: np.ndarray) -> dict[str, torch.Tensor]:
            dropout = torch.Generator().manual_seed(seed + number)
            with torch.autocast("cuda", self.mixed, enabled=self.mixed is not None):
                scores = self.network(self.texts[examples], dropout)
            loss = self.scaler.scale(self.loss(scores.float(), examples) / len(batch))
            found = torch.autograd.grad(loss, list(self.parameters.values()), materialize_grads=True)
            return dict(zip(self.parameters, found, strict=True))

        shards = np.array_split(batch, min(len(batch), self.shards))
        if self.device == "cpu":
            return list(self.pool.map(gradient, range(len(shards)), shards))
        total = gradient(0, shards[0])
        for number, shard in enumerate(shards[1:], 1):
            for name, value in gradient(number, shard).items():
                total[name] = total[name] + value
        return [total]

    def _move(self, part: int, gradients: list[dict[str, torch.Tensor]], share: float) -> None:
        names, optimiser, masters = self.parts[part], self.optimisers[part], self.network.masters
        for name in names:
            first, *others = (each[name] for each in gradients)
            masters[name].grad = sum(others, first).float().contiguous()
        for group in optimiser.param_groups:
            group["lr"] = group["peak"] * share
        self.scaler.unscale_(optimiser)
        torch.nn.utils.clip_grad_norm_([masters[name] for name in names], _LARGEST_GRADIENT)
        self.scaler.step(optimiser)
        for name in names:
            masters[name].grad = None
            if masters[name].dtype != self.parameters[name].dtype:
                self.parameters[name].detach().copy_(masters[name])
