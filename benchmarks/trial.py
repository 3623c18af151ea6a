"""One contestant on one task, in a process of its own. run.py starts it."""

import argparse
import datetime
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from contestants import PEERS
from processes import machine, megabytes
from results import Result, Results
from tasks import SEPARATOR, Task, load_tasks, read

REPEAT_SECONDS = 2
BATCH_PASSES = 5
SINGLE_ROWS = 200
"""More of each steadies the median times, and lengthens the trial."""


def median_seconds(predict: Callable[[pl.DataFrame], Any], tables: Iterable[pl.DataFrame]) -> float:
    """The median time of a call, over as many of the tables as fit in `REPEAT_SECONDS`, and at least one."""
    times: list[float] = []
    for table in tables:
        start = time.perf_counter()
        predict(table)
        times.append(time.perf_counter() - start)
        if sum(times) > REPEAT_SECONDS:
            break
    return statistics.median(times)


def encoded(task: Task, predicted: Any, classes: list[str]) -> np.ndarray:
    if task.metric == "auc" or task.kind == "regression":
        return np.asarray(predicted, np.float64)
    cells = [SEPARATOR.join(row) if isinstance(row, list | np.ndarray) else str(row) for row in predicted]
    positions = task.encode(pl.Series(cells), classes)
    if (positions < 0).any():
        sys.exit(f"The prediction {predicted[positions.argmin()]!r} is not spelt like any of {classes}.")
    return positions


def run(task: Task, name: str, options: list[str], scratch: Path, results: Results) -> None:
    if name in PEERS:
        contestant = import_module(f"contestants.{name}_peer").Contestant(task, scratch)
    else:
        contestant = import_module("contestants.preset").Contestant(task, scratch, "--preset", name, *options)

    start = time.perf_counter()
    reported = contestant.fit()
    training = {
        "train_seconds": time.perf_counter() - start,
        "peak_mb": megabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss),
    } | reported

    test = read(task.test)
    rows = test.drop(task.label)
    contestant.load()
    # This first call also warms the model for the timed ones.
    classes = task.classes(read(task.train))
    predicted = encoded(task, contestant.predict(rows), classes)
    batch_seconds = median_seconds(contestant.predict, [rows] * BATCH_PASSES)
    singles = [rows[row : row + 1] for row in range(0, len(rows), max(1, len(rows) // SINGLE_ROWS))]
    contestant.predict(singles[-1])
    row_seconds = median_seconds(contestant.predict, singles)

    # Imported late, to keep scikit-learn out of the peak memory of contestants that do without it.
    from scoring import METRICS

    truth = task.encode(test[task.label], classes)
    result = Result(
        task=task.name,
        contestant=name,
        metric=task.metric,
        score=float(METRICS[task.metric](truth, predicted)),
        rows_per_second=len(rows) / batch_seconds,
        row_seconds=row_seconds,
        machine=machine(),
        date=datetime.date.today().isoformat(),
        **training,
    )
    results.save(result, truth, predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the folder with tasks.toml")
    parser.add_argument("task")
    parser.add_argument("contestant")
    parser.add_argument("results", type=Path, help="where results accumulate")
    parser.add_argument("options", nargs=argparse.REMAINDER, help="for textstack train")
    args = parser.parse_args()
    task = load_tasks(args.folder)[args.task]
    with tempfile.TemporaryDirectory() as scratch:
        run(task, args.contestant, args.options, Path(scratch), Results(args.results))


if __name__ == "__main__":
    main()
