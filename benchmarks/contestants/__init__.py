"""What the benchmark compares.

Each module has a class `Contestant(task, scratch)` with:

- `fit()`: open the task's train file and train. It returns what it knows better than a stopwatch around
  the call does, as fields of `results.Result`.
- `load()`: get ready to predict.
- `predict(table)`: for AUC, a score for the class that sorts last; otherwise the labels or numbers
  (multi-label: a list of labels for each row, or the labels joined).
"""

from tasks import Task

PRESETS = ("fast", "standard", "deep", "best")
PEERS = ("sklearn", "fasttext", "autogluon")


def can_run(name: str, task: Task) -> bool:
    return task.kind in ("binary", "multiclass") or name not in ("fasttext", "autogluon")
