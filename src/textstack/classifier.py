"""The scikit-learn estimator."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from textstack.audit.alarms import warn_of_findings
from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.placement import workers_for
from textstack.base.progress import Deadline, Reporter
from textstack.explanations import Explanations, explain
from textstack.report import Report, render
from textstack.schema.frames import as_frame, as_labels, distinct_names, find_column, without
from textstack.training.dataset import make_dataset
from textstack.training.train import train


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Cross-validates several models on a table of text, stacks them and tunes the decision.

    The parameters are the options of `textstack train`, with underscores: see docs/options.md.
    After `fit`: `model_`, `classes_`, `cv_score_`, `cv_interval_`, `beats_guessing_`, `member_scores_`,
    `columns_` and `warnings_`.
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
    ) -> None:
        # A copy, because a debugger changes `locals()` while it is being read.
        for name, value in dict(locals()).items():
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Any, y: Any, groups: Any = None) -> "TextClassifier":
        """`y` is the labels, or the name of the column of `X` that holds them. `groups` is as `group`."""
        values = self.get_params(deep=False)
        reporter = _reporter(values.pop("verbose"))
        if isinstance(values["members"], str):
            values["members"] = values["members"].split(",")
        deadline = Deadline.after(Options.of(values).time_limit)
        frame = as_frame(X)
        label = frame.get_column(find_column(y, frame.columns)) if isinstance(y, str) else as_labels(y)
        if label.name in frame.columns and frame.get_column(label.name).equals(label):
            frame = without(frame, label.name)
        if groups is not None:
            if len(groups) != frame.height:
                raise TextstackError(f"There are {frame.height:,} rows but {len(groups):,} groups.")
            values["group"] = distinct_names([*frame.columns, "group"])[-1]
            values["ignore"] = [*Options.of(values).ignore, values["group"]]
            frame = pl.DataFrame([*frame.get_columns(), as_labels(groups).alias(values["group"])])
        options = Options.of(values | {"label": label.name})
        with workers_for(options.threads, options.cluster, reporter) as workers:
            dataset = make_dataset(frame, label, options, reporter, classes_only=True)
            self.run_ = train(dataset, options, reporter, workers, deadline)
        warn_of_findings(self.run_, None, reporter)
        self.model_ = self.run_.model
        self.classes_ = self.model_.classes_
        self.cv_score_ = self.model_.facts["cv_score"]
        self.cv_interval_ = self.model_.facts["cv_interval"]
        self.beats_guessing_ = self.model_.facts["beats_guessing"]
        self.member_scores_ = {name: facts["score"] for name, facts in self.model_.facts["members"].items()}
        self.columns_ = self.model_.columns
        self.warnings_ = reporter.warnings
        self._indicators = isinstance(getattr(label.dtype, "inner", None), pl.Enum)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[rows, classes]`, in the order of `classes_`."""
        return self._fitted().predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Labels by the tuned rule, in the form of `y`: a 0/1 matrix, lists or joined text if it was."""
        model = self._fitted()
        if self._indicators:
            return model.answer_table(X).predicted.astype(np.int64)
        return model.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy, as for every scikit-learn classifier. `evaluate` gives the other metrics."""
        if sample_weight is not None:
            return float(super().score(X, y, sample_weight))
        return self.evaluate(X, y)["scores"]["accuracy"]

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        return self._fitted().evaluate(X, y)

    def explain(
        self, X: Any, of: Any = None, *, member: str | None = None, method: str = "auto"
    ) -> Explanations:
        """Which spans and columns of each row pushed its prediction, or pushed towards the class `of`."""
        return explain(self._fitted(), X, of, member=member, method=method)

    def out_of_fold(self) -> pl.DataFrame:
        """The content of `oof.csv`."""
        self._fitted()
        return pl.concat(self.run_.out_of_fold())

    def report(self) -> Report:
        """The page that `textstack train` writes. A notebook shows it, and `.save(path)` writes it."""
        self._fitted()
        return Report(render(self.run_))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model folder, for `load` and the command line."""
        self._fitted()
        with self.run_.saving(Path(folder)):
            pass

    def _fitted(self) -> Any:
        check_is_fitted(self, "model_")
        return self.model_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.one_d_array = True
        tags.classifier_tags.multi_label = True
        return tags


def _reporter(verbose: bool) -> Reporter:
    if not verbose:
        return Reporter()
    from textstack.cli.display import Display

    return Display()
