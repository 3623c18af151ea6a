"""A head on each text's mean word vector, from the user's file or from an encoder's table of tokens."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from textstack.base.errors import TextstackError
from textstack.encoders.checkpoint import TokenTable
from textstack.features.dense.vectors import WordTable, mean_vectors, positions
from textstack.features.dense.vectors_file import read_vectors
from textstack.features.segment import flatten, words
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features, Layout
from textstack.members.pretrained import choice
from textstack.members.pretrained.head import Blocks, KernelHead, fit_head, head_seconds
from textstack.members.protocol import FitResult, Job, Member, Scorer, Unsuited
from textstack.tasks.kinds import EVERY_KIND

_TYPICAL_DIMENSIONS = 300
"""For estimates of time, before the file is read. Most published word vectors have this many."""
_BYTES_PER_SECOND = 2e8
"""A rough speed of reading the file, for estimates of time."""
_SECONDS_PER_TEXT = 2e-4
"""A rough cost of one text's mean vector, for estimates of time."""
_PRODUCT_WEIGHT = 0.5
"""Of a pair's product in the distance between rows. Each mean, and the difference, has a weight of 1."""


@dataclass(frozen=True, eq=False)
class VectorScorer(Scorer):
    table: TokenTable | WordTable
    head: KernelHead

    def check_use(self, layout: Layout, width: int) -> None:
        groups = len(layout.texts) + 2 * len(layout.pairs)
        self.head.check_sizes(groups * self.table.vectors.shape[1], width)

    def scores(self, features: Features) -> np.ndarray:
        return self.head.scores(_blocks(features, self.table), len(features))


@dataclass(frozen=True)
class WordVectors(Member):
    """See docs/transformers.md."""

    encoder: str | None = None
    path: str | None = None
    penalty: float | None = None
    gamma: float = 0.25
    landmarks: int = 2000

    tasks = EVERY_KIND

    def check(self, job: Job) -> None:
        choice.check_positive(self, "penalty", "gamma", "landmarks")
        choice.check_text(job)
        if self.path is None:
            choice.check_encoder(job, self.encoder)
        elif not Path(self.path).expanduser().is_file():
            raise TextstackError(f'No file "{self.path}". "path" names a word2vec or fastText text file.')

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"gamma": (0.05, 1.0)}

    def seconds(self, job: Job) -> float:
        if self.path is None:
            # The table is remembered, so loading it now leaves nothing to estimate.
            self._table(job)
            reading = 0.0
        else:
            reading = Path(self.path).expanduser().stat().st_size / _BYTES_PER_SECOND
        columns = len(job.features.layout.texts)
        means = _SECONDS_PER_TEXT * columns * len(job.features)
        return reading + means + head_seconds(job, columns * _TYPICAL_DIMENSIONS, self.landmarks)

    def fit(self, job: Job) -> FitResult:
        table = self._table(job)
        oof_scores, head, penalties = fit_head(
            job, _blocks(job.features, table), self.penalty, self.gamma, self.landmarks
        )
        return FitResult(oof_scores, VectorScorer(table, head), details={"penalties": penalties})

    def _table(self, job: Job) -> TokenTable | WordTable:
        if self.path is None:
            return choice.load_table(choice.encoder_name(job, self.encoder))
        columns = job.features.layout.texts
        used = [flatten(job.features.get(words, column))["word"] for column in columns]
        table = read_vectors(Path(self.path).expanduser(), set().union(*used), job.deadline)
        known = sum(len(row) for column in columns for row in positions(job.features, table, column))
        if not known:
            raise Unsuited(f"{self.path} has none of the table's words")
        job.reporter.note(
            f"{self.path} has vectors for {known / sum(map(len, used)):.0%} of the words in the texts."
        )
        return table


def _blocks(features: Features, table: TokenTable | WordTable) -> Blocks:
    """Each column's mean, and for a pair the absolute difference and the product."""
    means = {column: features.get(mean_vectors, table, column) for column in features.layout.texts}

    def read(rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
        alone = {column: values[rows] for column, values in means.items()}
        compared = []
        for pair in features.layout.pairs:
            first, second = means[pair.first][rows], means[pair.second][rows]
            compared += [(np.abs(first - second), 1.0), (first * second, _PRODUCT_WEIGHT)]
            if not keeps_order(pair):
                alone |= {pair.first: np.minimum(first, second), pair.second: np.maximum(first, second)}
        return [(values, 1.0) for values in alone.values()] + compared

    return read
