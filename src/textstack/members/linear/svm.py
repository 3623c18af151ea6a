"""Linear SVMs on TF-IDF, with or without naive Bayes scaling: every fold, class and penalty in lanes."""

from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, cast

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
from textstack.kernels.lanes import LANES, lane_array, lane_copy
from textstack.members.linear.blend import Blend, LinearStacker
from textstack.members.linear.scorer import quantised
from textstack.members.linear.solver import naive_bayes_scales, solve
from textstack.members.protocol import FitResult, Job, Member, Unsuited, second_level
from textstack.schema.frames import find_name
from textstack.tasks.kinds import EVERY_KIND
from textstack.tasks.weights import Weights
from textstack.validation.splits import Split

_MOST_WEIGHTS = 1 << 26
"""Columns times classes. With many classes, the rarest n-grams give way."""
_TOLERANCE = 0.05
"""A row this near its optimum, in units of the margin, is skipped. Larger is quicker and less exact."""
_BINARY_COSTS = (0.05, 0.17, 0.6)
"""Three values of C in five folds still fit one block of lanes, and so one walk over the rows."""
_FEW_CLASSES, _FEW_CLASS_COSTS = 4, (0.1, 0.5)
"""Each value of C takes lanes for every class, so more classes get fewer values."""
_MULTILABEL_COST = 0.15
"""One value, for the same reason. Higher fits the train rows more closely."""
_COST_A_ROOT_CLASS, _MOST_COST = 0.12, 1.2
"""The more classes, the fewer rows stand for each against the rest, so C grows with their root."""
_BLOCKS_A_THREAD, _BLOCKS_A_SLOT = 8, 2
"""The blocks solved in one wave. More keep the workers busy, and hold more results in memory."""


class _Lane(NamedTuple):
    """One SVM, as positions among the task's outputs, the values of C and the splits."""

    output: int
    cost: int
    split: int


