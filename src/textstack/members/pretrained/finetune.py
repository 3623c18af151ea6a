"""Fine-tuning an encoder out of fold, on one text or on a pair as a cross-encoder."""

from dataclasses import dataclass, replace

import numpy as np

from textstack.base.errors import TextstackError, unknown
from textstack.base.progress import OutOfTime
from textstack.encoders import process
from textstack.encoders.checkpoint import Checkpoint, lengths
from textstack.encoders.training_plan import TrainingPlan
from textstack.features.dense.embeddings import Distinct, say_truncated, tokenized
from textstack.features.store import Features
from textstack.members.pretrained import choice
from textstack.members.pretrained.folds import (
    epoch_tokens,
    only_first,
    plan_of,
    timing_sample,
    train_in_child,
)
from textstack.members.protocol import FitResult, Job, Member, Scorer

_CPU_WEIGHTS = 15_000_000
"""On a CPU, about this many weights are trained: two layers of a base model, or all of a small one."""
_FEW_LAYERS = 8
_LEAST_EPOCHS = 1.0
_LOAD_SECONDS = 6
_MARGIN = 0.95


@dataclass(frozen=True, eq=False)
class FineTuneScorer(Scorer):
    checkpoint: Checkpoint
    columns: tuple[str, ...]
    trained_layers: int
    folds: list[dict[str, np.ndarray]]
    """The weights that each fold changed."""

    def scores(self, features: Features) -> np.ndarray:
        if not len(features):
            return np.empty((0, len(self.folds[0]["head.bias"])), np.float32)
        texts = tokenized(features, self.checkpoint.vocabulary, self.columns)
        work = self.trained_layers, self.folds, list(texts.values), features.workers.threads
        return process.call("finetune:score", self.checkpoint, *work)[texts.index]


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
        layers, trained = self._shape(job)
        costs = self._costs(job)
        return costs.once(layers) + self.epochs * costs.epoch(trained, self._plan(job, trained))

    def fit(self, job: Job) -> FitResult:
        layers, trained = self._shape(job)
        plan = self._plan(job, trained)
        if job.deadline.limited:
            layers, trained, plan = self._affordable(job, layers, trained, plan)
        checkpoint, columns = self._checkpoint(job, layers), self._columns(job)
        texts = self._texts(job, checkpoint)
        say_truncated(job.reporter, checkpoint.vocabulary, texts, columns)
        title = f"Fine-tuning {trained} of {layers} layers on {' + '.join(columns)}"
        job.reporter.note(f"{title}, in {len(plan.folds)} of {len(job.cv.splits)} splits.")
        held, folds, epochs = train_in_child(
            job, title, "finetune:train", (checkpoint, trained, list(texts.each())), plan
        )
        details = {"encoder": checkpoint.name, "columns": list(columns), "layers": layers}
        details |= {"trained_layers": trained, "epochs": epochs}
        return FitResult(held, FineTuneScorer(checkpoint, columns, trained, folds), details=details)

    def _columns(self, job: Job) -> tuple[str, ...]:
        pairs = [(pair.first, pair.second) for pair in job.features.layout.pairs]
        return tuple(self.columns or (pairs[0] if pairs else choice.text_columns(job.features)[:1]))

    def _shape(self, job: Job) -> tuple[int, int]:
        """How many layers are kept, and how many of those, from the top, are trained."""
        depth, width, device = choice.from_folder("loading:describe", choice.encoder_name(job, self.encoder))
        layers = min(self.layers or depth, depth)
        affordable = max(1, _CPU_WEIGHTS // (12 * width**2)) if device == "cpu" else layers
        return layers, min(self.trained_layers or affordable, layers)

    def _checkpoint(self, job: Job, layers: int) -> Checkpoint:
        return choice.load_checkpoint(choice.encoder_name(job, self.encoder), layers, self.tokens, "float16")

    def _texts(self, job: Job, checkpoint: Checkpoint) -> Distinct:
        return job.features.get(tokenized, checkpoint.vocabulary, self._columns(job))

    def _plan(self, job: Job, trained: int) -> TrainingPlan:
        return plan_of(
            job, self.epochs, self.batch, self.learning_rate or (1e-4 if trained <= _FEW_LAYERS else 3e-5)
        )

    def _costs(self, job: Job) -> "_Costs":
        return job.features.learn(_timed).get(self) or job.features.learn(_timed).setdefault(
            self, self._time(job)
        )

    def _time(self, job: Job) -> "_Costs":
        """Layers cost the same, so three stand for all."""
        layers, trained = self._shape(job)
        checkpoint = self._checkpoint(job, min(layers, 3))
        texts = self._texts(job, checkpoint).each()
        rows, sample = timing_sample(self._plan(job, trained))
        top = max(1, min(trained, checkpoint.layers - 1))
        forward, training = process.call("finetune:speeds", checkpoint, top, list(texts[rows]), sample)
        return _Costs(forward, training, lengths(texts))

    def _affordable(
        self, job: Job, layers: int, trained: int, plan: TrainingPlan
    ) -> tuple[int, int, TrainingPlan]:
        """The first plan that has time for an epoch. The stack learns only from rows that every member
        scored, so layers are given up before folds are. Within a plan, the clock cuts the epochs."""
        costs = self._costs(job)
        shapes = [(layers, trained), (-(-layers * 2 // 3), min(trained, 2)), (-(-layers // 2), 1)]
        plans = [(*shape, folds) for folds in (plan, only_first(plan)) for shape in shapes]
        for kept, top, folds in [*plans, (min(layers, 2), 1, only_first(plan))]:
            top = min(top, kept)
            if costs.once(kept) + _LEAST_EPOCHS * costs.epoch(top, folds) <= _MARGIN * job.deadline.left:
                return kept, top, replace(folds, rate=self._plan(job, top).rate)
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


def _timed(features: Features) -> dict[FineTune, _Costs]:
    """The members whose speed on this table has been timed."""
    return {}
