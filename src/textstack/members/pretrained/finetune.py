"""Fine-tuning an encoder out of fold, on one text or on a pair as a cross-encoder."""

import math
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from textstack.base.errors import TextstackError, unknown
from textstack.base.progress import Deadline, OutOfTime, PythonWarnings
from textstack.base.stored import require
from textstack.encoders import pooling, process
from textstack.encoders.checkpoint import Checkpoint
from textstack.encoders.devices import encoder_on, on_device
from textstack.encoders.errors import require_deep
from textstack.encoders.protocol import Encoder
from textstack.encoders.summary import PAIR_PARTS
from textstack.encoders.tokens import lengths
from textstack.encoders.training_plan import TrainingPlan
from textstack.features.dense.tokenized import Distinct, report_truncation, tokenized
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

_CPU_WEIGHTS = 45_000_000
"""On a CPU, about this many weights are trained: six layers of a base model, or all of a small one."""
_LAYER_MATRICES = 12
"""A layer has about this many times width x width weights: 4 in attention and 8 in the feed-forward part."""
_HIGHEST_RATE, _RATE_FOR_ALL_LAYERS = 1e-4, 3.5e-4
"""The trained layers share the second: the more layers a high rate moves, the likelier a collapse."""
_PAIR_DEPTH, _LEAST_PAIR_LAYERS = 2 / 3, 6
"""A pair is compared token by token, and the top layers blur which word a token was."""
_TIMED_LAYERS = 3
"""Layers cost the same, so a few stand for all."""
_USUAL_EPOCHS = 1.8
"""Layers are given up to have time for this many: the second epoch adds more than another layer does."""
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
    aligned: bool
    """Whether the head also sees how a pair's tokens match, as `encoders.summary` describes."""
    costly = True

    def check(self) -> None:
        checkpoint = self.checkpoint
        require(len(self.columns) in (1, 2), "one column or two")
        require(1 <= self.trained_layers <= checkpoint.layers, "trained layers that the encoder has")
        require(not checkpoint.rounded, "an encoder with no 8-bit layers")
        width = output_width(self.folds)
        shapes = {f"encoder.{name}": weights.shape for name, weights in checkpoint.weights.items()}
        trained = {name: shape for name, shape in shapes.items() if name in self.folds[0]}
        values = checkpoint.width * (PAIR_PARTS if self.aligned else 1)
        check_folds(self.folds, trained | {"head.weight": (width, values), "head.bias": (width,)})

    def check_use(self, layout: Layout, width: int) -> None:
        layout.require_texts(*self.columns)
        require(output_width(self.folds) == width, f"a head with {width} scores")

    def scores(self, features: Features) -> np.ndarray:
        texts = tokenized(features, self.checkpoint.vocabulary, self.columns)
        scores = np.empty((len(texts.values), output_width(self.folds)), np.float32)

        def receive(batch: tuple[np.ndarray, np.ndarray]) -> None:
            positions, summaries = batch
            by_fold = [
                summaries[:, number] @ fold["head.weight"].T + fold["head.bias"]
                for number, fold in enumerate(self.folds)
            ]
            scores[positions] = np.mean(by_fold, axis=0)

        def encode(device: str) -> None:
            tokens, threads = list(texts.values), features.workers.threads
            summarised = partial(pooling.summaries, aligned=self.aligned)
            _encoder(self, device).encode(tokens, summarised, threads, Deadline(), receive)

        if len(features):
            on_device(encode, PythonWarnings())
        return scores[texts.index]


