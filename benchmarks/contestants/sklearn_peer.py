"""TF-IDF on words and characters, vectorised once, and a linear model with its penalty cross-validated."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from joblib import parallel_config
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from tasks import Task, read

SCORERS = {"auc": "roc_auc", "f1": "f1", "macro-f1": "f1_macro", "accuracy": "accuracy"}
PENALTIES = [0.03, 0.1, 0.3, 1]
RIDGE_PENALTIES = [0.3, 1, 3, 10]
CORES = 2


def best_threshold(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, thresholds = precision_recall_curve(truth, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return thresholds[f1[:-1].argmax()]


class Contestant:
    def __init__(self, task: Task, scratch: Path) -> None:
        self.task = task

    def fit(self) -> dict[str, Any]:
        task = self.task
        table = read(task.train)
        self.classes = np.array(task.classes(table))
        labels = task.encode(table[task.label], self.classes.tolist())
        characters = (1, 3) if task.written_in("zh", "ja", "ko") else (1, 5)
        self.encoders: list[tuple[Any, Any]] = [
            (column, TfidfVectorizer(analyzer=analyzer, ngram_range=sizes, min_df=2, sublinear_tf=True))
            for column in task.text
            for analyzer, sizes in (("word", (1, 2)), ("char", characters))
        ]
        if others := task.other_columns(table):
            self.encoders.append((others, OneHotEncoder(handle_unknown="ignore")))
        features = self._features(table, "fit_transform")
        # liblinear releases the GIL, and worker processes would add their imports to the time.
        with parallel_config("threading", n_jobs=CORES):
            if task.kind in ("ordinal", "regression"):
                self._fit_ridge(features, labels)
            else:
                self._fit_svm(features, labels)
        return {}

    def _fit_ridge(self, features: sparse.csr_matrix, labels: np.ndarray) -> None:
        folds = KFold(5, shuffle=True, random_state=0)
        search = GridSearchCV(Ridge(), {"alpha": RIDGE_PENALTIES}, scoring="neg_mean_squared_error", cv=folds)
        self.model = search.fit(features, labels).best_estimator_
        if self.task.kind == "ordinal":
            # Cut so that each grade keeps its share of the rows.
            shares = np.cumsum(np.bincount(labels))[:-1] / len(labels)
            self.thresholds = np.quantile(cross_val_predict(self.model, features, labels, cv=folds), shares)

    def _fit_svm(self, features: sparse.csr_matrix, labels: np.ndarray) -> None:
        metric, multilabel = self.task.metric, self.task.kind == "multilabel"
        folds = (KFold if multilabel else StratifiedKFold)(5, shuffle=True, random_state=0)
        if multilabel:
            self.model = OneVsRestClassifier(LinearSVC(C=0.1, random_state=0)).fit(features, labels)
        else:
            svm = LinearSVC(class_weight="balanced" if metric == "macro-f1" else None, random_state=0)
            search = GridSearchCV(svm, {"C": PENALTIES}, scoring=SCORERS[metric], cv=folds)
            self.model = search.fit(features, labels).best_estimator_
        if multilabel or metric == "f1":
            oof_scores = cross_val_predict(self.model, features, labels, cv=folds, method="decision_function")
            columns = zip(np.atleast_2d(labels.T), np.atleast_2d(oof_scores.T), strict=True)
            self.thresholds = np.array([best_threshold(truth, scores) for truth, scores in columns])

    def _features(self, table: pl.DataFrame, method: str) -> sparse.csr_matrix:
        cells = table.cast(pl.String).fill_null("")
        blocks = [getattr(encoder, method)(cells[columns].to_numpy()) for columns, encoder in self.encoders]
        return sparse.hstack(blocks, format="csr")

    def load(self) -> None:
        pass

    def predict(self, table: pl.DataFrame) -> Any:
        features = self._features(table, "transform")
        if self.task.kind == "regression":
            return self.model.predict(features)
        if self.task.kind == "ordinal":
            return self.classes[np.searchsorted(self.thresholds, self.model.predict(features))]
        if self.task.metric == "auc":
            return self.model.decision_function(features)
        if self.task.kind == "multilabel":
            return [self.classes[row] for row in self.model.decision_function(features) >= self.thresholds]
        if self.task.metric == "f1":
            return self.classes[(self.model.decision_function(features) >= self.thresholds).astype(int)]
        return self.classes[self.model.predict(features)]
