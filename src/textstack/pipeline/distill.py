"""Teach the linear members with a stronger stack's labels for rows that have none."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Deadline
from textstack.features.repeats import fingerprints
from textstack.features.store import Features, Layout
from textstack.members.catalog import build_members
from textstack.members.linear import Linear
from textstack.members.linear_scorer import LinearScorer, merged
from textstack.members.protocol import Fitted, Job, Member
from textstack.members.validation import Split, Validation
from textstack.pipeline.dataset import Dataset, read_further
from textstack.training.decision import Decision
from textstack.training.folds import k_fold
from textstack.training.metrics import score
from textstack.training.plan import Runner
from textstack.training.presets import linear_members
from textstack.training.stack import build_stack

_TEACHER_FOLDS = 4


@dataclass(frozen=True, eq=False)
class Lessons:
    features: Features
    """The labelled rows, then the unlabelled ones."""
    splits: list[Split]
    labels: list[np.ndarray]
    """For each split: the true labels, then those of a teacher that never saw its held rows."""


@dataclass(frozen=True)
class Student(Member):
    linear: Linear
    lessons: Lessons = field(repr=False)
    light = True

    def text_only(self, layout: Layout) -> bool:
        return self.linear.text_only(layout)

    def fit(self, job: Job) -> Fitted:
        lessons = self.lessons
        groups = np.arange(len(lessons.features))
        costs = self.linear.costs(job)
        linear = replace(self.linear, c=costs[len(costs) // 2])
        fits = [
            linear.fit(
                replace(
                    job,
                    features=lessons.features,
                    labels=labels,
                    validation=Validation((replace(split, ships=True),), groups),
                    deadline=Deadline(),
                )
            )
            for split, labels in zip(lessons.splits, lessons.labels, strict=True)
        ]
        shipped = [fit.scorer for fit, split in zip(fits, lessons.splits, strict=True) if split.ships]
        scorer = merged([(each, 1 / len(shipped)) for each in shipped if isinstance(each, LinearScorer)])
        return Fitted(job.validation.gather([fit.held_scores for fit in fits]), scorer)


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
    prints = fingerprints(both)
    new = count + np.flatnonzero(~np.isin(prints[count:], prints[:count]) | (prints[count:] == 0))
    if not len(new):
        raise TextstackError(f"{path} has no row that the training table lacks. Give --distill other rows.")

    splits, labels, held = [], [], []
    plain = Decision(job.target, np.full(job.target.width, 0.5))
    for number, split in enumerate(job.validation.splits):
        share = Deadline.after(job.deadline.left / (len(job.validation.splits) - number + 0.5))
        job.reporter.note(f"Teacher {number + 1} of {len(job.validation.splits)}.")
        chances, decision = _teach(
            replace(job, deadline=share), both, split.fitted, teachers, combiners, options
        )
        splits.append(replace(split, fitted=np.concatenate([split.fitted, new])))
        labels.append(np.concatenate([job.labels, plain.apply(chances[count:]).astype(job.labels.dtype)]))
        held.append((chances[split.held], decision.apply(chances[split.held])))
    chances, predicted = (job.validation.gather(part) for part in zip(*held, strict=True))
    taught = score(job.metric, job.target, job.labels[job.validation.rows], chances, predicted)
    job.reporter.note(f"The teacher scores {taught:.4f} on the same folds, and labelled {len(new):,} rows.")

    lessons = Lessons(both, splits, labels)
    linear = build_members(tuple(linear_members(dataset.layout, job.target)))
    return {name: Student(member, lessons) for name, member in linear.items() if isinstance(member, Linear)}


def _teach(
    job: Job,
    both: Features,
    rows: np.ndarray,
    members: dict[str, Member],
    combiners: dict[str, Member],
    options: Options,
) -> tuple[np.ndarray, Decision]:
    """The probabilities for all of `both`, and the rule, of a stack trained on `rows` alone."""
    validation = k_fold(job.labels[rows], job.validation.groups[rows], _TEACHER_FOLDS, job.seed)
    own = replace(job, features=both.take(rows), labels=job.labels[rows], validation=validation)
    fitted = Runner(own, members).run()
    head = build_stack(own, fitted, combiners, options.combiner != "auto", []).final.head
    return head.chances(
        both, {name: fitted[name].scorer.scores(both) for name in head.members}
    ), head.decision