@lru_cache(maxsize=2)
def _encoder(scorer: FineTuneScorer, device: str) -> Encoder:
    """Starting one takes longer than predicting a few rows."""
    variants = [
        {name.removeprefix("encoder."): value for name, value in fold.items() if name.startswith("encoder.")}
        for fold in scorer.folds
    ]
    return encoder_on(device, scorer.checkpoint, [scorer.checkpoint.layers], variants)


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
    shrinks = slow = True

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
        require_deep("Fine-tuning")
        choice.check_encoder(job, self.encoder)

    def seconds(self, job: Job) -> float:
        def estimate(device: str) -> float:
            layers, trained = self._layer_counts(job, device)
            costs = self._costs(job, device)
            return costs.once(layers) + self.epochs * costs.epoch(trained, self._plan(job, trained, device))

        return on_device(estimate, job.reporter)

    def fit(self, job: Job) -> FitResult:
        return on_device(lambda device: self._fit(job, device), job.reporter)

    def _fit(self, job: Job, device: str) -> FitResult:
        layers, trained = self._layer_counts(job, device)
        plan = self._plan(job, trained, device)
        if job.deadline.limited:
            layers, trained, plan = self._affordable(job, layers, trained, device)
        checkpoint, columns = self._checkpoint(job, layers), self._columns(job)
        texts, aligned = self._texts(job), len(columns) == 2
        report_truncation(job.reporter, checkpoint.vocabulary, texts, columns)
        title = f"Fine-tuning {trained} of {layers} layers on {' + '.join(columns)}"
        job.reporter.note(f"{title}, in {len(plan.folds)} runs for {len(job.cv.splits)} splits.")
        oof_scores, folds, epochs = train_in_child(
            job, title, "finetune:train", (checkpoint, trained, aligned, list(texts.values)), plan
        )
        details = {"encoder": checkpoint.name, "columns": list(columns), "layers": layers}
        details |= {"trained_layers": trained, "epochs": epochs}
        return FitResult(
            oof_scores, FineTuneScorer(checkpoint, columns, trained, folds, aligned), details=details
        )

    def _columns(self, job: Job) -> tuple[str, ...]:
        pairs = [(pair.first, pair.second) for pair in job.features.layout.pairs]
        return tuple(self.columns or (pairs[0] if pairs else job.features.learn(texts_by_size)[:1]))

    def _layer_counts(self, job: Job, device: str) -> tuple[int, int]:
        """How many layers are kept, and how many of those, from the top, are trained."""
        depth, width = choice.from_folder("describe", choice.encoder_name(job, self.encoder))
        usual = max(round(_PAIR_DEPTH * depth), _LEAST_PAIR_LAYERS) if len(self._columns(job)) == 2 else depth
        layers = min(self.layers or usual, depth)
        affordable = max(1, _CPU_WEIGHTS // (_LAYER_MATRICES * width**2)) if device == "cpu" else layers
        return layers, min(self.trained_layers or affordable, layers)

    def _checkpoint(self, job: Job, layers: int) -> Checkpoint:
        return choice.load_checkpoint(choice.encoder_name(job, self.encoder), layers, self.tokens, "float16")

    def _texts(self, job: Job) -> Distinct:
        vocabulary = choice.load_tokenizer(choice.encoder_name(job, self.encoder), self.tokens)
        return job.features.get(tokenized, vocabulary, self._columns(job))

    def _plan(self, job: Job, trained: int, device: str, merged: bool = False) -> TrainingPlan:
        rate = self.learning_rate or min(_HIGHEST_RATE, _RATE_FOR_ALL_LAYERS / trained)
        return plan_of(job, self.epochs, self.batch, rate, self._texts(job).index, device, merged)

    def _costs(self, job: Job, device: str) -> "_Costs":
        layers, trained = self._layer_counts(job, device)
        checkpoint = self._checkpoint(job, min(layers, _TIMED_LAYERS))
        # With a frozen layer below the trained ones, whose output is kept as in the real run.
        trained = max(1, min(trained, checkpoint.layers - 1))
        outputs = job.task.link, job.task.width
        forward, training = job.features.learn(
            _speeds, checkpoint, self._columns(job), trained, *outputs, self.batch, device
        )
        return _Costs(forward, training, lengths(self._texts(job).values))

    def _affordable(self, job: Job, layers: int, trained: int, device: str) -> tuple[int, int, TrainingPlan]:
        """The layers kept, the layers trained and the plan: the best for which there is time.

        The stack learns only from rows that every member scored, so layers are given up before splits are.
        Within a plan, the clock cuts the epochs.
        """
        costs, usual = self._costs(job, device), min(self.epochs, _USUAL_EPOCHS)
        fewer = [(layers, top) for top in range(trained, min(trained, 2) - 1, -1)]
        fewest = [(math.ceil(layers * 2 / 3), min(trained, 2)), (math.ceil(layers / 2), 1)]
        candidates = [(layers, trained, "each", usual)]
        candidates += [(*shape, "merged", usual) for shape in fewer]
        candidates += [(*shape, "merged", _LEAST_EPOCHS) for shape in (fewer[-1], *fewest)]
        candidates += [(*shape, "one", _LEAST_EPOCHS) for shape in (fewer[-1], *fewest, (min(layers, 2), 1))]
        for kept, top, runs, epochs in candidates:
            top = min(top, kept)
            plan = self._plan(job, top, device, merged=runs == "merged")
            plan = only_first(plan) if runs == "one" else plan
            if costs.once(kept) + epochs * costs.epoch(top, plan) <= _PLANNED_SHARE * job.deadline.left:
                return kept, top, plan
        raise OutOfTime


@dataclass(frozen=True, eq=False)
class _Costs:
    """Seconds per token and layer, and the tokens of each distinct text."""

    forward: float
    training: float
    sizes: np.ndarray

    def once(self, layers: int) -> float:
        return _LOAD_SECONDS + self.forward * layers * int(self.sizes.sum())

    def epoch(self, trained: int, plan: TrainingPlan) -> float:
        return self.training * trained * epoch_tokens(plan, self.sizes)


def _speeds(
    features: Features,
    checkpoint: Checkpoint,
    columns: tuple[str, ...],
    trained: int,
    link: Link,
    width: int,
    batch: int,
    device: str,
) -> tuple[float, float]:
    """Seconds per token and layer on this table: to run forward once, and to train."""
    rows, plan = timing_sample(features, link, width, batch, device)
    texts = features.get(tokenized, checkpoint.vocabulary, columns)[rows].each()
    return process.call("finetune:speeds", checkpoint, trained, len(columns) == 2, list(texts), plan)
