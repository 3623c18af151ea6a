"""A convolutional network over token vectors (Kim 2014), with one set of filters for each text column."""

from collections.abc import Generator

import numpy as np
import torch

from textstack.encoders.cnn import SHARED_VALUE, WINDOWS, Columns
from textstack.encoders.pytorch import descent
from textstack.encoders.pytorch.gpu import device_errors
from textstack.encoders.pytorch.network import TorchNetwork
from textstack.encoders.training_plan import FoldResult, TrainingPlan

_DROPOUT = 0.4
"""The share of pooled responses left out at each step. More resists overfitting, but learns more slowly."""
_TABLE_RATE = 5.0
"""A token's vector is seen in few batches, so it moves this many times faster than the filters."""


class Convolutions(TorchNetwork):
    """A token is its row of `table`, plus a trained shift if it is one of the first `tuned` rows.

    One more channel says whether another column of the row has the token too.
    """

    shards = 2

    def __init__(
        self, table: np.ndarray, tuned: int, columns: Columns, filters: int, plan: TrainingPlan
    ) -> None:
        super().__init__()
        self.columns = columns
        self.sizes = np.sum([[len(tokens) for tokens in column] for column in columns], axis=0)
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32))
        self.shifts = torch.nn.Embedding.from_pretrained(
            torch.zeros(tuned + 1, table.shape[1]), freeze=False, padding_idx=tuned
        )
        self.filters = torch.nn.ModuleList(
            torch.nn.Linear(table.shape[1] + 1, filters * sum(WINDOWS)) for _ in columns
        )
        self.head = torch.nn.Linear(len(columns) * len(WINDOWS) * filters, plan.truth.shape[1])
        self.to(plan.device)
        self.masters = self.trainable()

    def forward(self, rows: np.ndarray, dropout: torch.Generator | None) -> torch.Tensor:
        ids = [self._padded([column[row] for row in rows]) for column in self.columns]
        pooled = torch.cat([self._pooled(number, ids) for number in range(len(ids))], dim=1)
        if dropout is not None:
            kept = torch.rand(pooled.shape, generator=dropout) > _DROPOUT
            pooled = pooled * kept.to(pooled.device) / (1 - _DROPOUT)
        return self.head(pooled)

    def rate_of(self, name: str, rate: float) -> float:
        return _TABLE_RATE * rate if name == "shifts.weight" else rate

    def _padded(self, texts: list[np.ndarray]) -> torch.Tensor:
        ids = np.full((len(texts), max(map(len, texts))), -1, np.int64)
        for row, text in enumerate(texts):
            ids[row, : len(text)] = text
        return torch.from_numpy(ids).to(self.table.device)

    def _pooled(self, number: int, ids: list[torch.Tensor]) -> torch.Tensor:
        """Each filter's largest response. A window that runs past the text's end sees zeros there."""
        own, real = ids[number].clamp(min=0), (ids[number] >= 0)[:, :, None]
        shared = torch.zeros_like(real)
        for other in ids[:number] + ids[number + 1 :]:
            shared |= (own[:, :, None] == other[:, None]).any(2, keepdim=True)
        vectors = self.table[own] + self.shifts(own.clamp(max=self.shifts.padding_idx))
        # One product gives every filter's response at every offset, and shifted sums make the windows.
        responses = self.filters[number](torch.cat([vectors, SHARED_VALUE * shared], dim=2)) * real
        padded = torch.nn.functional.pad(responses, (0, 0, 0, max(WINDOWS) - 1))
        by_offset = padded.chunk(sum(WINDOWS), dim=2)
        length, first, windows = own.shape[1], 0, []
        for size in WINDOWS:
            windows.append(sum(by_offset[first + at][:, at : at + length] for at in range(size)))
            first += size
        return (torch.cat(windows, dim=2) * real).max(1).values.relu()


def train(
    table: np.ndarray, tuned: int, columns: Columns, filters: int, plan: TrainingPlan
) -> Generator[float, None, list[FoldResult]]:
    torch.manual_seed(plan.seed)
    with device_errors(plan.device):
        return (yield from descent.train_folds(Convolutions(table, tuned, columns, filters, plan), plan))


def speed(table: np.ndarray, tuned: int, columns: Columns, filters: int, plan: TrainingPlan) -> float:
    """Seconds to train on one token."""
    with device_errors(plan.device):
        return descent.step_seconds(Convolutions(table, tuned, columns, filters, plan), plan)
