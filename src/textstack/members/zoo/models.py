"""Fitted zoo models as plain arrays, which outlive a scikit-learn version and predict without it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import sparse, special

from textstack.base.stored import Stored, require, require_array, require_indices
from textstack.tasks.weights import Weights, tally, weighed

LEAST_PROBABILITY = 1e-4
"""Trees and naive Bayes claim certainty. Unbounded log-odds would swamp any combiner."""
_LEAST_VARIANCE = 1e-30
"""Keeps Gaussian naive Bayes finite when every column is constant."""
_CELLS_AT_ONCE = 1 << 22
"""Bounds the memory for the kernel values and margins of a batch of rows."""
_HASHES = 2**30
"""A row's hash is below this, so that float64 sums its parts exactly."""


def log_probabilities(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.clip(probabilities, 0, 1) + LEAST_PROBABILITY)


class ZooModel(Stored):
    """One fitted model."""

    def check_use(self, columns: int, width: int) -> None:
        """On loading: raise `Inconsistent` unless it maps `columns` columns to `width` scores."""
        raise NotImplementedError

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        """`[rows, classes]` whose differences are log-odds or margins, for the classes that it was fitted on.

        A model fitted on several labels at once returns each label's log-odds.
        """
        raise NotImplementedError


def both_classes(scores: np.ndarray) -> np.ndarray:
    """Give a column to the first of two classes, which scikit-learn leaves out."""
    scores = scores.reshape(len(scores), -1)
    return np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores


_ACTIVATIONS = {
    "identity": lambda x: x,
    "logistic": special.expit,
    "tanh": np.tanh,
    "relu": lambda x: x * (x > 0),
}


@dataclass(frozen=True, eq=False)
class DenseLayers(ZooModel):
    """Dense layers. With only one, it is a linear model."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]
    activation: str = "identity"

    def check(self) -> None:
        require(self.activation in _ACTIVATIONS, "a known activation")
        require(len(self.weights) == len(self.biases) > 0, "biases for each of one or more layers")
        inputs = None
        for weights, biases in zip(self.weights, self.biases, strict=True):
            require_array("weights", weights, np.float32, inputs, None)
            outputs = weights.shape[1]
            # Without an intercept, some of scikit-learn's linear models have one 0 for all their classes.
            lone_zero = biases.shape == (1,) and biases[0] == 0
            require_array("biases", biases, np.floating, 1 if lone_zero else outputs)
            inputs = outputs

    def check_use(self, columns: int, width: int) -> None:
        require_array("a first layer", self.weights[0], np.float32, columns, None)
        outputs = self.weights[-1].shape[1]
        require(width == (2 if outputs == 1 else outputs), f"a last layer that scores {width} classes")

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        signal = (matrix @ self.weights[0]).astype(np.float64) + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            signal = _ACTIVATIONS[self.activation](signal) @ weights + biases
        return both_classes(signal)


def from_network(estimator: Any) -> DenseLayers:
    """A copy, so that training may go on."""
    weights = [layer.astype(np.float32) for layer in estimator.coefs_]
    return DenseLayers(weights, [layer.copy() for layer in estimator.intercepts_], estimator.activation)


def from_linear(estimator: Any) -> DenseLayers:
    weights = np.atleast_2d(estimator.coef_).T.astype(np.float32, order="C")
    return DenseLayers([weights], [np.atleast_1d(estimator.intercept_)])


@dataclass(frozen=True, eq=False)
class Bayes(ZooModel):
    """Naive Bayes: a class's log-likelihood is `x * linear + x^2 * quadratic`, summed over columns."""

    linear: np.ndarray
    quadratic: np.ndarray | None
    biases: np.ndarray

    def check(self) -> None:
        require_array("biases", self.biases, np.floating, None)
        require_array("linear", self.linear, np.floating, None, len(self.biases))
        if self.quadratic is not None:
            require_array("quadratic", self.quadratic, np.floating, *self.linear.shape)

    def check_use(self, columns: int, width: int) -> None:
        require_array("naive Bayes weights", self.linear, np.floating, columns, width)

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        matrix = matrix.astype(np.float64)
        joint = matrix @ self.linear + self.biases
        if self.quadratic is not None:
            joint += matrix.power(2) @ self.quadratic
        return log_probabilities(special.softmax(joint, axis=1))


def from_multinomial(estimator: Any) -> Bayes:
    return Bayes(
        estimator.feature_log_prob_.T.astype(np.float32, order="C"), None, estimator.class_log_prior_
    )


def fit_gaussian(
    matrix: sparse.csr_matrix, labels: np.ndarray, var_smoothing: float, weights: Weights = None
) -> Bayes:
    """What scikit-learn's `GaussianNB` learns, from sparse sums: it takes only a dense matrix."""
    position = np.unique(labels, return_inverse=True)[1]
    sizes = tally(position, weights)
    average = sparse.csr_matrix((weighed(1 / sizes[position], weights), (np.arange(len(labels)), position)))
    matrix = matrix.astype(np.float64)
    mean = (matrix.T @ average).toarray()
    square = (matrix.power(2).T @ average).toarray()
    prior = sizes / sizes.sum()
    widest = np.max(square @ prior - (mean @ prior) ** 2)
    variance = np.maximum(square - mean**2, 0) + max(var_smoothing * widest, _LEAST_VARIANCE)
    biases = np.log(prior) - np.sum(np.log(variance) + mean**2 / variance, axis=0) / 2
    return Bayes(mean / variance, -0.5 / variance, biases)


