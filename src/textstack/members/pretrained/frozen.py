"""A head on a frozen pretrained encoder, and the similarities of paired texts for the stacker."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.progress import OutOfTime
from textstack.base.stored import Stored, require
from textstack.encoders import process
from textstack.encoders.checkpoint import ALIGNMENTS, Checkpoint, lengths
from textstack.features.dense.embeddings import Embedding, Monitor, computed_embeddings
from textstack.features.main_text import texts_by_size
from textstack.features.sparse.pairs import keeps_order, likeness
from textstack.features.store import Features, Layout, Pair
from textstack.members.pretrained import choice
from textstack.members.pretrained.head import Blocks, KernelHead, fit_head, head_seconds
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND

_MOST_OTHER_TEXTS = 2
"""Text columns that are read beside the main one. Each costs another pass of the encoder."""
_TIMED_TOKENS = 600
"""For each thread. More would time the encoder better, and use up the time that is being planned."""
_RELOAD_SECONDS = 5
"""A rough allowance for reading and rounding the encoder again, at another depth."""
_PLANNED_SHARE = 0.85
"""Of the time left. Encoding that overruns the deadline is lost, so the estimate gets some slack."""
_ABOVE_ANY_COSINE = 1.001
"""A distance is the root of this less the cosine, which rounding can put a little above 1."""
_COSINES_AT_ONCE = 1024
"""Rows. Bounds the memory of their vectors in float32."""

# Each group's weight in the kernel's distance between two rows. More for one leaves less say to the others.
_MAIN_TEXT_WEIGHT, _OTHER_TEXT_WEIGHT = 1.0, 0.5
_PRODUCT_WEIGHT = 0.2
_DIRECTION_WEIGHT = 0.4
_JOINED_WEIGHTS = {"unmatched": 1.0, "alignments": 0.5, "distances": 0.6, "difference": 0.3}
_APART_WEIGHTS = {"difference": 0.6, "distances": 0.3, "second": 0.2}


@dataclass(frozen=True, eq=False)
class EncoderInputs(Stored):
    """What the head sees of a row. The first of `texts` and of `pair` is the main one."""

    texts: tuple[Embedding, ...]
    pair: tuple[Embedding, ...] = ()
    """Two texts, each encoded alone, to be compared."""
    joined: Embedding | None = None
    """For two texts of one kind: both, read together."""
    in_order: bool = False
    """Whether the head also sees which of the joined texts is which, by their signed difference."""

    def check(self) -> None:
        require(self.texts or self.pair, "a text to read")
        require(len(self.pair) in (0, 2), "two texts in a pair")
        if self.pair:
            _require_comparable(*self.pair)
        if self.joined:
            require(self.pair and self.joined.joined, "two columns of a pair, where texts are joined")

    @property
    def embeddings(self) -> list[Embedding]:
        """Each one once."""
        joined = [self.joined] if self.joined else []
        return list(dict.fromkeys([*self.texts, *self.pair, *joined]))

    @property
    def width(self) -> int:
        """The number of values in all the groups of a row."""
        no_rows = {embedding: np.empty((0, *embedding.shape), np.float32) for embedding in self.embeddings}
        return sum(math.prod(values.shape[1:]) for values, _ in self._groups(no_rows))

    def blocks(self, features: Features, monitor: Monitor | None = None) -> Blocks:
        vectors = {embedding: embedding.vectors(features, monitor) for embedding in self.embeddings}

        def read(rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
            return self._groups(
                {key: values[rows].each().astype(np.float32) for key, values in vectors.items()}
            )

        return read

    def _groups(self, vectors: dict[Embedding, np.ndarray]) -> list[tuple[np.ndarray, float]]:
        """From `[rows, taps, values]` for each embedding, the groups of values with their weights."""
        groups = []
        for text in self.texts:
            is_main = text.columns == self.texts[0].columns
            groups.append((vectors[text], _MAIN_TEXT_WEIGHT if is_main else _OTHER_TEXT_WEIGHT))
        if not self.pair:
            return groups
        first, second = vectors[self.pair[0]], vectors[self.pair[1]]
        groups.append((first[:, -1] * second[:, -1], _PRODUCT_WEIGHT))
        if self.in_order:
            groups.append((first - second, _DIRECTION_WEIGHT))
        compared = {"distances": np.sqrt(_ABOVE_ANY_COSINE - cosines(first, second))}
        if self.joined:
            weights = _JOINED_WEIGHTS
            compared["unmatched"] = vectors[self.joined][..., :-ALIGNMENTS]
            compared["alignments"] = vectors[self.joined][..., -ALIGNMENTS:]
            compared["difference"] = np.abs(first[:, -1] - second[:, -1])
        else:
            weights = _APART_WEIGHTS
            compared["difference"] = np.abs(first - second)
            compared["second"] = second[:, -1]
        return groups + [(compared[name], weight) for name, weight in weights.items()]


@dataclass(frozen=True, eq=False)
class EncoderScorer(Scorer):
    reading: EncoderInputs
    head: KernelHead

    def check_use(self, layout: Layout, width: int) -> None:
        for embedding in self.reading.embeddings:
            embedding.check_use(layout)
        self.head.check_sizes(self.reading.width, width)

    def scores(self, features: Features) -> np.ndarray:
        return self.head.scores(self.reading.blocks(features), len(features))


@dataclass(frozen=True)
class EncoderHead(Member):
    """See docs/transformers.md."""

    encoder: str | None = None
    layers: int | None = None
    tokens: int = 128
    precision: Literal["int8", "float32"] = "int8"
    penalty: float | None = None
    gamma: float = 0.25
    landmarks: int = 3000
    tasks = EVERY_KIND
    shrinks = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "layers", "tokens", "penalty", "gamma", "landmarks")
        choice.check_encoder(job, self.encoder)
        if second := self._second_encoder(job):
            choice.check_encoder(job, second)

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"gamma": (0.05, 1.0)}

    def seconds(self, job: Job) -> float:
        inputs = self._inputs(job, self.layers)
        return _encoding_seconds(job, inputs.embeddings) + self._head_seconds(job, inputs)

    def fit(self, job: Job) -> FitResult:
        if second := self._second_encoder(job):
            job.reporter.note(f"The encoder's head also reads {second}.")
        inputs = self._affordable(job)
        blocks = inputs.blocks(job.features, Monitor(job.reporter, job.deadline))
        oof_scores, head, penalties = fit_head(job, blocks, self.penalty, self.gamma, self.landmarks)
        encoders = [
            {"name": used.name, "layers": used.layers, "int8": bool(used.rounded), "sha256": used.key}
            for used in dict.fromkeys(embedding.checkpoint for embedding in inputs.embeddings)
        ]
        return FitResult(
            oof_scores, EncoderScorer(inputs, head), details={"encoders": encoders, "penalties": penalties}
        )

    def _second_encoder(self, job: Job) -> str | None:
        """A small encoder that makes up for what the default one lacks on this table."""
        pairs = job.features.layout.pairs
        name = None if self.encoder else choice.encoder_name(job, None)
        if name == choice.ENGLISH and not pairs:
            return choice.SECOND_ENGLISH
        if name == choice.CHINESE and pairs and _read_together(job.features, pairs[0]):
            # This default was not trained to put texts that mean the same close together.
            return choice.MULTILINGUAL
        return None

    def _inputs(self, job: Job, layers: int | None) -> EncoderInputs:
        def embed(name: str, *columns: str) -> Embedding:
            return Embedding(choice.load_checkpoint(name, layers, self.tokens, self.precision), columns)

        name, columns = choice.encoder_name(job, self.encoder), job.features.learn(texts_by_size)
        second_name = self._second_encoder(job)
        if not job.features.layout.pairs:
            texts = [embed(name, column) for column in columns[: 1 + _MOST_OTHER_TEXTS]]
            if second_name:
                texts.append(embed(second_name, columns[0]))
            return EncoderInputs(texts=tuple(texts))
        pair = job.features.layout.pairs[0]
        both = [column for column in columns if column in (pair.first, pair.second)]
        others = [embed(name, column) for column in columns[:_MOST_OTHER_TEXTS] if column not in both]
        if not _read_together(job.features, pair):
            first, second = embed(name, both[0]), embed(name, both[1])
            return EncoderInputs(texts=(first, *others), pair=(first, second))
        apart = tuple(embed(second_name or name, column) for column in both)
        joined = embed(name, pair.first, pair.second)
        return EncoderInputs(texts=tuple(others), pair=apart, joined=joined, in_order=keeps_order(pair))

    def _head_seconds(self, job: Job, inputs: EncoderInputs) -> float:
        values = sum(
            embedding.checkpoint.width * len(embedding.checkpoint.taps) for embedding in inputs.embeddings
        )
        return head_seconds(job, values, self.landmarks)

    def _affordable(self, job: Job) -> EncoderInputs:
        """The inputs with all the layers asked for, or with as many as the time allows."""
        inputs = self._inputs(job, self.layers)
        if not job.deadline.limited:
            return inputs
        needed = _encoding_seconds(job, inputs.embeddings)
        left = _PLANNED_SHARE * job.deadline.left - self._head_seconds(job, inputs)
        if needed <= max(left, 0):
            return inputs
        depth = max(embedding.checkpoint.layers for embedding in inputs.embeddings)
        # What the cache holds is of no use at another depth.
        uncached = _encoding_seconds(job, inputs.embeddings, cached=False)
        layers = int(depth * (left - _RELOAD_SECONDS) / uncached)
        if layers < 1:
            raise OutOfTime
        job.reporter.note(
            f"All {depth} layers of the encoder would take about {needed:,.0f} s, so it is cut to {layers}."
        )
        return self._inputs(job, layers)


def _read_together(features: Features, pair: Pair) -> bool:
    """Texts of one kind are compared token by token, whether or not their order matters."""
    return pair.symmetric or features.learn(likeness, pair.first, pair.second).alike


def _encoding_seconds(job: Job, embeddings: list[Embedding], cached: bool = True) -> float:
    """With `cached`, vectors that the table or the disk already has are free."""
    computed = computed_embeddings(job.features) if cached else []
    seconds = 0.0
    for embedding in embeddings:
        if embedding in computed:
            continue
        tokens = int(lengths(embedding.texts(job.features, skip_cached=cached)).sum())
        if tokens:
            # Each encoder is timed once, on the first column that it reads.
            timed = next(other for other in embeddings if other.checkpoint == embedding.checkpoint)
            seconds += tokens * job.features.learn(_seconds_per_token, timed)
    return seconds


def _seconds_per_token(features: Features, embedding: Embedding) -> float:
    """Timed on copies of one text, which fill batches as a whole table does. A few lengths would not."""
    by_length = sorted(embedding.texts(features, skip_cached=False), key=lambda text: text.shape[1])
    # Longer than the median, because most tokens are in the longer texts.
    typical = by_length[2 * len(by_length) // 3]
    threads = features.workers.threads
    sample = [typical] * max(threads, threads * _TIMED_TOKENS // typical.shape[1])
    return process.call("pooling:seconds_per_token", embedding.checkpoint, sample, threads)


def _require_comparable(first: Embedding, second: Embedding) -> None:
    require(first.checkpoint == second.checkpoint, "one encoder for both texts of a pair")
    require(len(first.columns) == len(second.columns) == 1, "each text of a pair encoded alone")


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Along the last axis. A zero vector has cosine 0 with everything."""
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(-1) / np.maximum(norms, 1e-12)


@dataclass(frozen=True, eq=False)
class Similarities(Stored):
    """The cosine between the two texts of each pair, at each pooled layer. It sees no label."""

    pairs: tuple[tuple[Embedding, Embedding], ...]

    def check(self) -> None:
        for first, second in self.pairs:
            _require_comparable(first, second)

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
    checkpoint = _checkpoint_to_compare_with(job, encoder)
    compared = tuple(
        (Embedding(checkpoint, (pair.first,)), Embedding(checkpoint, (pair.second,))) for pair in pairs
    )
    # Computed here, where there is a job to report to and a deadline to keep.
    monitor = Monitor(job.reporter, job.deadline)
    for first, second in compared:
        first.vectors(job.features, monitor)
        second.vectors(job.features, monitor)
    return Similarities(compared)


def _checkpoint_to_compare_with(job: Job, encoder: str | None) -> Checkpoint:
    """The first that has already read the first pair, or else the one that the `encoder` member would use."""
    column = job.features.layout.pairs[0].first
    for embedding in computed_embeddings(job.features):
        if embedding.columns == (column,) and encoder in (None, embedding.checkpoint.name):
            return embedding.checkpoint
    member = EncoderHead(encoder)
    member.check(job)
    return member._affordable(job).pair[0].checkpoint
