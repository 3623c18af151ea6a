"""Fine-tuning an encoder out of fold, on one text or on a pair as a cross-encoder."""

import math
from dataclasses import dataclass, replace

import numpy as np

from textstack.base.errors import TextstackError, unknown
from textstack.base.progress import OutOfTime
from textstack.base.stored import require
from textstack.encoders import process
from textstack.encoders.checkpoint import Checkpoint, lengths
from textstack.encoders.training_plan import TrainingPlan
from textstack.features.dense.embeddings import Distinct, report_truncation, tokenized
from textstack.features.main_text import texts_by_size
from textstack.features.store import Features, Layout
from textstack.members.pretrained import choice
from textstack.members.pretrained.folds import (
    check_folds,
    epoch_tokens,
    only_first,
    output_width,
    plan_of,
    timing_sample,
    train_in_child,
)
from textstack.members.protocol import FitResult, Job, Member, Scorer
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.links import Link

_CPU_WEIGHTS = 15_000_000
"""On a CPU, about this many weights are trained: two layers of a base model, or all of a small one."""
_LAYER_MATRICES = 12
"""A layer has about this many times width x width weights: 4 in attention and 8 in the feed-forward part."""
_FEW_LAYERS = 8
_FEW_LAYERS_RATE, _MANY_LAYERS_RATE = 1e-4, 3e-5
"""A higher rate learns more in few epochs, but the more layers it moves, the likelier a collapse."""
_TIMED_LAYERS = 3
"""Layers cost the same, so a few stand for all."""
_LEAST_EPOCHS = 1.0
"""A plan must have time for this many, so that every training row is seen."""
_LOAD_SECONDS = 6
"""A rough allowance for reading the encoder and sending it to the child process."""
_PLANNED_SHARE = 0.95
"""Of the time left. It can be nearly all, because training cuts its own epochs if it runs late."""


@dataclass(frozen=True, eq=False)
class FineTuneScorer(Scorer):
    checkpoint: Checkpoint
    columns: tuple[str, ...]
    trained_layers: int
    folds: list[dict[str, np.ndarray]]
    """The weights that each fold changed."""

    def check(self) -> None:
        checkpoint = self.checkpoint
        require(len(self.columns) in (1, 2), "one column or two")
        require(1 <= self.trained_layers <= checkpoint.layers, "trained layers that the encoder has")
        require(not checkpoint.rounded, "an encoder with no 8-bit layers")
        width = output_width(self.folds)
        # Which of the encoder's weights are trained depends on its architecture, so the child checks that.
        shapes = {f"encoder.{name}": weights.shape for name, weights in checkpoint.weights.items()}
        trained = {name: shape for name, shape in shapes.items() if name in self.folds[0]}
        check_folds(self.folds, trained | {"head.weight": (width, checkpoint.width), "head.bias": (width,)})

    def check_use(self, layout: Layout, width: int) -> None:
        layout.require_texts(*self.columns)
        require(output_width(self.folds) == width, f"a head with {width} scores")

    def scores(self, features: Features) -> np.ndarray:
        if not len(features):
            return np.empty((0, output_width(self.folds)), np.float32)
        texts = tokenized(features, self.checkpoint.vocabulary, self.columns)
        tokens, threads = list(texts.values), features.workers.threads
        scores = process.call(
            "finetune:score", self.checkpoint, self.trained_layers, self.folds, tokens, threads
        )
        return scores[texts.index]


