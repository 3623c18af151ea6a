"""A convolutional network over token vectors (Kim 2014), with one set of filters for each text column."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch

from textstack.encoders.runtime import descent
from textstack.encoders.runtime.loading import device
from textstack.encoders.training_plan import FoldResult, TrainingPlan

_WINDOWS = (1, 2, 3, 4)
_DROPOUT = 0.4
_TABLE_RATE = 5.0
"""A token's vector is seen in few batches, so it moves this many times faster than the filters."""

Columns = list[list[np.ndarray]]
"""For each column and row, the positions of its tokens in the table."""


class Convolutions(descent.TorchNetwork):
    """A token is its row of `table`, plus a trained shift if it is one of the first `tuned` rows.

    One more channel says whether another column of the row has the token too.
    """

    shards = 2

    def __init__(self, table: np.ndarray, tuned: int, columns: Columns, filters: int, width: int) -> None:
        super().__init__()
        self.columns = columns
        self.sizes = np.sum([[len(tokens) for tokens in column] for column in columns], axis=0)
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32))
        self.shifts = torch.nn.Embedding.from_pretrained(
            torch.zeros(tuned + 1, table.shape[1]), freeze=False, padding_idx=tuned
        )
        self.filters = torch.nn.ModuleList(
            torch.nn.Linear(table.shape[1] + 1, filters * sum(_WINDOWS)) for _ in columns
        )
        self.head = torch.nn.Linear(len(columns) * len(_WINDOWS) * filters, width)
        self.to(device())

    def forward(self, rows: np.ndarray, noise: torch.Generator | None) -> torch.Tensor:
        ids = [self._padded([column[row] for row in rows]) for column in self.columns]
        pooled = torch.cat([self._pooled(number, ids) for number in range(len(ids))], dim=1)
        if noise is not None:
            kept = torch.rand(pooled.shape, generator=noise) > _DROPOUT
            pooled = pooled * kept.to(pooled.device) / (1 - _DROPOUT)
        return self.head(pooled)

    def groups(self, rate: float) -> list[dict[str, Any]]:
        rest = [*self.filters.parameters(), *self.head.parameters()]
        return [{"params": [self.shifts.weight], "lr": _TABLE_RATE * rate}, {"params": rest, "lr": rate}]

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
        responses = self.filters[number](torch.cat([vectors, 4.0 * shared], dim=2)) * real
        padded = torch.nn.functional.pad(responses, (0, 0, 0, max(_WINDOWS) - 1))
        offsets, length = iter(padded.chunk(sum(_WINDOWS), dim=2)), own.shape[1]
        windows = [sum(next(offsets)[:, at : at + length] for at in range(size)) for size in _WINDOWS]
        return (torch.cat(windows, dim=2) * real).max(1).values.relu()


def train(
    table: np.ndarray, tuned: int, columns: Columns, filters: int, plan: TrainingPlan
) -> Generator[float, None, list[FoldResult]]:
    torch.manual_seed(plan.seed)
    return descent.train_folds(Convolutions(table, tuned, columns, filters, plan.truth.shape[1]), plan)


def speed(table: np.ndarray, tuned: int, columns: Columns, filters: int, plan: TrainingPlan) -> float:
    """Seconds to train on one token."""
    return descent.step_seconds(Convolutions(table, tuned, columns, filters, plan.truth.shape[1]), plan)


def score(
    table: np.ndarray,
    tuned: int,
    columns: Columns,
    filters: int,
    folds: list[dict[str, np.ndarray]],
    threads: int,
) -> np.ndarray:
    network = Convolutions(table, tuned, columns, filters, len(folds[0]["head.bias"]))
    return descent.mean_scores(network, folds, threads)
