"""On a random split of a table with a number to predict: the intervals' coverage, and the time of training.

The time is set against that of a binary label on the same rows: whether the number is above its median.
"""

import argparse
import statistics
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from tasks import read

from textstack import TextClassifier, TextRegressor, TextstackWarning

TEST_SHARE = 0.3
COVERAGE = 0.9


def seconds(estimator: Any, rows: pl.DataFrame, labels: np.ndarray) -> float:
    start = time.perf_counter()
    estimator.fit(rows, labels)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a UTF-8 CSV or Parquet file")
    parser.add_argument("--label", required=True)
    parser.add_argument("--splits", type=int, default=5)
    args = parser.parse_args()

    warnings.simplefilter("ignore", TextstackWarning)
    table = read(args.data)
    rows, numbers = table.drop(args.label), table[args.label].cast(pl.Float64).to_numpy()
    high = numbers >= np.median(numbers)
    for preset in ("fast", "standard"):
        # The first fits load the kernels.
        TextRegressor(preset=preset).fit(rows[:500], numbers[:500])
        TextClassifier(preset=preset).fit(rows[:500], high[:500])
        ratios, covered = [], []
        for seed in range(args.splits):
            test, train = np.split(
                np.random.default_rng(seed).permutation(len(rows)), [int(TEST_SHARE * len(rows))]
            )
            regressor = TextRegressor(preset=preset)
            binary_seconds = seconds(TextClassifier(preset=preset), rows[train], high[train])
            ratios.append(seconds(regressor, rows[train], numbers[train]) / binary_seconds)
            low, top = regressor.predict_interval(rows[test], COVERAGE).T
            covered.append(np.mean((low <= numbers[test]) & (numbers[test] <= top)))
        shares = ", ".join(f"{share:.1%}" for share in covered)
        print(f"{preset}: {statistics.median(ratios):.2f} times a binary label's time; covered {shares}")


if __name__ == "__main__":
    main()
