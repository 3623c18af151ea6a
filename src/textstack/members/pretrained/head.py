"""Kernel logistic regression on dense vectors: the head of the frozen encoder and of the word vectors.

Each row is compared with a sample of rows, the landmarks, by a Gaussian kernel (the Nyström method). That
map sees no label, so it is computed once, and each split fits only a linear model on it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from textstack.base.stored import Stored, require, require_array
from textstack.members.protocol import Job, fit_splits
from textstack.tasks.weights import weighed
from textstack.validation.splits import Split

Blocks = Callable[[np.ndarray], list[tuple[np.ndarray, float]]]
"""For some row numbers: groups of values `[rows, ...]`, each with its weight in the distance between rows."""

_ROWS_AT_ONCE = 512
"""Bounds the memory of the kernel's values. It is fixed, so that no sum depends on the number of threads."""
_MOST_CELLS = 1 << 27
"""Rows times landmarks: 512 MiB in float32. A larger table gets fewer landmarks."""
_FEWEST_LANDMARKS = 256
"""However large the table. Fewer would save memory, but describe the rows too coarsely."""
_MOST_DEVIATIONS = 8
"""A value is cut to this many standard deviations, so that no single one decides a distance."""
_LEAST_DEVIATION = np.float32(1e-4)
"""Added to each standard deviation, so that a constant value can be divided by it."""
_LEAST_EIGENVALUE = 1e-3
"""Weaker axes of the landmarks' kernel are dropped: dividing by their size would magnify rounding errors."""
_PENALTIES = (0.5, 0.1, 0.03, 0.01, 0.003, 0.001, 0.0003)
"""The strongest first, because each fit starts from the one before."""
_INNER_SHARE = 0.2
"""Of a split's training rows, to choose the penalty on. The last fit uses them too."""
_SEARCH_STEPS, _FINAL_STEPS = 12, 25
"""Of L-BFGS, for each penalty that is tried and for the last fit. More come closer, and take longer."""
_LBFGS_OPTIONS = {"maxcor": 6, "ftol": 1e-5}
"""A longer memory or a lower tolerance comes closer to the optimum, and takes longer."""
_BIAS_FEATURE = 3.0
"""The bias is the weight of this constant. A larger constant leaves it less penalised."""
_FLOPS = 5e10
"""A rough speed of one thread's matrix products, for estimates of time."""
_TYPICAL_PENALTIES = 4
"""For estimates of time: the search stops at the first penalty that does not help."""
_STEP_OVERHEAD = 12
"""For estimates of time: reading the matrix costs a step about as much as this many more outputs."""