@dataclass(frozen=True, eq=False)
class SupportVectors(ZooModel):
    """A kernel machine for each pair of classes. A class scores its margin against its closest rival."""

    vectors: tuple[np.ndarray, np.ndarray, np.ndarray]
    """CSR data, indices and row starts, sorted by class."""
    counts: np.ndarray
    """The number of vectors of each class."""
    duals: np.ndarray
    """`[vectors, classes - 1]`: a vector's weight against each other class, as LIBSVM lays them out."""
    biases: np.ndarray
    kernel: Literal["linear", "poly", "rbf", "sigmoid"]
    gamma: float
    coef0: float
    degree: int

    def check(self) -> None:
        require_array("counts", self.counts, np.integer, None)
        classes = len(self.counts)
        require_array("duals", self.duals, np.floating, None, classes - 1)
        require_array("biases", self.biases, np.floating, classes * (classes - 1) // 2)
        vectors = len(self.duals)
        require_indices("counts", self.counts, vectors + 1)
        require(self.counts.sum() == vectors, "a class for each vector")
        require(0 <= self.degree <= np.iinfo(np.int32).max, "a degree that LIBSVM takes")

        # SciPy's compiled code trusts these, as a kernel would.
        data, indices, starts = self.vectors
        require_array("the vectors' values", data, np.float32, None)
        require_array("the vectors' columns", indices, np.signedinteger, len(data))
        require_array("the vectors' starts", starts, np.signedinteger, vectors + 1)
        in_turn = starts[0] == 0 and starts[-1] == len(data) and (starts[:-1] <= starts[1:]).all()
        require(in_turn, "the vectors to share out the values in turn")

    def check_use(self, columns: int, width: int) -> None:
        _, indices, _ = self.vectors
        require_indices("the vectors' columns", indices, columns)
        require(len(self.counts) == width, f"support vectors for {width} classes")

    def margins(self, matrix: sparse.csr_matrix) -> np.ndarray:
        """`[rows, classes, classes]`: how far one class is ahead of another."""
        classes = len(self.counts)
        vectors = sparse.csr_matrix(self.vectors, (len(self.duals), matrix.shape[1]), np.float64)
        cuts = np.cumsum(self.counts)[:-1]
        kernels = np.split(self._kernel(matrix.astype(np.float64), vectors), cuts, axis=1)
        by_class = zip(kernels, np.split(self.duals, cuts), strict=True)
        pulls = np.stack([kernel @ duals for kernel, duals in by_class], axis=1)
        first, second = np.triu_indices(classes, 1)
        margins = np.full((matrix.shape[0], classes, classes), np.inf)
        margins[:, first, second] = pulls[:, first, second - 1] + pulls[:, second, first] + self.biases
        margins[:, second, first] = -margins[:, first, second]
        return margins

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        step = max(1, _CELLS_AT_ONCE // (len(self.duals) + len(self.counts) ** 2))
        blocks = (matrix[start : start + step] for start in range(0, matrix.shape[0], step))
        return np.concatenate([self.margins(block).min(axis=2) for block in blocks])

    def _kernel(self, rows: sparse.csr_matrix, vectors: sparse.csr_matrix) -> np.ndarray:
        products = (rows @ vectors.T).toarray()
        if self.kernel == "rbf":
            row_norms = np.asarray(rows.power(2).sum(axis=1))
            vector_norms = np.asarray(vectors.power(2).sum(axis=1))
            return np.exp(self.gamma * (2 * products - row_norms - vector_norms.T))
        if self.kernel == "linear":
            return products
        shifted = self.gamma * products + self.coef0
        return shifted**self.degree if self.kernel == "poly" else np.tanh(shifted)


def from_svm(estimator: Any) -> SupportVectors:
    vectors = sparse.csr_matrix(estimator.support_vectors_, dtype=np.float32)
    # scikit-learn turns LIBSVM's signs round when there are two classes.
    sign = -1 if len(estimator.classes_) == 2 else 1
    return SupportVectors(
        vectors=(vectors.data, vectors.indices, vectors.indptr),
        counts=estimator.n_support_,
        duals=sign * estimator.dual_coef_.toarray().T,
        biases=sign * estimator.intercept_,
        kernel=estimator.kernel,
        gamma=float(estimator._gamma),
        coef0=estimator.coef0,
        degree=estimator.degree,
    )


@dataclass(frozen=True, eq=False)
class Guesses(ZooModel):
    """Uniform probabilities that are a hash of the row, so that they do not depend on its neighbours."""

    seed: int | None
    classes: int

    def check(self) -> None:
        require(self.seed is None or 0 <= self.seed < 2**32, "a seed of 32 bits")

    def check_use(self, columns: int, width: int) -> None:
        require(self.classes == width, f"guesses for {width} classes")

    def scores(self, matrix: sparse.csr_matrix) -> np.ndarray:
        # Unlike `default_rng`, this generator's stream is promised to stay the same in later NumPy versions.
        random = np.random.RandomState(self.seed)
        column_hashes = random.randint(_HASHES, size=matrix.shape[1])
        key = (matrix.astype(np.float64).sign() @ column_hashes) % _HASHES
        return log_probabilities(np.outer(key + 1, random.random_sample(self.classes)) % 1)
