"""Score textstack on a binary table by the protocol of the Shenzhen 2021 hazard contest's solution.

The protocol: five stratified folds shuffled with seed 2021, then the best F1 of the out-of-fold
probabilities over the thresholds 0.10, 0.15, ... 0.95. It picks the threshold on the rows that it scores,
so it is slightly optimistic: use it to compare with the published figure, and `cv_score` otherwise.

Other arguments go to `textstack train`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from processes import train
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from tasks import read

FOLD = "contest_fold"
THRESHOLDS = np.arange(10, 100, 5) / 100


def with_folds(table: pl.DataFrame, label: str) -> pl.DataFrame:
    labels = table[label].to_numpy()
    folds = np.empty(len(labels), np.int32)
    splitter = StratifiedKFold(5, shuffle=True, random_state=2021)
    for fold, (_, validation_rows) in enumerate(splitter.split(labels, labels)):
        folds[validation_rows] = fold
    return table.with_columns(pl.Series(FOLD, folds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path, help="a UTF-8 CSV or Parquet file")
    parser.add_argument("--label", default="label", help="its positive class is the one that sorts last")
    parser.add_argument("--out", type=Path, help="keep the model in this folder")
    args, passed_on = parser.parse_known_args()

    table = read(args.data)
    classes = table[args.label].unique().sort()
    if len(classes) != 2 or classes.has_nulls():
        parser.error(f'"{args.label}" must have two values and none missing')
    positive = str(classes[-1])

    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "train.parquet"), args.out or Path(scratch, "model")
        with_folds(table, args.label).write_parquet(data)
        options = ["--metric", "f1", "--positive", positive, "--fold-column", FOLD, *passed_on]
        start = time.perf_counter()
        summary, _ = train(data, args.label, model, *options, quiet=False)
        whole = time.perf_counter() - start
        oof = pl.read_csv(model / "oof.csv", infer_schema=False)

    truth = (oof[args.label] == positive).to_numpy()
    scores = oof[f"p_{positive}"].cast(pl.Float64).to_numpy()
    best, threshold = max((f1_score(truth, scores >= cut), cut) for cut in THRESHOLDS)
    print(
        f"F1 {best:.4f} at threshold {threshold:.2f} on {len(truth):,} rows; "
        f"AUC {roc_auc_score(truth, scores):.4f}; cv_score {summary['cv_score']:.4f}; "
        f"trained in {summary['seconds']:.1f} s (whole command {whole:.1f} s)"
    )


if __name__ == "__main__":
    main()
