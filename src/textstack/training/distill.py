"""Teach the linear members with a stronger stack's labels for rows that have none."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Deadline
from textstack.features.store import Features, Layout
from textstack.members.catalog import build_members
from textstack.members.linear.scorer import LinearScorer, merged
from textstack.members.linear.svm import Linear
from textstack.members.protocol import FitResult, Job, Member
from textstack.stacking.stack import build_stack
from textstack.tasks.protocol import Decision
from textstack.training.dataset import Dataset, read_further
from textstack.training.plan import Runner
from textstack.training.presets import linear_members
from textstack.validation.folds import k_fold
from textstack.validation.repeats import text_fingerprints
from textstack.validation.splits import CrossValidation, Split

_TEACHER_FOLDS = 4


@dataclass(frozen=True, eq=False)
class TeacherLabels:
    features: Features
    """The labelled rows, then the unlabelled ones."""
    splits: list[Split]
    labels: list[np.ndarray]
    """For each split: the true labels, then those of a teacher that never saw its held rows."""


@dataclass(frozen=True)
class Student(Member):
    linear: Linear
    taught: TeacherLabels = field(repr=False)
    light = True

    def text_only(self, layout: Layout) -> bool:
        return self.linear.text_only(layout)

    def fit(self, job: Job) -> FitResult:
        taught = self.taught
        groups = np.arange(len(taught.features))
        costs = self.linear.costs(job)
        linear = replace(self.linear, c=costs[len(costs) // 2])
        fits = [
            linear.fit(
                replace(
                    job,
                    features=taught.features,
                    labels=labels,
                    cv=CrossValidation((replace(split, ships=True),), groups),
                    deadline=Deadline(),
                )
            )
            for split, labels in zip(taught.splits, taught.labels, strict=True)
        ]
        shipped = [fit.scorer for fit, split in zip(fits, taught.splits, strict=True) if split.ships]
        scorer = merged([(each, 1 / len(shipped)) for each in shipped if isinstance(each, LinearScorer)])
        return FitResult(job.cv.gather([fit.oof_scores for fit in fits]), scorer)


def students(
    job: Job, dataset: Dataset, options: Options, teachers: dict[str, Member], combiners: dict[str, Member]
) -> dict[str, Member]:
    """Train a teacher on each split's fitted rows, and return the members that learn from its labels."""
    path = str(options.distill)
    frame = read_further(path, options, dataset.schema.features, job.reporter)
    extra = dataset.schema.prepare(frame, path, job.reporter)
    both = Features(pl.concat([job.features.frame, extra]), dataset.layout, job.workers, training=True)
    count = len(job.labels)
    # A copy of a labelled row teaches nothing new, and would show the student a held row's text.
    fingerprints = text_fingerprints(both)
    new = count + np.flatnonzero(
        ~np.isin(fingerprints[count:], fingerprints[:count]) | (fingerprints[count:] == 0)
    )
    if not len(new):
        raise TextstackError(f"{path} has no row that the training table lacks. Give --distill other rows.")

    splits, labels, held = [], [], []
    plain = job.task.plain_decision()
    for number, split in enumerate(job.cv.splits):
        share = Deadline.after(job.deadline.left / (len(job.cv.splits) - number + 0.5))
        job.reporter.note(f"Teacher {number + 1} of {len(job.cv.splits)}.")
        probabilities, decision = _teach(
            replace(job, deadline=share), both, split.train_rows, teachers, combiners, options
        )
        splits.append(replace(split, train_rows=np.concatenate([split.train_rows, new])))
        labels.append(
            np.concatenate([job.labels, plain.apply(probabilities[count:]).astype(job.labels.dtype)])
        )
        held.append(
            (probabilities[split.validation_rows], decision.apply(probabilities[split.validation_rows]))
        )
    probabilities, predicted = (job.cv.gather(part) for part in zip(*held, strict=True))
    teacher_score = job.task.score(job.metric, job.labels[job.cv.rows], probabilities, predicted)
    job.reporter.note(
        f"The teacher scores {teacher_score:.4f} on the same folds, and labelled {len(new):,} rows."
    )

    taught = TeacherLabels(both, splits, labels)
    linear = build_members(tuple(linear_members(dataset.layout, job.task)))
    return {name: Student(member, taught) for name, member in linear.items() if isinstance(member, Linear)}


def _teach(
    job: Job,
    both: Features,
    rows: np.ndarray,
    members: dict[str, Member],
    combiners: dict[str, Member],
    options: Options,
) -> tuple[np.ndarray, Decision]:
    """The probabilities for all of `both`, and the rule, of a stack trained on `rows` alone."""
    validation = k_fold(job.task.strata(job.labels[rows]), job.cv.groups[rows], _TEACHER_FOLDS, job.seed)
    own = replace(job, features=both.take(rows), labels=job.labels[rows], cv=validation)
    fitted = Runner(own, members).run()
    head = build_stack(own, fitted, combiners, options.combiner != "auto", []).final.head
    return head.probabilities(
        both, {name: fitted[name].scorer.scores(both) for name in head.members}
    ), head.decision
