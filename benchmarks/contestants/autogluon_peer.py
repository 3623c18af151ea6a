"""AutoGluon's TabularPredictor: the default preset under a time limit, with the text columns declared."""

from pathlib import Path
from typing import Any

# AutoGluon imports its learners while it trains, and imports are not timed for anyone.
import catboost  # noqa: F401
import lightgbm  # noqa: F401
import numpy as np
import polars as pl
import torch  # noqa: F401
import xgboost  # noqa: F401
from autogluon.common.features.feature_metadata import FeatureMetadata
from autogluon.features.generators import AutoMLPipelineFeatureGenerator
from autogluon.tabular import TabularPredictor
from sklearn.feature_extraction.text import CountVectorizer
from tasks import Task, read

TIME_LIMIT = 180
METRICS = {"auc": "roc_auc", "f1": "f1", "macro-f1": "f1_macro", "accuracy": "accuracy"}


class Contestant:
    def __init__(self, task: Task, scratch: Path) -> None:
        self.task, self.scratch = task, scratch

    def fit(self) -> dict[str, Any]:
        task = self.task
        table = read(task.train)
        self.classes = task.classes(table)
        self.columns = [*task.text, *task.other_columns(table)]
        frame = self._frame(table)
        types = FeatureMetadata.from_df(frame)
        undeclared = [name for name in task.text if "text" not in types.get_feature_types_special(name)]
        types = types.add_special_types({name: ["text"] for name in undeclared})
        frame[task.label] = task.encode(table[task.label], self.classes)
        # Apart from the analyzer, these are the settings of AutoGluon's own word vectoriser.
        characters = CountVectorizer(
            analyzer="char", ngram_range=(1, 3), min_df=30, max_features=10_000, dtype=np.uint8
        )
        vectorizer = characters if task.written_in("zh", "ja", "th") else None
        self.model = TabularPredictor(
            task.label, task.kind, METRICS[task.metric], path=str(self.scratch / "model"), verbosity=1
        ).fit(
            frame,
            time_limit=TIME_LIMIT,
            feature_metadata=types,
            feature_generator=AutoMLPipelineFeatureGenerator(vectorizer=vectorizer),
            excluded_model_types=["FASTAI"],
        )
        return {"details": {"models": self.model.model_names()}}

    def _frame(self, table: pl.DataFrame) -> Any:
        return table.select(self.columns).with_columns(pl.col(self.task.text).fill_null("")).to_pandas()

    def load(self) -> None:
        self.model.persist()

    def predict(self, table: pl.DataFrame) -> Any:
        if self.task.metric == "auc":
            return self.model.predict_proba(self._frame(table))[1].to_numpy()
        return np.array(self.classes)[self.model.predict(self._frame(table)).to_numpy()]
