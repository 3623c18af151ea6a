"""What textstack reports for small tables whose labels are shuffled, so that there is nothing to learn."""

import argparse
from pathlib import Path

import numpy as np
from markdown_tables import table
from tasks import read

from textstack import TextClassifier


def trial(texts: list[str], rows: int, preset: str, metric: str, seed: int) -> tuple[float, bool]:
    """The score for a sample of the texts with balanced random labels, and whether it beats guessing."""
    random = np.random.default_rng([rows, seed])
    sample = [texts[row] for row in random.choice(len(texts), rows, replace=False)]
    labels = random.permutation(np.arange(rows) % 2)
    classifier = TextClassifier(preset=preset, metric=metric, seed=seed, threads=1).fit(sample, labels)
    return classifier.cv_score_, classifier.beats_guessing_


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a table to take texts from")
    parser.add_argument("--text", required=True, help="its text column")
    parser.add_argument("--rows", type=int, nargs="+", default=[40, 100])
    parser.add_argument("--presets", nargs="+", default=["fast", "standard"])
    parser.add_argument("--metric", default="auc")
    parser.add_argument("--shuffles", type=int, default=200)
    args = parser.parse_args()
    texts, lines = read(args.data)[args.text].drop_nulls().to_list(), []
    for preset in args.presets:
        for rows in args.rows:
            trials = [trial(texts, rows, preset, args.metric, seed) for seed in range(args.shuffles)]
            scores, beats = np.array(trials, float).T
            figures = f"{scores.mean():.3f}", f"{scores.std():.3f}", f"{beats.mean():.1%}"
            lines.append([f"`{preset}`", str(rows), *figures])
    header = ["Preset", "Rows", f"Mean {args.metric}", "Deviation", "`beats_guessing`"]
    print(table(f"{args.shuffles} shuffles", header, lines))


if __name__ == "__main__":
    main()
