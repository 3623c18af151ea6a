"""What the classifier and the regressor share: fitting, reporting, saving and pickling."""

import copy
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from textstack.audit.alarms import warn_of_findings
from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.placement import workers_for
from textstack.base.progress import Deadline, Reporter
from textstack.estimators import arguments
from textstack.model.model import Model
from textstack.report import Report, render
from textstack.schema.frames import as_labels
from textstack.tasks.label_columns import columns_named_by
from textstack.training.dataset import make_dataset
from textstack.training.run import Run
from textstack.training.train import train

_ROLE_OPTIONS = ("text", "category", "number", "date", "ignore", "use", "id")
_COLUMN_OPTIONS = (*_ROLE_OPTIONS, "pair", "weight", "group", "fold_column", "order_by")


class TextEstimator(BaseEstimator):
    """A subclass lists its parameters in `__init__`, which is where scikit-learn reads them."""

    verbose: bool
    pickle_rows: bool
    run_: Run | None
    """It holds the training rows. None once a pickle has left them out."""

    def _store(self, parameters: dict[str, Any]) -> None:
        # A copy, because a debugger changes `locals()` while it is being read.
        for name, value in dict(parameters).items():
            if name != "self":
                setattr(self, name, value)

    def _options(self) -> Options:
        values = self.get_params(deep=False)
        del values["verbose"], values["pickle_rows"]
        if isinstance(values["members"], str):
            values["members"] = values["members"].split(",")
        return Options.of(values)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """`y` is the labels, or names the column or columns of `X` that hold them.

        `sample_weight` and `groups` have a value for each row, and act as the columns `weight` and `group`.
        """
        options, reporter = self._options(), _reporter(self.verbose)
        deadline = Deadline.after(options.time_limit)
        given = arguments.training_frame(X)
        names = columns_named_by(y, given)
        frame, label = arguments.split_label(given, y)
        features = frame.columns if names else given.columns
        if options.label_separator is None:
            label = arguments.with_pandas_order(label, X, y)
        options = replace(options, label=tuple(names) or (label.name,))
        if arguments.is_array(X):
            options = _for_array(frame, options)
        frame, options = _with_row_values(frame, options, sample_weight, groups)
        with workers_for(options.threads, options.cluster, reporter) as workers:
            dataset = make_dataset(frame, label, options, reporter, classes_only=True)
            run = train(dataset, options, reporter, workers, deadline)
        warn_of_findings(run, None, reporter)
        self._keep_results(run)
        self._keep_features(X, features)
        return self

    def _keep_results(self, run: Run) -> None:
        facts = run.model.facts
        self.run_ = run
        self.model_ = run.model
        self.cv_score_ = facts["cv_score"]
        self.cv_interval_ = facts["cv_interval"]
        self.beats_guessing_ = facts["beats_guessing"]
        self.member_scores_ = {name: each["score"] for name, each in facts["members"].items()}
        self.columns_ = run.model.columns
        self.warnings_ = run.warnings

    def _keep_features(self, X: Any, names: list[str]) -> None:
        self.n_features_in_ = len(names)
        if arguments.has_column_names(X):
            self.feature_names_in_ = np.array(names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def evaluate(self, X: Any, y: Any = None) -> dict[str, Any]:
        """What `textstack evaluate` gives. Without `y`, the label is in `X` under its training name."""
        model, frame = self._fitted(), self._frame(X)
        return model.evaluate(frame, None if y is None else arguments.split_label(frame, y)[1])

    def out_of_fold(self) -> pl.DataFrame:
        """The content of `oof.csv`."""
        return pl.concat(self._run_for("out_of_fold").out_of_fold())

    def report(self) -> Report:
        """The page that `textstack train` writes. A notebook shows it, and `.save(path)` writes it."""
        return Report(render(self._run_for("report")))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model folder, for `load` and the command line."""
        model = self._fitted()
        if self.run_ is None:
            model.save(folder)
        else:
            with self.run_.saving(Path(folder)):
                pass

    def _fitted(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    def _run_for(self, method: str) -> Run:
        self._fitted()
        if self.run_ is None:
            raise TextstackError(
                f"{method}() needs the training rows, which were left out when this estimator was pickled. "
                "Call it before pickling, or keep the rows with pickle_rows=True."
            )
        return self.run_

    def _frame(self, X: Any) -> pl.DataFrame:
        """Rows to predict. A table's columns are found by name, but an array's only by position."""
        self._fitted()
        frame = arguments.input_frame(X)
        by_position = arguments.is_array(X) and not hasattr(self, "feature_names_in_")
        if by_position and frame.width != self.n_features_in_:
            raise TextstackError(
                f"X has {frame.width} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Reshape your data to the columns of training."
            )
        return frame

    def _to_score(self, X: Any, y: Any, sample_weight: Any) -> tuple[np.ndarray, np.ndarray, Any]:
        """The encoded labels, the predictions and the weights, if any, of the rows that have a label."""
        model, frame = self._fitted(), self._frame(X)
        encoded = model.task.encode(arguments.split_label(frame, y)[1])
        rows = encoded.scored_rows(model.task.label)
        weights = None if sample_weight is None else arguments.as_weights(sample_weight, len(rows))[rows]
        if weights is not None and not weights.any():
            raise TextstackError("Every row with a label has the weight 0, so there is nothing to score.")
        return encoded.labels[rows], model.answer_table(frame, reporter=Reporter()).predicted[rows], weights

    def __getstate__(self) -> dict[str, Any]:
        """Unless `pickle_rows`, without the training rows, or the warnings, which may quote their cells."""
        state = dict(super().__getstate__())
        if self.pickle_rows or state.get("run_") is None:
            return state
        stand_in = "Training gave warnings. They may quote cells, so only pickle_rows=True pickles them."
        warnings = [stand_in] if self.warnings_ else []
        model = replace(self.model_, facts=self.model_.facts | {"warnings": warnings})
        return state | {"run_": None, "model_": model, "warnings_": warnings}

    # Copies would otherwise be made through `__getstate__`, and lose the rows too.

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        other.__dict__.update(copy.deepcopy(vars(self), memo))
        return other

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # `one_d_array` stays off, as for scikit-learn's vectorizers: its checks take that to mean only 1-D.
        tags.input_tags.string = tags.input_tags.allow_nan = tags.input_tags.dict = True
        return tags


def _for_array(frame: pl.DataFrame, options: Options) -> Options:
    """In a matrix of numbers every column is a feature, as scikit-learn has it, unless options say more."""
    numeric = all(dtype.is_numeric() for dtype in frame.dtypes)
    if numeric and not any(getattr(options, name) for name in _COLUMN_OPTIONS):
        return replace(options, number=tuple(frame.columns))
    return options


def _with_row_values(
    frame: pl.DataFrame, options: Options, sample_weight: Any, groups: Any
) -> tuple[pl.DataFrame, Options]:
    """The weights and the groups as columns that the options name, and that are not learnt from."""
    if sample_weight is not None:
        if options.weight is not None:
            raise TextstackError(f'Both sample_weight and weight="{options.weight}" give weights. Keep one.')
        weights = arguments.as_weights(sample_weight, frame.height)
        frame = arguments.with_side_column(frame, pl.Series("sample_weight", weights))
        options = replace(options, weight=frame.columns[-1], ignore=(*options.ignore, frame.columns[-1]))
    if groups is not None:
        if len(groups) != frame.height:
            raise TextstackError(f"There are {frame.height:,} rows but {len(groups):,} groups.")
        frame = arguments.with_side_column(frame, as_labels(groups).alias("group"))
        options = replace(options, group=frame.columns[-1], ignore=(*options.ignore, frame.columns[-1]))
    return frame, options


def _reporter(verbose: bool) -> Reporter:
    if not verbose:
        return Reporter()
    from textstack.cli.display import Display

    return Display()
