"""A frozen encoder's vectors for a text column, or for two columns read together."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from textstack.base.progress import Deadline, Reporter
from textstack.base.stored import Stored, require
from textstack.encoders import process
from textstack.encoders.cache import Cache, cache_keys
from textstack.encoders.checkpoint import ALIGNMENTS, Checkpoint, SavedTokenizer, TextOrPair, Tokens, lengths
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features, Layout

_POOLING_VERSION = 1
"""Part of every cache key. Raise it when `encoders.runtime.pooling` computes something else."""
_TEXTS_PER_WRITE = 1000
"""Writing more often loses less work to a crash, and costs more transactions."""
_TRUNCATED_TO_WARN = 0.05
"""Up to this share of the rows, truncation is only noted: most tables have a few long texts."""


@dataclass(frozen=True, eq=False)
class Distinct:
    """A value for each row, where rows with the same text share one: row `i` has `values[index[i]]`."""

    values: np.ndarray
    index: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Distinct":
        return Distinct(self.values, self.index[rows])

    def each(self) -> np.ndarray:
        return self.values[self.index]


@dataclass(frozen=True)
class Monitor:
    """Where progress goes and when to stop. All are equal as cache keys: none changes a feature."""

    reporter: Reporter = field(default_factory=Reporter, compare=False)
    deadline: Deadline = field(default_factory=Deadline, compare=False)


@dataclass(frozen=True)
class Embedding(Stored):
    """An encoder and what it reads: one column, or two that are joined."""

    checkpoint: Checkpoint
    columns: tuple[str, ...]

    def check(self) -> None:
        require(len(self.columns) in (1, 2), "one column or two")

    def check_use(self, layout: Layout) -> None:
        layout.require_texts(*self.columns)

    @property
    def joined(self) -> bool:
        return len(self.columns) == 2

    @property
    def shape(self) -> tuple[int, int]:
        """Of one text's vectors: the taps, and the values at each."""
        figures = ALIGNMENTS if self.joined else 0
        return len(self.checkpoint.taps), self.checkpoint.width + figures

    def vectors(self, features: Features, monitor: Monitor | None = None) -> Distinct:
        """float16 `[texts, taps, values]`: the mean token of each tapped layer, or `pooling.unmatched`."""
        return features.get(_vectors, self, monitor or Monitor())

    def texts(self, features: Features, skip_cached: bool) -> list[Tokens]:
        """The texts that `vectors` would have to encode."""
        texts = list(tokenized(features, self.checkpoint.vocabulary, self.columns).values)
        with closing(Cache(features.training and skip_cached)) as cache:
            found = {position for position, _ in cache.read(self._keys(texts))}
        return [text for position, text in enumerate(texts) if position not in found]

    def _keys(self, texts: list[Tokens]) -> list[bytes]:
        return cache_keys(f"{_POOLING_VERSION} {self.checkpoint.key} {len(self.columns)}", texts)


def computed_embeddings(features: Features) -> list[Embedding]:
    """Those whose vectors the table already has, the earliest first."""
    return [embedding for embedding, _ in features.computed(_vectors)]


def tokenized(features: Features, tokenizer: SavedTokenizer, columns: tuple[str, ...]) -> Distinct:
    """The `Tokens` of one column, or of two joined. A pair that does not keep its order is sorted, so that
    swapping its texts changes nothing."""
    rows: list[TextOrPair] = features.column(columns[0]).to_list()
    if len(columns) == 2:
        rows = list(zip(features.column(columns[0]), features.column(columns[1]), strict=True))
        unordered = [{pair.first, pair.second} for pair in features.layout.pairs if not keeps_order(pair)]
        if {*columns} in unordered:
            rows = [(min(row), max(row)) for row in rows]
    numbers: dict[TextOrPair, int] = {}
    index = np.array([numbers.setdefault(row, len(numbers)) for row in rows], np.int64)
    return Distinct(np.fromiter(tokenizer.tokens(list(numbers)), object, len(numbers)), index)


def report_truncation(
    reporter: Reporter, tokenizer: SavedTokenizer, texts: Distinct, columns: tuple[str, ...]
) -> None:
    cut = int((lengths(texts.values) >= tokenizer.limit)[texts.index].sum())
    if cut:
        report: Callable[[str], None] = (
            reporter.warn if cut > _TRUNCATED_TO_WARN * len(texts.index) else reporter.note
        )
        report(
            f"{' + '.join(columns)}: {cut:,} of {len(texts.index):,} rows reach the limit of "
            f"{tokenizer.limit} tokens, and are truncated there."
        )


def _vectors(features: Features, embedding: Embedding, monitor: Monitor) -> Distinct:
    checkpoint = embedding.checkpoint
    rows = tokenized(features, checkpoint.vocabulary, embedding.columns)
    report_truncation(monitor.reporter, checkpoint.vocabulary, rows, embedding.columns)
    texts = list(rows.values)
    vectors = np.empty((len(texts), *embedding.shape), np.float16)
    keys, missing = embedding._keys(texts), np.ones(len(texts), bool)
    with closing(Cache(features.training)) as cache:
        for position, vector in cache.read(keys):
            vectors[position], missing[position] = vector.reshape(vectors.shape[1:]), False
        todo = np.flatnonzero(missing)
        unsaved: list[int] = []

        def save() -> None:
            cache.write([keys[position] for position in unsaved], vectors[unsaved])
            unsaved.clear()

        def receive(batch: tuple[np.ndarray, np.ndarray]) -> None:
            among_todo, encoded = batch
            positions = todo[among_todo]
            vectors[positions] = encoded
            advance(int(sizes[positions].sum()))
            unsaved.extend(positions)
            if len(unsaved) >= _TEXTS_PER_WRITE:
                save()

        if len(todo):
            sizes = lengths(texts)
            tokens, threads = [texts[position] for position in todo], features.workers.threads
            title = f"Encoding {' + '.join(embedding.columns)}"
            with monitor.reporter.task(title, int(sizes[todo].sum())) as advance:
                try:
                    process.call(
                        "pooling:encode",
                        checkpoint,
                        tokens,
                        embedding.joined,
                        threads,
                        monitor.deadline,
                        each=receive,
                    )
                finally:
                    save()
        if cache.problem:
            monitor.reporter.warn(cache.problem)
    return Distinct(vectors, rows.index)