@dataclass(frozen=True)
class Linear(Member):
    """One class against the rest. With several penalties, their scores are blended out of fold."""

    unit: Literal["chars", "words", "columns"] = "chars"
    scaling: Literal["idf", "nb"] = "idf"
    longest: int | None = None
    """The longest n-gram: by default 5 characters or 2 words."""
    gap: int = 0
    """The most words that a word pair may skip."""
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
    tasks = EVERY_KIND
    light = True

    def check(self, job: Job) -> None:
        sizes_fit = 1 <= (self.longest or 1) <= 6 and 0 <= self.gap <= 6
        if not (sizes_fit and self.epochs >= 1 and self.min_rows >= 1):
            raise TextstackError("Set longest from 1 to 6, gap from 0 to 6, and epochs and min_rows above 0.")
        if self.c is not None and not self.c > 0:
            raise TextstackError(f"The setting c must be above 0, not {self.c}.")
        if not self.view(job.features.layout).sources(job.features):
            raise Unsuited("the table has no column of the kind that it reads")

    def reads_columns(self, layout: Layout) -> set[str]:
        if self.unit == "columns":
            return set(layout.others)
        view = self.view(layout)
        compared = view.pairs if view.parts else ()
        return {*view.columns, *(name for pair in compared for name in (pair.first, pair.second))}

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
            return _BINARY_COSTS
        if not job.task.link.joint:
            return (_MULTILABEL_COST,)
        if job.task.width <= _FEW_CLASSES:
            return _FEW_CLASS_COSTS
        return (min(_COST_A_ROOT_CLASS * job.task.width**0.5, _MOST_COST),)

    def fit(self, job: Job) -> FitResult:
        costs = self.costs(job)
        most = min(MOST_COLUMNS, _MOST_WEIGHTS // job.task.width)
        learn = learn_presence if self.presence else learn_vocabulary
        vocabulary = job.features.learn(learn, self.view(job.features.layout), self.min_rows, most)
        matrix = job.features.get(tfidf, vocabulary)
        job.features.forget(vocabulary, *(block.source for block in vocabulary.blocks))
        random = np.random.default_rng(job.seed)
        idf = None
        if self.scaling == "nb":
            idf = np.concatenate([block.idf for block in vocabulary.blocks], dtype=np.float32)
        problem = _SvmProblem(
            matrix=matrix,
            truth=np.ascontiguousarray(job.task.truth(job.labels).T),
            regression=not job.task.link.yes_or_no,
            row_weights=job.weights,
            splits=job.cv.splits,
            costs=costs,
            idf=idf,
            orders=[random.permutation(len(matrix)) for _ in range(self.epochs)],
            deadline=job.deadline,
        )
        oof_scores, weights = _solve_all(job, problem)
        if len(costs) == 1:
            return FitResult(oof_scores[0], quantised(vocabulary, weights[0]), details={"c": costs[0]})

        by_cost = {f"{cost:g}": scores for cost, scores in zip(costs, oof_scores, strict=True)}
        blended = LinearStacker().fit(second_level(job, by_cost))
        blend = cast(Blend, blended.scorer)
        mixed = (weights * blend.weights[..., None]).sum(axis=0)
        mixed[:, -1] += blend.bias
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
    """`[width, rows]`"""
    regression: bool
    row_weights: Weights
    splits: tuple[Split, ...]
    costs: tuple[float, ...]
    idf: np.ndarray | None
    """Given for naive Bayes scaling."""
    orders: list[np.ndarray]
    deadline: Deadline


def _solve_all(job: Job, problem: _SvmProblem) -> tuple[list[np.ndarray], np.ndarray]:
    """The out-of-fold scores for each C, and the mean shipped weights `[costs, width, columns + 1]`."""
    width, costs, splits = job.task.width, len(problem.costs), problem.splits
    lanes = [_Lane(*place) for place in product(range(width), range(costs), range(len(splits)))]
    # A block holds all the splits of a class and penalty where they fit, so that they are averaged early.
    size = LANES - LANES % len(splits) if len(splits) <= LANES else LANES
    blocks = [lanes[start : start + size] for start in range(0, len(lanes), size)]

    scores = [np.empty((costs, width, len(split.validation_rows)), np.float32) for split in splits]
    weights = np.zeros((costs, width, problem.matrix.width + 1), np.float32)
    wave = max(_BLOCKS_A_THREAD * job.workers.threads, _BLOCKS_A_SLOT * job.workers.slots)
    for start in range(0, len(blocks), wave):
        job.deadline.check()
        some = blocks[start : start + wave]
        for block, (margins, sums) in zip(some, job.workers.map(_solve_block, problem, some), strict=True):
            for lane, values in zip(block, margins, strict=True):
                scores[lane.split][lane.cost, lane.output] = values
            for (output, cost), total in sums.items():
                weights[cost, output] += total
    weights /= sum(split.ships for split in splits)
    return [job.cv.gather([part[cost].T for part in scores]) for cost in range(costs)], weights


def _solve_block(
    problem: _SvmProblem, lanes: list[_Lane]
) -> tuple[list[np.ndarray], dict[tuple[int, int], np.ndarray]]:
    """Each lane's validation margins, and for each (output, cost) the sum of the shipped weights and bias."""
    matrix, splits = problem.matrix, problem.splits
    by_lane = np.zeros((LANES, len(matrix)), np.int8)
    costs = np.ones(LANES)
    for place, lane in enumerate(lanes):
        rows = splits[lane.split].train_rows
        by_lane[place, rows] = (problem.truth[lane.output, rows] > 0).view(np.int8) * 2 - 1
        costs[place] = problem.costs[lane.cost]
    signs = lane_array(len(matrix))
    signs[:] = by_lane.T
    scales = (
        None if problem.idf is None else naive_bayes_scales(matrix, signs, problem.idf, problem.row_weights)
    )
    targets = lane_copy(np.abs(signs) * problem.truth.T) if problem.regression else None
    solution = solve(
        matrix,
        signs,
        costs,
        scales,
        problem.orders,
        _TOLERANCE,
        problem.deadline,
        targets,
        problem.row_weights,
    )
    margins = solution.margins(matrix)

    groups = list(dict.fromkeys((lane.output, lane.cost) for lane in lanes))
    shipped = np.zeros((len(groups), LANES), np.float32)
    for place, lane in enumerate(lanes):
        shipped[groups.index((lane.output, lane.cost)), place] = splits[lane.split].ships
    sums = np.column_stack([shipped @ solution.weights.T, shipped @ solution.bias.T])
    scores = [margins[splits[lane.split].validation_rows, place] for place, lane in enumerate(lanes)]
    return scores, dict(zip(groups, sums, strict=True))