@dataclass(frozen=True)
class FineTune(Member):
    """See docs/transformers.md."""

    encoder: str | None = None
    columns: tuple[str, ...] = ()
    layers: int | None = None
    trained_layers: int | None = None
    tokens: int = 128
    epochs: int = 3
    batch: int = 32
    learning_rate: float | None = None
    tasks = EVERY_KIND
    shrinks = True

    def check(self, job: Job) -> None:
        choice.check_positive(self, "layers", "trained_layers", "tokens", "epochs", "batch", "learning_rate")
        choice.check_text(job)
        if len(self.columns) > 2 or len(set(self.columns)) < len(self.columns):
            raise TextstackError(
                f'"columns" takes one text column or two different ones, not {self.columns}.'
            )
        for column in self.columns:
            if column not in job.features.layout.texts:
                raise unknown("text column", column, job.features.layout.texts)
        choice.check_encoder(job, self.encoder)

    def seconds(self, job: Job) -> float:
        layers, trained = self._layer_counts(job)
        costs = self._costs(job)
        return costs.once(layers) + self.epochs * costs.epoch(trained, self._plan(job, trained))

    def fit(self, job: Job) -> FitResult:
        layers, trained = self._layer_counts(job)
        plan = self._plan(job, trained)
        if job.deadline.limited:
            layers, trained, plan = self._affordable(job, layers, trained, plan)
        checkpoint, columns = self._checkpoint(job, layers), self._columns(job)
        texts = self._texts(job, checkpoint)
        report_truncation(job.reporter, checkpoint.vocabulary, texts, columns)
        title = f"Fine-tuning {trained} of {layers} layers on {' + '.join(columns)}"
        job.reporter.note(f"{title}, in {len(plan.folds)} of {len(job.cv.splits)} splits.")
        oof_scores, folds, epochs = train_in_child(
            job, title, "finetune:train", (checkpoint, trained, list(texts.each())), plan
        )
        details = {"encoder": checkpoint.name, "columns": list(columns), "layers": layers}
        details |= {"trained_layers": trained, "epochs": epochs}
        return FitResult(oof_scores, FineTuneScorer(checkpoint, columns, trained, folds), details=details)

    def _columns(self, job: Job) -> tuple[str, ...]:
        pairs = [(pair.first, pair.second) for pair in job.features.layout.pairs]
        return tuple(self.columns or (pairs[0] if pairs else job.features.learn(texts_by_size)[:1]))

    def _layer_counts(self, job: Job) -> tuple[int, int]:
        """How many layers are kept, and how many of those, from the top, are trained."""
        depth, width, device = choice.from_folder("loading:describe", choice.encoder_name(job, self.encoder))
        layers = min(self.layers or depth, depth)
        affordable = max(1, _CPU_WEIGHTS // (_LAYER_MATRICES * width**2)) if device == "cpu" else layers
        return layers, min(self.trained_layers or affordable, layers)

    def _checkpoint(self, job: Job, layers: int) -> Checkpoint:
        return choice.load_checkpoint(choice.encoder_name(job, self.encoder), layers, self.tokens, "float16")

    def _texts(self, job: Job, checkpoint: Checkpoint) -> Distinct:
        return job.features.get(tokenized, checkpoint.vocabulary, self._columns(job))

    def _plan(self, job: Job, trained: int) -> TrainingPlan:
        default_rate = _FEW_LAYERS_RATE if trained <= _FEW_LAYERS else _MANY_LAYERS_RATE
        return plan_of(job, self.epochs, self.batch, self.learning_rate or default_rate)

    def _costs(self, job: Job) -> "_Costs":
        layers, trained = self._layer_counts(job)
        checkpoint = self._checkpoint(job, min(layers, _TIMED_LAYERS))
        # With a frozen layer below the trained ones, to time the forward pass on.
        trained = max(1, min(trained, checkpoint.layers - 1))
        forward, training = job.features.learn(
            _speeds, checkpoint, self._columns(job), trained, job.task.link, job.task.width, self.batch
        )
        return _Costs(forward, training, lengths(self._texts(job, checkpoint).each()))

    def _affordable(
        self, job: Job, layers: int, trained: int, plan: TrainingPlan
    ) -> tuple[int, int, TrainingPlan]:
        """The first plan that has time for an epoch. The stack learns only from rows that every member
        scored, so layers are given up before folds are. Within a plan, the clock cuts the epochs."""
        costs = self._costs(job)
        # Layers kept and layers trained: all, then two thirds and two, then half and one.
        shapes = [(layers, trained), (math.ceil(layers * 2 / 3), min(trained, 2)), (math.ceil(layers / 2), 1)]
        holdout = only_first(plan)
        candidates = [(shape, plan) for shape in shapes] + [(shape, holdout) for shape in shapes]
        candidates.append(((min(layers, 2), 1), holdout))
        for (kept, top), candidate in candidates:
            top = min(top, kept)
            needed = costs.once(kept) + _LEAST_EPOCHS * costs.epoch(top, candidate)
            if needed <= _PLANNED_SHARE * job.deadline.left:
                return kept, top, replace(candidate, rate=self._plan(job, top).rate)
        raise OutOfTime


@dataclass(frozen=True, eq=False)
class _Costs:
    """Seconds per token and layer, and the tokens of each row."""

    forward: float
    training: float
    sizes: np.ndarray

    def once(self, layers: int) -> float:
        return _LOAD_SECONDS + self.forward * layers * int(self.sizes.sum())

    def epoch(self, trained: int, plan: TrainingPlan) -> float:
        return self.training * trained * epoch_tokens(plan.folds, self.sizes)


def _speeds(
    features: Features,
    checkpoint: Checkpoint,
    columns: tuple[str, ...],
    trained: int,
    link: Link,
    width: int,
    batch: int,
) -> tuple[float, float]:
    """Seconds per token and layer on this table: to run forward once, and to train."""
    rows, plan = timing_sample(features, link, width, batch)
    texts = features.get(tokenized, checkpoint.vocabulary, columns)[rows].each()
    return process.call("finetune:speeds", checkpoint, trained, list(texts), plan)
