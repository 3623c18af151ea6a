"""A head on a frozen pretrained encoder."""

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.progress import Deadline, OutOfTime
from textstack.encoders import pooling
from textstack.encoders.devices import frozen_encoder, on_device
from textstack.encoders.tokens import lengths
from textstack.features.dense.embeddings import Embedding, Monitor, computed_embeddings
from textstack.features.main_text import texts_by_size
from textstack.features.sparse.pairs import keeps_order
from textstack.features.store import Features, Layout
from textstack.members.pretrained import choice
from textstack.members.pretrained.head import KernelHead, fit_head, head_seconds
from textstack.members.pretrained.inputs import EncoderInputs
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND

_MOST_OTHER_TEXTS = 2
"""Text columns that are read beside the main one. Each costs another pass of the encoder."""
_TIMED_TOKENS, _TIMED_GPU_TOKENS = 750, 30_000
"""For each thread, and for a GPU. More would time it better, and use up the time that is being planned."""
_RELOAD_SECONDS = 5
"""A rough allowance for reading and rounding the encoder again, at another depth."""
_PLANNED_SHARE = 0.85
"""Of the time left. Encoding that overruns the deadline is lost, so the estimate gets some slack."""


@dataclass(frozen=True, eq=False)
class EncoderScorer(Scorer):
    reading: EncoderInputs
    head: KernelHead
    costly = True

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
    windows: int = 8
    compare: bool = True
    precision: Literal["int8", "float32"] = "int8"
    penalty: float | None = None
    gamma: float = 0.25
    landmarks: int = 3000
    tasks = EVERY_KIND
    shrinks = slow = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "layers", "tokens", "windows", "penalty", "gamma", "landmarks")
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
            choice.note_once(job, f"The encoder's head also reads {second}.")
        inputs = self.affordable(job)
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
        return None if self.encoder else choice.SECOND[choice.encoder_name(job, None)]

    def _inputs(self, job: Job, layers: int | None) -> EncoderInputs:
        def embed(name: str, *columns: str) -> Embedding:
            return Embedding(
                choice.load_checkpoint(name, layers, self.tokens, self.precision), columns, self.windows
            )

        name, columns = choice.encoder_name(job, self.encoder), job.features.learn(texts_by_size)
        second = self._second_encoder(job)
        also = [embed(second, columns[0])] if second else []
        if not job.features.layout.pairs:
            return EncoderInputs(
                (*(embed(name, column) for column in columns[: 1 + _MOST_OTHER_TEXTS]), *also)
            )
        pair = job.features.layout.pairs[0]
        both = [column for column in columns if column in (pair.first, pair.second)]
        others = [embed(name, column) for column in columns[:_MOST_OTHER_TEXTS] if column not in both]
        if pair.uneven and self.compare:
            main, other = embed(name, both[0]), embed(name, both[1])
            return EncoderInputs(texts=(main, *others, *also), pair=(main, other))
        if not (self.compare or pair.symmetric):
            return EncoderInputs(texts=(*(embed(name, column) for column in both), *others))
        # Only a sentence encoder puts texts that mean the same close together.
        apart = tuple(embed(second if second == choice.MULTILINGUAL else name, column) for column in both)
        if not self.compare:
            if keeps_order(pair):
                return EncoderInputs(texts=(*apart, *others))
            return EncoderInputs(texts=tuple(others), pair=apart, summed=True)
        joined = embed(name, pair.first, pair.second)
        return EncoderInputs(texts=tuple(others), pair=apart, joined=joined, in_order=keeps_order(pair))

    def _head_seconds(self, job: Job, inputs: EncoderInputs) -> float:
        values = sum(
            embedding.checkpoint.width * len(embedding.checkpoint.taps) for embedding in inputs.embeddings
        )
        return head_seconds(job, values, self.landmarks)

    def affordable(self, job: Job) -> EncoderInputs:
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


def _encoding_seconds(job: Job, embeddings: list[Embedding], cached: bool = True) -> float:
    """With `cached`, vectors that the table or the disk already has are free."""
    computed = computed_embeddings(job.features) if cached else []

    def estimate(device: str) -> float:
        seconds = 0.0
        for embedding in [each for each in embeddings if each not in computed]:
            tokens = embedding.split(job.features).tokens
            if tokens := embedding.uncached(tokens, device) if cached else tokens:
                # Each encoder is timed once, on the first column that it reads.
                timed = next(other for other in embeddings if other.checkpoint == embedding.checkpoint)
                seconds += int(lengths(tokens).sum()) * job.features.learn(_seconds_per_token, timed, device)
        return seconds

    return on_device(estimate, job.reporter)


def _seconds_per_token(features: Features, embedding: Embedding, device: str) -> float:
    """Timed on copies of one text, which fill batches as a whole table does. A few lengths would not."""
    by_length = sorted(embedding.split(features).tokens, key=lambda text: text.shape[1])
    # Longer than the median, because most tokens are in the longer texts.
    typical = by_length[2 * len(by_length) // 3]
    threads, encoder = features.workers.threads, frozen_encoder(embedding.checkpoint, device)
    tokens = threads * _TIMED_TOKENS if device == "cpu" else _TIMED_GPU_TOKENS
    sample = [typical] * max(threads, tokens // typical.shape[1])
    # The first call loads the weights.
    encoder.encode(sample[:1], pooling.means, threads, Deadline(), lambda batch: None)
    start = time.perf_counter()
    encoder.encode(sample, pooling.means, threads, Deadline(), lambda batch: None)
    return (time.perf_counter() - start) / int(lengths(sample).sum())
