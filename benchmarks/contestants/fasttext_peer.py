"""fastText: autotuned on a holdout, then refitted on all rows with the settings that it found."""

import re
import resource
import string
from pathlib import Path
from typing import Any

import fasttext
import numpy as np
import polars as pl
from tasks import Task, read

TUNING_SECONDS = 30
HOLDOUT = 0.15
# With 2 threads, training often stops with "Encountered NaN".
THREADS = 10
# Autotune tries matrices of up to 40 GB. It skips those that it cannot allocate, but without a limit
# Linux grants them and then runs out of memory.
MEMORY_BYTES = 8 << 30
TUNED = ("lr", "dim", "epoch", "wordNgrams", "minn", "maxn", "bucket")
PREFIX = "__label__"

_PUNCTUATION = (
    re.escape(string.punctuation) + "\u00a1-\u00bf\u2010-\u2bff\u3001-\u303f\uff01-\uff0f\uff1a-\uff20"
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\U0001f000-\U0001faff"
_TOKEN = re.compile(rf"[^\s{_PUNCTUATION}{_UNSPACED}]+|\S")


class Contestant:
    def __init__(self, task: Task, scratch: Path) -> None:
        self.task, self.scratch = task, scratch

    def _lines(self, table: pl.DataFrame) -> list[str]:
        columns = [table[name].cast(pl.String).fill_null("").to_list() for name in self.task.text]
        return [" ".join(_TOKEN.findall(" ".join(cells).lower())) for cells in zip(*columns, strict=True)]

    def _write(self, name: str, lines: list[str]) -> str:
        (self.scratch / name).write_text("".join(lines), "utf-8")
        return str(self.scratch / name)

    def fit(self) -> dict[str, Any]:
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        table = read(self.task.train).sample(fraction=1, shuffle=True, seed=0)
        self.classes = self.task.classes(table)
        labels = self.task.encode(table[self.task.label], self.classes)
        lines = [f"{PREFIX}{label} {text}\n" for label, text in zip(labels, self._lines(table), strict=True)]
        validation_size = int(HOLDOUT * len(lines))
        tuned = fasttext.train_supervised(
            self._write("train.txt", lines[validation_size:]),
            autotuneValidationFile=self._write("validation.txt", lines[:validation_size]),
            autotuneDuration=TUNING_SECONDS,
            thread=THREADS,
            verbose=0,
        ).f.getArgs()
        settings = {name: getattr(tuned, name) for name in TUNED} | {"loss": tuned.loss.name}
        everything = self._write("all.txt", lines)
        self.model = fasttext.train_supervised(everything, thread=THREADS, verbose=0, **settings)
        return {"details": settings}

    def load(self) -> None:
        self.names = {f"{PREFIX}{position}": name for position, name in enumerate(self.classes)}

    def predict(self, table: pl.DataFrame) -> Any:
        labels, probabilities = self.model.predict(self._lines(table))
        names = np.array([self.names[best] for (best,) in labels])
        if self.task.metric != "auc":
            return names
        top = np.concatenate(probabilities)
        return np.where(names == self.classes[-1], top, 1 - top)