@dataclass(frozen=True, eq=False)
class GaussianKernel(Stored):
    """exp(-squared distance) from a row, after scaling, to each landmark."""

    center: np.ndarray
    spread: np.ndarray
    weights: np.ndarray
    landmarks: np.ndarray
    """float16 `[landmarks, values]`, in standard deviations."""

    def check(self) -> None:
        require_array("landmarks", self.landmarks, np.float16, None, None)
        require(self.landmarks.size, "at least one landmark and one value")
        for name, array in {"center": self.center, "spread": self.spread, "weights": self.weights}.items():
            require_array(name, array, np.float32, self.landmarks.shape[1])

    @classmethod
    def on(cls, blocks: Blocks, rows: np.ndarray, gamma: float) -> "GaussianKernel":
        """Scaled so that the mean squared distance of `rows` from their centre is `gamma`."""
        groups = blocks(rows)
        values = _joined(groups)
        weights = np.concatenate([np.full(part[0].size, weight**2 / part[0].size) for part, weight in groups])
        center, spread = values.mean(0), values.std(0) + _LEAST_DEVIATION
        scale = np.sqrt(gamma * weights / weights.sum()).astype(np.float32)
        return cls(center, spread, scale, _standard(values, center, spread).astype(np.float16))

    def __call__(self, points: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
        squares = np.einsum("ij,ij->i", points, points)[:, None] + np.einsum("ij,ij->i", landmarks, landmarks)
        return np.exp(2 * (points @ landmarks.T) - squares)

    def points(self, blocks: Blocks, rows: np.ndarray) -> np.ndarray:
        return _standard(_joined(blocks(rows)), self.center, self.spread) * self.weights


@dataclass(frozen=True, eq=False)
class KernelHead(Stored):
    """A row's scores are a linear function of its kernel values."""

    kernel: GaussianKernel
    coefficients: np.ndarray
    """float64 `[landmarks, width]`"""
    bias: np.ndarray

    def check(self) -> None:
        require_array("bias", self.bias, np.floating, None)
        landmarks = len(self.kernel.landmarks)
        require_array("coefficients", self.coefficients, np.floating, landmarks, len(self.bias))

    def check_sizes(self, values: int, width: int) -> None:
        """On loading: raise `Inconsistent` unless it takes `values` numbers and gives `width` scores."""
        require(self.kernel.landmarks.shape[1] == values, f"a kernel over {values} values")
        require(len(self.bias) == width, f"a head with {width} scores")

    @cached_property
    def _landmarks(self) -> np.ndarray:
        # Large coefficients cancel, so in float32 a score would depend on how BLAS splits the batch.
        return (self.kernel.landmarks * self.kernel.weights).astype(np.float64)

    def scores(self, blocks: Blocks, rows: int) -> np.ndarray:
        scores = np.empty((rows, len(self.bias)), np.float32)
        for part in _parts(rows):
            points = self.kernel.points(blocks, part).astype(np.float64)
            scores[part] = self.kernel(points, self._landmarks) @ self.coefficients + self.bias
        return scores


def head_seconds(job: Job, values: int, landmarks: int) -> float:
    """A rough cost of `fit_head` on rows of `values` numbers."""
    rows = len(job.features)
    count = _landmark_count(rows, landmarks)
    steps = len(job.cv.splits) * (_TYPICAL_PENALTIES * _SEARCH_STEPS + _FINAL_STEPS)
    mapping = 2 * rows * count * (values + count)
    solving = steps * 4 * rows * count * (job.task.width + _STEP_OVERHEAD)
    eigenvectors = 8 * count**3
    return ((mapping + solving) / job.workers.threads + eigenvectors) / _FLOPS


def fit_head(
    job: Job, blocks: Blocks, penalty: float | None, gamma: float, landmarks: int
) -> tuple[np.ndarray, KernelHead, list[float]]:
    """The out-of-fold scores, the mean of the splits that ship, and each one's penalty."""
    rows = len(job.features)
    chosen = np.random.default_rng(job.seed).permutation(rows)[: _landmark_count(rows, landmarks)]
    kernel = GaussianKernel.on(blocks, chosen, gamma)
    # With BLAS on one thread and blocks of a fixed size, no sum depends on the number of threads.
    with threadpool_limits(1, "blas"):
        points = kernel.landmarks * kernel.weights
        among = kernel(points, points)
        mean = among.mean(0)
        eigenvalues, axes = np.linalg.eigh(among - mean - mean[:, None] + mean.mean())
        kept = eigenvalues > _LEAST_EIGENVALUE
        basis = axes[:, kept] / np.sqrt(eigenvalues[kept])
        mapped = np.full((rows, basis.shape[1] + 1), _BIAS_FEATURE, np.float32)

        def fill(part: np.ndarray) -> None:
            job.deadline.check()
            mapped[part, 1:] = (kernel(kernel.points(blocks, part), points) - mean) @ basis

        job.workers.each(fill, _parts(rows))
        problem = _HeadProblem(job, mapped, np.einsum("ij,ij->j", mapped, mapped), penalty)
        oof_scores, fits = fit_splits(job, _fit_split, problem)
    weights = np.array([weights for weights, _ in fits], np.float64).mean(0)
    coefficients = basis @ weights[1:]
    head = KernelHead(kernel, coefficients, _BIAS_FEATURE * weights[0] - mean @ coefficients)
    return oof_scores, head, [penalty for _, penalty in fits]


@dataclass(frozen=True, eq=False)
class _HeadProblem:
    job: Job
    mapped: np.ndarray
    """float32 `[rows, axes]`, whose columns are nearly orthogonal."""
    squares: np.ndarray
    """The sum of squares of each column."""
    penalty: float | None

    def loss(self, scores: np.ndarray, rows: np.ndarray) -> tuple[float, np.ndarray]:
        """The summed log loss of `scores [rows, width]`, and its gradient."""
        truth, row_weights = self.job.task.truth(self.job.labels[rows]), self.job.weights_of(rows)
        loss, probabilities = self.job.task.link.loss(scores, truth, row_weights)
        return loss, weighed(probabilities - truth, row_weights)

    def solve(self, rows: np.ndarray, penalty: float, start: np.ndarray, steps: int) -> np.ndarray:
        """L-BFGS, on axes scaled by the curvature that the loss has at `start`."""
        from scipy.optimize import minimize

        errors = np.zeros((len(self.mapped), start.shape[1]), np.float32)
        link = self.job.task.link
        diagonal, coupling = link.curvature(link.probabilities((self.mapped @ start)[rows]))
        curvature = (
            weighed(diagonal - coupling**2, self.job.weights_of(rows)).mean() * len(rows) / len(self.mapped)
        )
        scale = (1 / np.sqrt(curvature * self.squares + penalty))[:, None]

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            self.job.deadline.check()
            weights = (flat.reshape(start.shape) * scale).astype(np.float32)
            loss, errors[rows] = self.loss((self.mapped @ weights)[rows], rows)
            gradient = ((errors.T @ self.mapped).T + penalty * weights) * scale
            return loss + penalty / 2 * np.square(weights).sum(dtype=float), gradient.ravel().astype(float)

        options = {"maxiter": steps, **_LBFGS_OPTIONS}
        found = minimize(objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options)
        return (found.x.reshape(start.shape) * scale).astype(np.float32)


def _fit_split(problem: _HeadProblem, split: Split) -> tuple[np.ndarray, tuple[np.ndarray, float]]:
    """Weaken the penalty for as long as that helps on an inner holdout, then fit all the training rows."""
    job = problem.job
    weights = np.zeros((problem.mapped.shape[1], job.task.width), np.float32)
    penalty, best = problem.penalty or _PENALTIES[0], np.inf
    inner = job.cv.inner(split.train_rows, _INNER_SHARE, job.seed)
    if problem.penalty is None and len(inner.validation_rows):
        for candidate in _PENALTIES:
            trial = problem.solve(inner.train_rows, candidate, weights, _SEARCH_STEPS)
            loss, _ = problem.loss(problem.mapped[inner.validation_rows] @ trial, inner.validation_rows)
            if loss >= best:
                break
            weights, penalty, best = trial, candidate, loss
    # Without a search, the last fit starts from zero and has further to go.
    steps = _FINAL_STEPS if best < np.inf else 2 * _FINAL_STEPS
    weights = problem.solve(split.train_rows, penalty, weights, steps)
    return problem.mapped[split.validation_rows] @ weights, (weights, penalty)


def _landmark_count(rows: int, most: int) -> int:
    return min(rows, most, max(_FEWEST_LANDMARKS, _MOST_CELLS // rows))


def _parts(rows: int) -> list[np.ndarray]:
    return [np.arange(start, min(rows, start + _ROWS_AT_ONCE)) for start in range(0, rows, _ROWS_AT_ONCE)]


def _joined(groups: list[tuple[np.ndarray, float]]) -> np.ndarray:
    return np.concatenate([part.reshape(len(part), -1) for part, _ in groups], axis=1, dtype=np.float32)


def _standard(values: np.ndarray, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.clip((values - center) / spread, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
