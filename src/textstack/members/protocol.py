"""What a member is given and what it returns. A combiner is a member that reads `features.scores`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeVar

import numpy as np

from textstack.base.progress import Deadline, Reporter
from textstack.base.stored import Stored, require, require_array
from textstack.base.workers import Workers
from textstack.features.store import Features, Layout
from textstack.tasks.kinds import CLASSES, Kinds
from textstack.tasks.protocol import Task
from textstack.tasks.weights import Weights, weights_of
from textstack.validation.coverage import Coverage, find_coverage
from textstack.validation.splits import CrossValidation, Split

Shared = TypeVar("Shared")
Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Job:
    """Everything that a member may use. Whatever sees `labels` must use only a split's train rows."""

    features: Features
    task: Task
    labels: np.ndarray
    """Encoded as `Task` describes."""
    cv: CrossValidation
    metric: str
    seed: int = 0
    workers: Workers = field(default_factory=Workers)
    reporter: Reporter = field(default_factory=Reporter)
    deadline: Deadline = field(default_factory=Deadline)
    coverage: Coverage | None = None
    """For a combiner, if the members' splits left some classes unmeasured."""

    @property
    def weights(self) -> Weights:
        """Of the rows. They are kept with the features, so that they follow any choice of rows."""
        return self.features.weights

    def weights_of(self, rows: np.ndarray) -> Weights:
        return weights_of(self.weights, rows)

    def reading(self, scores: dict[str, np.ndarray]) -> "Job":
        """The same job for a combiner of these members' scores."""
        return replace(self, features=self.features.take(None, scores))


def second_level(job: Job, scores: dict[str, np.ndarray], entries: np.ndarray | None = None) -> Job:
    """The job of a combiner. Its rows are the out-of-fold entries of `job`, or those of `entries`."""
    rows, cv = job.cv.over_entries(entries, job.seed)
    coverage = find_coverage(job.task, job.labels, job.cv)
    if entries is not None:
        if coverage is not None:
            coverage = replace(coverage, fair=coverage.fair[entries])
        scores = {name: oof[entries] for name, oof in scores.items()}
    labels = job.labels if rows is None else job.labels[rows]
    return replace(job, features=job.features.take(rows, scores), labels=labels, cv=cv, coverage=coverage)


def check_member(member: "Member", job: Job) -> None:
    """Raise `Unsuited` or `TextstackError` if the member cannot be fitted on this job."""
    if not member.supports(job.task):
        raise Unsuited(f"it cannot learn a {job.task.kind} label")
    member.check(job)


class Scorer(Stored):
    """The part of a member that is saved and predicts.

    Subclasses are dataclasses. Each defines `scores` and `check_use`, and `check` if its fields must fit each
    other. The other methods are for combiners, and optional.
    """

    light: ClassVar[bool] = False
    """Light scorers are fastest on small batches, several at once. The others get large ones, in turn."""
    costly: ClassVar[bool] = False
    """A cascade asks a costly scorer only about the rows that the others are unsure of."""

    def scores(self, features: Features) -> np.ndarray:
        """float32 `[rows, task.width]`: log-odds, log-probabilities or margins. The stack calibrates."""
        raise NotImplementedError

    def check_use(self, layout: Layout, width: int) -> None:
        """On loading: raise `Inconsistent` unless it reads this layout and gives `width` scores a row."""
        raise NotImplementedError

    def reads(self, members: list[str]) -> tuple[str, ...]:
        """Which of the members that it was fitted on it needs in order to predict."""
        return tuple(members)

    def check_reads(self, given: Collection[str]) -> None:
        """On loading: raise `Inconsistent` if it needs the scores of a member that is not `given`."""
        require(set(self.reads(list(given))) <= set(given), "the scores of each member that a combiner reads")


@dataclass(frozen=True, eq=False)
class FitResult(Stored):
    """A trained member."""

    oof_scores: np.ndarray
    """float32 `[entries, width]`, in `CrossValidation`'s entry order. NaN for splits that were not run."""
    scorer: Scorer
    importance: dict[str, float] = field(default_factory=dict)
    """Each named feature's share of the gain, averaged over splits, where the member knows it."""
    details: dict[str, Any] = field(default_factory=dict)
    """Plain facts for `model.json`, such as the settings that were chosen."""
    calibrated: bool = False
    """Whether the scores are already cross-fitted, calibrated log-odds."""

    def check(self) -> None:
        require_array("oof_scores", self.oof_scores, np.floating, None, None)


class Unsuited(Exception):
    """This member has nothing to add on this table, or cannot finish at its size. The message says why."""


class Member:
    """A way to fit a model.

    Subclasses are frozen dataclasses whose fields are the user's settings. Each defines `fit`. The other
    methods are optional.
    """

    tasks: ClassVar[Kinds] = CLASSES
    """The kinds of target that it can learn. For any other, it is left out with a warning."""
    light: ClassVar[bool] = False
    """Light members do their work through `job.workers` in little memory, so several run at once."""
    shrinks: ClassVar[bool] = False
    """Whether it makes itself smaller to meet a deadline. Otherwise it is started only if there is time."""

    slow: ClassVar[bool] = False
    """Whether it can take minutes, so that its `seconds` are printed before training starts."""

    libraries: ClassVar[tuple[str, ...]] = ()
    """Slow imports that it makes only when it is fitted. The command makes them before its clock starts."""

    def supports(self, task: Task) -> bool:
        return type(task) in self.tasks

    def check(self, job: Job) -> None:
        """Raise `Unsuited` or `TextstackError` quickly, before any member starts, if `fit` cannot work."""

    def seconds(self, job: Job) -> float | None:
        """The cost of `fit`, if the member can tell better than a trial on a sample of rows would."""
        return None

    def reads_columns(self, layout: Layout) -> set[str]:
        """The columns on which its scores may depend. A fallback uses members that do without some."""
        return set(layout.texts)

    def search_space(self) -> dict[str, tuple[float, float]]:
        """Settings worth tuning, as (low, high) on a log scale. Integer bounds mean an integer setting."""
        return {}

    def fit(self, job: Job) -> FitResult:
        """Fit every split. Past `job.deadline`, return what is usable or raise `OutOfTime`."""
        raise NotImplementedError


def fit_splits(
    job: Job, fit: Callable[[Shared, Split], tuple[np.ndarray, Part]], shared: Shared, refit: bool = False
) -> tuple[np.ndarray, list[Part]]:
    """Run `fit(shared, split) -> (validation scores, model)` on the workers.

    Returns the scores in entry order, and the models of the splits that ship. With `refit`, that is one
    model, fitted on all rows.
    """
    several = sum(split.ships for split in job.cv.splits) > 1
    cv = job.cv.refitted() if refit and several else job.cv
    results = job.workers.map(fit, shared, cv.splits)
    oof_scores = cv.gather([scores for scores, _ in results]).astype(np.float32, copy=False)
    return oof_scores, [part for (_, part), split in zip(results, cv.splits, strict=True) if split.ships]


@dataclass(frozen=True, eq=False)
class MeanScorer(Scorer):
    """The mean of several splits' scorers."""

    parts: Sequence[Scorer]

    def check(self) -> None:
        require(self.parts, "a scorer to average")

    def check_use(self, layout: Layout, width: int) -> None:
        for part in self.parts:
            part.check_use(layout, width)

    def check_reads(self, given: Collection[str]) -> None:
        for part in self.parts:
            part.check_reads(given)

    def scores(self, features: Features) -> np.ndarray:
        return np.stack([part.scores(features) for part in self.parts]).mean(axis=0, dtype=np.float32)
