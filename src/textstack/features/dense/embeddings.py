"""A frozen encoder's vectors for a text column, or for two columns read together."""

from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from textstack.base.progress import Deadline, PythonWarnings, Reporter
from textstack.base.stored import Stored, require
from textstack.encoders import pooling
from textstack.encoders.cache import Cache, cache_keys
from textstack.encoders.checkpoint import Checkpoint
from textstack.encoders.devices import frozen_encoder, on_device
from textstack.encoders.protocol import Pooling
from textstack.encoders.tokens import Tokens, lengths
from textstack.features.dense.tokenized import Distinct, Windows, report_cut
from textstack.features.store import Features, Layout

_POOLING_VERSION = 2
"""Part of every cache key. Raise it when an encoder or a pooling computes something else."""
_TEXTS_PER_WRITE = 1000
"""Writing more often loses less work to a crash, and costs more transactions."""


@dataclass(frozen=True)
class Monitor:
    """Where progress goes and when to stop. All are equal as cache keys: none changes a feature."""

    reporter: Reporter = field(default_factory=PythonWarnings, compare=False)
    deadline: Deadline = field(default_factory=Deadline, compare=False)


@dataclass(frozen=True)
class Embedding(Stored):
    """An encoder and what it reads: one column, or two that are joined."""

    checkpoint: Checkpoint
    columns: tuple[str, ...]
    windows: int = 1
    """A long text is read in up to this many windows, and gets the mean of their tokens."""

    def check(self) -> None:
        require(len(self.columns) in (1, 2), "one column or two")
        require(self.windows >= 1, "at least one window")

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(*self.columns)

    @property
    def joined(self) -> bool:
        return len(self.columns) == 2

    @property
    def shape(self) -> tuple[int, int]:
        """Of one text's vectors: the taps, and the values at each."""
        figures = pooling.ALIGNMENTS if self.joined else 0
        return len(self.checkpoint.taps), self.checkpoint.width + figures

    @property
    def pooling(self) -> Pooling:
        if self.joined:
            return pooling.unmatched
        return pooling.means_and_first if self.checkpoint.first_token else pooling.means

    def vectors(self, features: Features, monitor: Monitor | None = None) -> Distinct:
        """float16 `[texts, taps, values]`"""
        return features.get(_vectors, self, monitor or Monitor())

    def split(self, features: Features) -> Windows:
        return Windows.of(features, self.checkpoint.vocabulary, self.columns, self.windows)

    def uncached(self, tokens: list[Tokens], device: str) -> list[Tokens]:
        """Those that training would have to encode."""
        with closing(Cache(enabled=True)) as cache:
            found = {position for position, _ in cache.read(self.keys(tokens, device))}
        return [text for position, text in enumerate(tokens) if position not in found]

    def keys(self, tokens: list[Tokens], device: str) -> list[bytes]:
        """A GPU does not round the tokens' states, so its vectors are not the CPU's."""
        recipe = f"{_POOLING_VERSION} {self.checkpoint.key} {self.pooling.__name__} {device == 'cpu'}"
        return cache_keys(recipe, tokens)


def computed_embeddings(features: Features) -> list[Embedding]:
    """Those whose vectors the table already has, the earliest first."""
    return [embedding for embedding, _ in features.computed(_vectors)]


def _vectors(features: Features, embedding: Embedding, monitor: Monitor) -> Distinct:
    windows = embedding.split(features)
    if features.training:
        limit = embedding.checkpoint.vocabulary.limit * (1 if embedding.joined else embedding.windows)
        report_cut(monitor.reporter, embedding.columns, windows.cut_rows, len(features), limit)
    vectors = on_device(
        lambda device: _encoded(features, embedding, windows.tokens, device, monitor), monitor.reporter
    )
    texts = vectors if len(vectors) == len(windows.starts) else vectors[windows.starts]
    sizes, stops = lengths(windows.tokens), np.append(windows.starts[1:], len(vectors))
    for text in np.flatnonzero(stops - windows.starts > 1):
        own = slice(windows.starts[text], stops[text])
        texts[text] = np.average(vectors[own], axis=0, weights=sizes[own])
    return Distinct(texts, windows.index)


def _encoded(
    features: Features, embedding: Embedding, tokens: list[Tokens], device: str, monitor: Monitor
) -> np.ndarray:
    """Only training uses the cache."""
    vectors = np.empty((len(tokens), *embedding.shape), np.float16)
    keys, missing = embedding.keys(tokens, device), np.ones(len(tokens), bool)
    sizes = lengths(tokens)
    with closing(Cache(features.training)) as cache:
        for position, vector in cache.read(keys):
            vectors[position], missing[position] = vector.reshape(embedding.shape), False
        todo = np.flatnonzero(missing)
        unsaved: list[int] = []

        def save() -> None:
            cache.write([keys[position] for position in unsaved], vectors[unsaved])
            unsaved.clear()

        def receive(batch: tuple[np.ndarray, np.ndarray]) -> None:
            among_todo, encoded = batch
            positions = todo[among_todo]
            vectors[positions] = pooling.halved(encoded)
            advance(int(sizes[positions].sum()))
            unsaved.extend(positions)
            if len(unsaved) >= _TEXTS_PER_WRITE:
                save()

        if len(todo):
            encoder = frozen_encoder(embedding.checkpoint, device)
            texts, threads = [tokens[position] for position in todo], features.workers.threads
            title = f"Encoding {' + '.join(embedding.columns)}"
            with monitor.reporter.task(title, int(sizes[todo].sum())) as advance:
                try:
                    encoder.encode(texts, embedding.pooling, threads, monitor.deadline, receive)
                finally:
                    save()
        if cache.problem:
            monitor.reporter.warn(cache.problem)
    return vectors
