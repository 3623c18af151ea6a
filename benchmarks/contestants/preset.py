"""A textstack preset, trained by the command and told only the file, the label and the metric."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from processes import train_warm
from tasks import SEPARATOR, Task, read

import textstack


class Contestant:
    def __init__(self, task: Task, scratch: Path, *options: str) -> None:
        self.task, self.folder, self.options = task, scratch / "model", options

    def fit(self) -> dict[str, Any]:
        task = self.task
        separator = ["--label-separator", SEPARATOR] if task.kind == "multilabel" else []
        options = ["--metric", task.metric, *separator, *self.options]
        summary, process = train_warm(task.train, task.label, self.folder, *options)
        return {
            "train_seconds": summary["seconds"],
            "peak_mb": process.peak_mb,
            "cv_score": summary["cv_score"],
            "details": {"command_seconds": process.seconds, "options": self.options, **summary},
        }

    def load(self) -> None:
        self.model = textstack.load(self.folder)
        if self.task.metric == "auc":
            last = self.task.classes(read(self.task.train))[-1]
            self.positive = [str(name) for name in self.model.classes].index(last)

    def predict(self, table: pl.DataFrame) -> Any:
        if self.task.metric == "auc":
            return np.asarray(self.model.predict_proba(table))[:, self.positive]
        return self.model.predict(table)
