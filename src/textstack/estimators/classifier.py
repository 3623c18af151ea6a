"""The scikit-learn estimator for classes, sets of labels and grades."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import ClassifierMixin

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.estimators.base import TextEstimator
from textstack.explanations import Explanations, explain
from textstack.tasks.learn import learn_task
from textstack.training.run import Run


class TextClassifier(ClassifierMixin, TextEstimator):
    """Cross-validates several models on a table of text, stacks them and tunes the decision.

    The parameters are the options of `textstack train`, with underscores: see docs/options.md.
    docs/python.md has `verbose`, `pickle_rows` and the attributes that `fit` sets.
    """

    def __init__(
        self,
        *,
        task: str | None = None,
        metric: str | None = None,
        preset: str = "standard",
        time_limit: float | None = None,
        members: Any = None,
        combiner: Any = "auto",
        encoder: str | None = None,
        no_cascade: bool = False,
        tune: int = 0,
        distill: str | None = None,
        positive: Any = None,
        label_separator: str | None = None,
        empty: str | None = None,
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
        options = super()._options()
        # Asked of a stand-in label, because the real one may be words, which a regression would refuse first.
        if not learn_task(pl.Series("label", [0, 1]), kind=options.task, metric=options.metric).classes:
            asked = f'task="{options.task}"' if options.task else f'metric="{options.metric}"'
            raise TextstackError(
                f"{asked} asks for a number, and TextClassifier predicts classes. Use TextRegressor, or "
                'task="ordinal" for grades.'
            )
        return options

    def _keep_results(self, run: Run) -> None:
        super()._keep_results(run)
        self.classes_ = run.model.classes_

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[rows, classes]`, in the order of `classes_`."""
        return self._fitted().predict_proba(self._frame(X))

    def predict(self, X: Any) -> np.ndarray:
        """Labels by the tuned rule, in the form of `y`: a 0/1 matrix, lists or joined text if it was."""
        return self._fitted().predict(self._frame(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as for every scikit-learn classifier. `evaluate` gives the other metrics."""
        if sample_weight is None:
            return self.evaluate(X, y)["scores"]["accuracy"]
        labels, predicted, weights = self._to_score(X, y, sample_weight)
        return float(np.average(self.model_.task.right(labels, predicted), weights=weights))

    def explain(
        self, X: Any, of: Any = None, *, member: str | None = None, method: str = "auto"
    ) -> Explanations:
        """Which spans and columns of each row pushed its prediction, or pushed towards the class `of`."""
        return explain(self._fitted(), X, of, member=member, method=method)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
