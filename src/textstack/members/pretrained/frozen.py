"""A head on a frozen pretrained encoder, and the similarities of paired texts for the stacker."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.progress import OutOfTime
from textstack.base.stored import Stored, require
from textstack.encoders import process
from textstack.encoders.checkpoint import ALIGNMENTS, lengths
from textstack.features.dense.embeddings import Embedding, Watch
from textstack.features.store import Features, Layout
from textstack.members.pretrained import choice
from textstack.members.pretrained.head import Blocks, KernelHead, fit_head, head_seconds
from textstack.members.protocol import FitResult, Job, Member, Scorer

_MOST_OTHER_TEXTS = 2
_TIMED_TOKENS = 600
"""For each thread."""
_RELOAD_SECONDS = 5
_MARGIN = 0.85


@dataclass(frozen=True, eq=False)
class EncoderInputs(Stored):
    """What the head sees of a row. The first of `texts` and of `pair` is the main one."""

    texts: tuple[Embedding, ...]
    pair: tuple[Embedding, ...] = ()
    """Two texts, each encoded alone, to be compared."""
    joined: Embedding | None = None
    """For a symmetric pair: both texts, read together."""

    @property
    def views(self) -> list[Embedding]:
        return list(dict.fromkeys([*self.texts, *self.pair, *filter(None, [self.joined])]))

    def blocks(self, features: Features, watch: Watch | None = None) -> Blocks:
        vectors = {view: view.vectors(features, watch) for view in self.views}

        def read(rows: np.ndarray) -> list[tuple[np.ndarray, float]]:
            found = {view: values[rows].each().astype(np.float32) for view, values in vectors.items()}
            groups = [
                (found[view], 1.0 if view.columns == self.texts[0].columns else 0.5) for view in self.texts
            ]
            if self.pair:
                first, second = (found[view] for view in self.pair)
                distances = np.sqrt(1.001 - cosines(first, second))
                groups.append((first[:, -1] * second[:, -1], 0.2))
                if self.joined:
                    vector, figures = np.split(found[self.joined], [-ALIGNMENTS], axis=2)
                    difference = np.abs(first[:, -1] - second[:, -1])
                    groups += [(vector, 1.0), (figures, 0.5), (distances, 0.6), (difference, 0.3)]
                else:
                    groups += [(np.abs(first - second), 0.6), (distances, 0.3), (second[:, -1], 0.2)]
            return groups

        return read


@dataclass(frozen=True, eq=False)
class EncoderScorer(Scorer):
    reading: EncoderInputs
    head: KernelHead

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
    shrinks = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "layers", "tokens", "penalty", "gamma", "landmarks")
        choice.check_encoder(job, self.encoder)
        if second := self._second(job):
            choice.check_encoder(job, second)

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"gamma": (0.05, 1.0)}

    def seconds(self, job: Job) -> float:
        reading = self._reading(job, self.layers)
        return _encoding_seconds(job, reading.views) + self._head_seconds(job, reading)

    def fit(self, job: Job) -> FitResult:
        if second := self._second(job):
            job.reporter.note(f"The encoder's head also reads {second}.")
        reading = self._affordable(job)
        blocks = reading.blocks(job.features, Watch(job.reporter, job.deadline))
        job.features.learn(_encoded).update(dict.fromkeys(reading.views))
        held, head, penalties = fit_head(job, blocks, self.penalty, self.gamma, self.landmarks)
        encoders = [
            {"name": used.name, "layers": used.layers, "int8": bool(used.rounded), "sha256": used.key}
            for used in dict.fromkeys(view.checkpoint for view in reading.views)
        ]
        return FitResult(
            held, EncoderScorer(reading, head), details={"encoders": encoders, "penalties": penalties}
        )

    def _second(self, job: Job) -> str | None:
        """A small encoder that makes up for what the default one lacks on this table."""
        pairs = job.features.layout.pairs
        name = None if self.encoder else choice.encoder_name(job, None)
        if name == choice.ENGLISH and not pairs:
            return choice.SECOND_ENGLISH
        # This default was not trained to put texts that mean the same close together.
        return choice.MULTILINGUAL if name == choice.CHINESE and pairs and pairs[0].symmetric else None

    def _reading(self, job: Job, layers: int | None) -> EncoderInputs:
        def view(name: str, *columns: str) -> Embedding:
            return Embedding(choice.load_checkpoint(name, layers, self.tokens, self.precision), columns)

        name, columns = choice.encoder_name(job, self.encoder), choice.text_columns(job.features)
        helper = self._second(job)
        if not job.features.layout.pairs:
            texts = [view(name, column) for column in columns[: 1 + _MOST_OTHER_TEXTS]]
            return EncoderInputs((*texts, view(helper, columns[0])) if helper else tuple(texts))
        pair = job.features.layout.pairs[0]
        both = [column for column in columns if column in (pair.first, pair.second)]
        others = [view(name, column) for column in columns[:_MOST_OTHER_TEXTS] if column not in both]
        if not pair.symmetric:
            first, second = (view(name, column) for column in both)
            return EncoderInputs((first, *others), (first, second))
        return EncoderInputs(
            tuple(others), tuple(view(helper or name, column) for column in both), view(name, *both)
        )

    def _head_seconds(self, job: Job, reading: EncoderInputs) -> float:
        values = sum(view.checkpoint.width * len(view.checkpoint.taps) for view in reading.views)
        return head_seconds(job, values, self.landmarks)

    def _affordable(self, job: Job) -> EncoderInputs:
        """The reading with all the layers asked for, or with as many as the time allows."""
        reading = self._reading(job, self.layers)
        if not job.deadline.limited:
            return reading
        needed = _encoding_seconds(job, reading.views)
        left = _MARGIN * job.deadline.left - self._head_seconds(job, reading)
        if needed <= max(left, 0):
            return reading
        depth = max(view.checkpoint.layers for view in reading.views)
        # What the cache holds is of no use at another depth.
        layers = int(depth * (left - _RELOAD_SECONDS) / _encoding_seconds(job, reading.views, cached=False))
        if layers < 1:
            raise OutOfTime
        job.reporter.note(
            f"All {depth} layers of the encoder would take about {needed:,.0f} s, so it is cut to {layers}."
        )
        return self._reading(job, layers)


def _encoded(features: Features) -> dict[Embedding, None]:
    """The views that have been computed for this table, in order."""
    return {}


def _encoding_seconds(job: Job, views: list[Embedding], cached: bool = True) -> float:
    seconds = 0.0
    for view in views:
        if cached and view in job.features.learn(_encoded):
            continue
        texts = view.texts(job.features, skip_cached=cached)
        speeds = job.features.learn(_speeds)
        if texts and view.checkpoint not in speeds:
            # Copies of one text fill batches as a whole table does, and a handful of lengths would not.
            typical = sorted(texts, key=lambda text: text.shape[1])[2 * len(texts) // 3]
            threads = job.workers.threads
            sample = [typical] * max(threads, threads * _TIMED_TOKENS // typical.shape[1])
            speeds[view.checkpoint] = process.call(
                "pooling:seconds_per_token", view.checkpoint, sample, threads
            )
        seconds += int(lengths(texts).sum()) * speeds.get(view.checkpoint, 0.0)
    return seconds


def _speeds(features: Features) -> dict[object, float]:
    """Seconds per token for each checkpoint that has been timed."""
    return {}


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
    sides = first.vectors(features), second.vectors(features)
    parts = np.array_split(np.arange(len(features)), 1 + len(features) // 1024)
    return np.concatenate(
        [cosines(*(side[rows].each().astype(np.float32) for side in sides)) for rows in parts]
    )


def similarities(job: Job, encoder: str | None = None) -> Similarities:
    """For each of the layout's pairs. Where the `encoder` member has run, its vectors are used again."""
    pairs = job.features.layout.pairs
    if not pairs:
        return Similarities(())
    done = [
        view.checkpoint
        for view in job.features.learn(_encoded)
        if view.columns == (pairs[0].first,) and encoder in (None, view.checkpoint.name)
    ]
    if not done:
        member = EncoderHead(encoder)
        member.check(job)
        done = [member._affordable(job).pair[0].checkpoint]
    views = tuple((Embedding(done[0], (pair.first,)), Embedding(done[0], (pair.second,))) for pair in pairs)
    for view in (view for pair in views for view in pair):
        view.vectors(job.features, Watch(job.reporter, job.deadline))
    return Similarities(views)
