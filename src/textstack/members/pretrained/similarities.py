"""The similarities of paired texts, as features for the stacker."""

from dataclasses import dataclass, replace

import numpy as np

from textstack.base.stored import Stored
from textstack.features.dense.embeddings import Embedding, Monitor, computed_embeddings
from textstack.features.store import Features, Layout
from textstack.members.pretrained.frozen import EncoderHead
from textstack.members.pretrained.inputs import cosines, require_comparable
from textstack.members.protocol import Job

_COSINES_AT_ONCE = 1024
"""Rows. Bounds the memory of their vectors in float32."""


@dataclass(frozen=True, eq=False)
class Similarities(Stored):
    """The cosine between the two texts of each pair, at each pooled layer. It sees no label."""

    pairs: tuple[tuple[Embedding, Embedding], ...]

    def check(self) -> None:
        for first, second in self.pairs:
            require_comparable(first, second)

    def check_use(self, layout: Layout) -> None:
        for first, second in self.pairs:
            first.check_use(layout)
            second.check_use(layout)

    @property
    def names(self) -> list[str]:
        return [
            f"{first.columns[0]} ~ {second.columns[0]}: cosine at layer {tap}"
            for first, second in self.pairs
            for tap in first.checkpoint.taps
        ]

    def values(self, features: Features) -> np.ndarray:
        """float32 `[rows, len(names)]`"""
        parts = [features.get(_pair_cosines, *pair) for pair in self.pairs]
        return np.hstack([np.empty((len(features), 0), np.float32), *parts])


def _pair_cosines(features: Features, first: Embedding, second: Embedding) -> np.ndarray:
    left, right = first.vectors(features), second.vectors(features)
    parts = [
        cosines(left[rows].each().astype(np.float32), right[rows].each().astype(np.float32))
        for rows in np.array_split(np.arange(len(features)), 1 + len(features) // _COSINES_AT_ONCE)
    ]
    return np.concatenate(parts)


def similarities(job: Job, encoder: str | None = None) -> Similarities:
    """For each of the layout's pairs. Where the `encoder` member has run, its vectors are used again."""
    pairs = job.features.layout.pairs
    if not pairs:
        return Similarities(())
    like = _embedding_to_compare_with(job, encoder)
    compared = tuple(
        (replace(like, columns=(pair.first,)), replace(like, columns=(pair.second,))) for pair in pairs
    )
    # Computed here, where there is a job to report to and a deadline to keep.
    monitor = Monitor(job.reporter, job.deadline)
    for first, second in compared:
        first.vectors(job.features, monitor)
        second.vectors(job.features, monitor)
    return Similarities(compared)


def _embedding_to_compare_with(job: Job, encoder: str | None) -> Embedding:
    """The first that has already read the first pair, or else the one that the `encoder` member would use."""
    column = job.features.layout.pairs[0].first
    for embedding in computed_embeddings(job.features):
        if embedding.columns == (column,) and encoder in (None, embedding.checkpoint.name):
            return embedding
    member = EncoderHead(encoder)
    member.check(job)
    return member.affordable(job).pair[0]
