"""Flip some of a task's training labels, and compare the audit's ranking of them with cleanlab's.

cleanlab gets out-of-fold probabilities of the scikit-learn peer: its features and its SVM, calibrated both
by a sigmoid and by a temperature. It ranks by each of its three scores.
Needs `pip install cleanlab`.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from contestants.sklearn_peer import Contestant
from markdown_tables import table
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from tasks import Task, load_tasks, read

SCORES = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")


class Margins(ClassifierMixin, BaseEstimator):
    """A classifier whose input is already its decision function, so that it can be calibrated."""

    def fit(self, margins: np.ndarray, labels: np.ndarray) -> "Margins":
        self.classes_ = np.unique(labels)
        return self

    def decision_function(self, margins: np.ndarray) -> np.ndarray:
        return margins[:, 0] if margins.shape[1] == 1 else margins

    def predict(self, margins: np.ndarray) -> np.ndarray:
        return (margins[:, 0] > 0).astype(int) if margins.shape[1] == 1 else margins.argmax(axis=1)


def flipped(labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Each chosen row gets one of the other classes, all equally likely."""
    random, classes = np.random.default_rng(seed), labels.max() + 1
    rows = random.permutation(len(labels))[: round(share * len(labels))]
    noisy = labels.copy()
    noisy[rows] = (labels[rows] + random.integers(1, classes, len(rows))) % classes
    return noisy


def audit(task: Task, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place in the ranking, and whether it is called likely wrong."""
    out = task.train.with_name("label-issues.csv")
    command = ["audit", str(task.train), "--label", task.label, "--out", str(out)]
    subprocess.run([sys.executable, "-m", "textstack", *command], check=True, capture_output=True)
    ranked = pl.read_csv(out, columns=["row", "likely_wrong"])
    places, likely = np.full(rows, rows), np.zeros(rows, bool)
    places[ranked["row"]], likely[ranked["row"]] = np.arange(ranked.height), ranked["likely_wrong"]
    return places, likely


def peer_probabilities(task: Task, labels: np.ndarray) -> dict[str, np.ndarray]:
    peer = Contestant(task, task.train.parent)
    peer.fit()
    features = peer._features(read(task.train), "transform")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    margins = cross_val_predict(peer.model, features, labels, cv=folds, method="decision_function")
    margins = margins.reshape(len(labels), -1)
    frozen = FrozenEstimator(Margins().fit(margins, labels))
    return {
        method: CalibratedClassifierCV(frozen, method=method).fit(margins, labels).predict_proba(margins)
        for method in ("sigmoid", "temperature")
    }


def measured(wrong: np.ndarray, quality: np.ndarray, flagged: np.ndarray) -> list[float]:
    top = np.argsort(quality, kind="stable")[: wrong.sum()]
    ranking = [wrong[top].mean(), average_precision_score(wrong, -quality)]
    return [*ranking, wrong[flagged].mean(), flagged[wrong].mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path, help="the folder with tasks.toml")
    parser.add_argument("--task", default="banking77", help="one with a single label to a row")
    parser.add_argument("--share", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    task = load_tasks(args.tasks)[args.task]
    clean = read(task.train)
    classes = task.classes(clean)
    labels = task.encode(clean[task.label], classes)
    results = defaultdict(list)
    for seed in range(args.seeds):
        noisy = flipped(labels, args.share, seed)
        wrong = noisy != labels
        with tempfile.TemporaryDirectory() as scratch:
            copy = replace(task, train=Path(scratch, "train.parquet"))
            clean.with_columns(pl.Series(task.label, classes).gather(noisy)).write_parquet(copy.train)
            results["textstack audit"].append(measured(wrong, *audit(copy, len(noisy))))
            for calibration, probabilities in peer_probabilities(copy, noisy).items():
                issues = find_label_issues(noisy, probabilities, n_jobs=1)
                for method in SCORES:
                    quality = get_label_quality_scores(noisy, probabilities, method=method)
                    results[f"cleanlab, {calibration}, {method}"].append(measured(wrong, quality, issues))

    header = ["ranking", "precision at k", "by seed", "average precision", "flagged: precision", "recall"]
    lines = []
    for name, seeds in results.items():
        first, *rest = (f"{mean:.3f}" for mean in np.mean(seeds, axis=0))
        lines.append([name, first, ", ".join(f"{seed[0]:.3f}" for seed in seeds), *rest])
    print(table(f"{args.task}: k = {wrong.sum():,} of {len(labels):,} labels flipped", header, lines))


if __name__ == "__main__":
    main()
