"""Load or compile the kernels and libraries before the clock starts."""

import polars as pl

from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.io import read
from textstack.training.dataset import make_dataset
from textstack.training.train import train


def warm_up(options: Options) -> None:
    """Train members that use all the preset's kernels, on a dozen made-up rows."""
    members = ["chars-nb"]
    if options.preset != "fast" and not options.members:
        members += ["pair-masks", "network", "sequence", "trees"]
    read.warm_up()
    words = [f"{row % 2} and {row} é" for row in range(12)]
    frame, label = pl.DataFrame({"a": words, "b": words}), pl.Series("label", ["0", "1"] * 6)
    tiny, silent = Options(text=("a", "b"), members=tuple(members), preset="fast", folds=2), Reporter()
    run = train(make_dataset(frame, label, tiny, silent), tiny, silent, Workers(1), Deadline())
    run.model.probabilities_of(run.model.prepare(frame), [run.model.head(name) for name in members])
