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
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.protocol import Decision
from textstack.training.dataset import Dataset
from textstack.training.inputs import read_further
from textstack.training.presets import linear_members
from textstack.training.recipe import Recipe, inner_job
from textstack.validation.repeats import text_fingerprints
from textstack.validation.splits import CrossValidation, Split

_STUDENT_TIME = 0.5
"""The time kept for the students under a limit, as a share of one teacher's."""


@dataclass(frozen=True, eq=False)
class TeacherLabels:
    features: Features
    """The labelled rows, then the unlabelled ones."""
    splits: list[Split]
    labels: list[np.ndarray]
    """For each split: the true labels, then those of a teacher that never saw its validation rows."""


@dataclass(frozen=True)
class Student(Member):
    linear: Linear
    teacher: TeacherLabels = field(repr=False)
    tasks = EVERY_KIND
    light = True

    def reads_columns(self, layout: Layout) -> set[str]:
        return self.linear.reads_columns(layout)

    def fit(self, job: Job) -> FitResult:
        teacher = self.teacher
        groups = np.arange(len(teacher.features))
        costs = self.linear.costs(job)
        linear = replace(self.linear, c=costs[len(costs) // 2])
        fits = []
        for split, labels in zip(teacher.splits, teacher.labels, strict=True):
            cv = CrossValidation((replace(split, ships=True),), groups)
            split_job = replace(job, features=teacher.features, labels=labels, cv=cv, deadline=Deadline())
            fits.append(linear.fit(split_job))
        shipped = [fit.scorer for fit, split in zip(fits, teacher.splits, strict=True) if split.ships]
        scorer = merged([(each, 1 / len(shipped)) for each in shipped if isinstance(each, LinearScorer)])
        return FitResult(job.cv.gather([fit.oof_scores for fit in fits]), scorer)


def students(job: Job, dataset: Dataset, options: Options, teachers: Recipe) -> dict[str, Member]:
    """Train a teacher on each split's train rows, and return the members that learn from its labels."""
    path = str(options.distill)
    frame = read_further(path, options, dataset.schema.features, job.reporter)
    extra = dataset.schema.prepare(frame, path, job.reporter)
    weights = None if job.weights is None else np.pad(job.weights, (0, extra.height), constant_values=1)
    joined = pl.concat([job.features.frame, extra])
    both = Features(joined, dataset.layout, job.workers, training=True, weights=weights)
    count = len(job.labels)
    # A copy of a labelled row teaches nothing new, and would show the student a validation row's text.
    fingerprints = text_fingerprints(both)
    is_new = ~np.isin(fingerprints[count:], fingerprints[:count]) | (fingerprints[count:] == 0)
    new = count + np.flatnonzero(is_new)
    if not len(new):
        raise TextstackError(f"{path} has no row that the training table lacks. Give --distill other rows.")

    splits, labels, oof_probabilities, oof_predicted = [], [], [], []
    plain = job.task.plain_decision()
    for number, split in enumerate(job.cv.splits):
        deadline = Deadline.after(job.deadline.left / (len(job.cv.splits) - number + _STUDENT_TIME))
        job.reporter.note(f"Teacher {number + 1} of {len(job.cv.splits)}.")
        probabilities, decision = _train_teacher(
            replace(job, deadline=deadline), both, split.train_rows, teachers
        )
        splits.append(replace(split, train_rows=np.concatenate([split.train_rows, new])))
        pseudo_labels = plain.apply(probabilities[count:]).astype(job.labels.dtype)
        labels.append(np.concatenate([job.labels, pseudo_labels]))
        oof_probabilities.append(probabilities[split.validation_rows])
        oof_predicted.append(decision.apply(probabilities[split.validation_rows]))
    teacher_score = job.task.score(
        job.metric,
        job.labels[job.cv.rows],
        job.cv.gather(oof_probabilities),
        job.cv.gather(oof_predicted),
        job.weights_of(job.cv.rows),
    )
    job.reporter.note(
        f"The teacher scores {teacher_score:.4f} on the same folds, and labelled {len(new):,} rows."
    )

    teacher = TeacherLabels(both, splits, labels)
    linear = build_members(tuple(linear_members(dataset.layout, job.task)))
    return {name: Student(member, teacher) for name, member in linear.items() if isinstance(member, Linear)}


def _train_teacher(job: Job, both: Features, rows: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, Decision]:
    """The probabilities for all of `both`, and the rule, of a stack trained on `rows` alone."""
    fitted, stack = recipe.fit(replace(inner_job(replace(job, features=both), rows), reporter=job.reporter))
    head = stack.final.head
    scores = {name: fitted[name].scorer.scores(both) for name in head.members}
    return head.probabilities(both, scores), head.decision
