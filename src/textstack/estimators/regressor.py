"""The scikit-learn estimator for a number."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from textstack.base.options import Options
from textstack.estimators.base import TextEstimator
from textstack.explanations import Explanations, explain


class TextRegressor(RegressorMixin, TextEstimator):
    """Cross-validates several models of a number on a table of text, and stacks them.

    The parameters are those of `TextClassifier` that are not about classes.
    """

    def __init__(
        self,
        *,
        metric: str | None = None,
        preset: str = "standard",
        time_limit: float | None = None,
        members: Any = None,
        combiner: Any = "auto",
        encoder: str | None = None,
        no_cascade: bool = False,
        tune: int = 0,
        distill: str | None = None,
        text: Any = None,
        category: Any = None,
        number: Any = None,
        date: Any = None,
        ignore: Any = None,
        use: Any = None,
        id: str | None = None,
        pair: Any = None,
        weight: str | None = None,
        folds: int = 5,
        repeats: int | None = None,
        holdout: float | None = None,
        group: str | None = None,
        fold_column: str | None = None,
        order_by: str | None = None,
        seed: int = 0,
        threads: int | None = None,
        cluster: str | None = None,
        verbose: bool = False,
        pickle_rows: bool = False,
    ) -> None:
        self._store(locals())

    def _options(self) -> Options:
        return replace(super()._options(), task="regression")

    def predict(self, X: Any) -> np.ndarray:
        """float64 `[rows]`, within the range of the training labels."""
        return self._fitted().predict(self._frame(X))

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """float64 `[rows, 2]`: a low and a high bound, between which this share of the true numbers lie."""
        return self._fitted().predict_interval(self._frame(X), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², as for every scikit-learn regressor. `evaluate` gives the other metrics."""
        labels, predicted, weights = self._to_score(X, y, sample_weight)
        return float(r2_score(labels, predicted, sample_weight=weights))

    def explain(self, X: Any, *, member: str | None = None, method: str = "auto") -> Explanations:
        """Which spans and columns of each row pushed its prediction up or down."""
        return explain(self._fitted(), X, member=member, method=method)
