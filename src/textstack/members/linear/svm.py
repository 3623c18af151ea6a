"""Linear SVMs on TF-IDF, with or without naive Bayes scaling: every fold, class and penalty in lanes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline
from textstack.features.sparse.matrix import (
    MOST_COLUMNS,
    PARTS,
    PairPart,
    View,
    learn_presence,
    learn_vocabulary,
    tfidf,
)
from textstack.features.sparse.rows import Sparse
from textstack.features.store import Layout
from textstack.kernels.lanes import LANES, lane_array
from textstack.members.linear.blend import LinearStacker
from textstack.members.linear.scorer import quantised
from textstack.members.linear.solver import naive_bayes_scales, solve
from textstack.members.protocol import FitResult, Job, Member, Unsuited, second_level
from textstack.schema.frames import find_name
from textstack.validation.splits import Split

_MOST_WEIGHTS = 1 << 26
"""Columns times classes. With many classes, the rarest n-grams give way."""
_TOLERANCE = 0.05


@dataclass(frozen=True)
class Linear(Member):
    """One class against the rest. With several penalties, their scores are blended out of fold."""

    unit: Literal["chars", "words", "columns"] = "chars"
    scaling: Literal["idf", "nb"] = "idf"
    longest: int | None = None
    """The longest n-gram: by default 5 characters or 2 words."""
    gap: int = 0
    columns: tuple[str, ...] | None = None
    """The text columns whose n-grams it reads. By default all."""
    parts: tuple[PairPart, ...] = PARTS
    """What it reads of each pair."""
    c: float | None = None
    """The SVM's C. By default, up to three values, fewer with many classes."""
    epochs: int = 3
    min_rows: int = 2
    presence: bool = False
    """Read whether a text has an n-gram, instead of its TF-IDF."""
    light = True

    def check(self, job: Job) -> None:
        if not (
            1 <= (self.longest or 1) <= 6 and 0 <= self.gap <= 6 and min(self.epochs, self.min_rows) >= 1
        ):
            raise TextstackError("Set longest from 1 to 6, gap from 0 to 6, and epochs and min_rows above 0.")
        if self.c is not None and not self.c > 0:
            raise TextstackError(f"The setting c must be above 0, not {self.c}.")
        if not self.view(job.features.layout).sources(job.features):
            raise Unsuited("the table has no column of the kind that it reads")

    def text_only(self, layout: Layout) -> bool:
        return self.unit != "columns"

    def search_space(self) -> dict[str, tuple[float, float]]:
        return {"c": (0.01, 5.0)}

    def view(self, layout: Layout) -> View:
        if self.unit == "columns":
            return View("columns")
        longest = self.longest or (5 if self.unit == "chars" else 2)
        columns = layout.texts if self.columns is None else self.columns
        named = tuple(find_name("text column", name, layout.texts) for name in columns)
        return View(self.unit, named, longest, layout.pairs, self.gap, self.parts)

    def costs(self, job: Job) -> tuple[float, ...]:
        if self.c is not None:
            return (self.c,)
        if job.task.width == 1:
            return (0.05, 0.17, 0.6)
        if not job.task.link.joint:
            return (0.15,)
        if job.task.width <= 4:
            return (0.1, 0.5)
        # The more classes, the fewer rows stand for each against the rest.
        return (min(0.12 * job.task.width**0.5, 1.2),)

    def fit(self, job: Job) -> FitResult:
        width, costs, splits = job.task.width, self.costs(job), job.cv.splits
        most = min(MOST_COLUMNS, _MOST_WEIGHTS // width)
        learn = learn_presence if self.presence else learn_vocabulary
        vocabulary = job.features.learn(learn, self.view(job.features.layout), self.min_rows, most)
        matrix = job.features.get(tfidf, vocabulary)
        job.features.forget(vocabulary, *(block.source for block in vocabulary.blocks))
        random = np.random.default_rng(job.seed)
        problem = _SvmProblem(
            matrix,
            np.ascontiguousarray(job.task.truth(job.labels).T),
            splits,
            costs,
            np.concatenate([b.idf for b in vocabulary.blocks], dtype=np.float32)
            if self.scaling == "nb"
            else None,
            [random.permutation(len(matrix)) for _ in range(self.epochs)],
            job.deadline,
        )
        lanes = [(o, c, s) for o in range(width) for c in range(len(costs)) for s in range(len(splits))]
        # A block holds all the splits of a class and penalty where they fit, so that they are averaged early.
        size = LANES // len(splits) * len(splits) or LANES
        blocks = [lanes[start : start + size] for start in range(0, len(lanes), size)]

        held = [np.empty((len(costs), width, len(split.validation_rows)), np.float32) for split in splits]
        weights = np.zeros((len(costs), width, matrix.width + 1), np.float32)
        # In waves, so that only a few blocks' results are in memory at once.
        wave = max(8 * job.workers.threads, 2 * job.workers.slots)
        for start in range(0, len(blocks), wave):
            job.deadline.check()
            some = blocks[start : start + wave]
            for block, (margins, sums) in zip(
                some, job.workers.map(_solve_block, problem, some), strict=True
            ):
                for (output, cost, split), values in zip(block, margins, strict=True):
                    held[split][cost, output] = values
                for (output, cost), total in sums.items():
                    weights[cost, output] += total
        weights /= sum(split.ships for split in splits)
        scores = [job.cv.gather([part[cost].T for part in held]) for cost in range(len(costs))]
        if len(costs) == 1:
            return FitResult(scores[0], quantised(vocabulary, weights[0]), details={"c": costs[0]})

        blended = LinearStacker().fit(
            second_level(job, {f"{c:g}": s for c, s in zip(costs, scores, strict=True)})
        )
        mixed = (weights * blended.scorer.weights[..., None]).sum(axis=0)  # type: ignore[attr-defined]
        mixed[:, -1] += blended.scorer.bias  # type: ignore[attr-defined]
        return FitResult(
            blended.oof_scores,
            quantised(vocabulary, mixed),
            details={"c": blended.importance},
            calibrated=True,
        )


@dataclass(frozen=True, eq=False)
class _SvmProblem:
    matrix: Sparse
    truth: np.ndarray
    """uint8 `[width, rows]`"""
    splits: tuple[Split, ...]
    costs: tuple[float, ...]
    idf: np.ndarray | None
    """Given for naive Bayes scaling."""
    orders: list[np.ndarray]
    deadline: Deadline


def _solve_block(
    problem: _SvmProblem, lanes: list[tuple[int, int, int]]
) -> tuple[list[np.ndarray], dict[tuple[int, int], np.ndarray]]:
    """Each lane's held margins, and for each (output, cost) the sum of the shipped weights and bias."""
    matrix = problem.matrix
    by_lane = np.zeros((LANES, len(matrix)), np.int8)
    costs = np.ones(LANES)
    for lane, (output, cost, split) in enumerate(lanes):
        fitted = problem.splits[split].train_rows
        by_lane[lane, fitted] = problem.truth[output, fitted].view(np.int8) * 2 - 1
        costs[lane] = problem.costs[cost]
    signs = lane_array(len(matrix))
    signs[:] = by_lane.T
    scales = None if problem.idf is None else naive_bayes_scales(matrix, signs, problem.idf)
    solution = solve(matrix, signs, costs, scales, problem.orders, _TOLERANCE, problem.deadline)
    margins = solution.margins(matrix)

    groups = list(dict.fromkeys(lane[:2] for lane in lanes))
    chosen = np.zeros((len(groups), LANES), np.float32)
    for lane, (output, cost, split) in enumerate(lanes):
        chosen[groups.index((output, cost)), lane] = problem.splits[split].ships
    sums = np.column_stack([chosen @ solution.weights.T, chosen @ solution.bias.T])
    held = [margins[problem.splits[split].validation_rows, lane] for lane, (_, _, split) in enumerate(lanes)]
    return held, dict(zip(groups, sums, strict=True))
