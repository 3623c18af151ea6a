"""Load or compile the kernels and libraries before the clock starts."""

import sys
from importlib import import_module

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
        _import_lightgbm()
        members += ["pair-masks", "network", "sequence", "trees"]
    read.warm_up()
    words = [f"{row % 2} and {row} é" for row in range(12)]
    frame, label = pl.DataFrame({"a": words, "b": words}), pl.Series("label", ["0", "1"] * 6)
    tiny, silent = Options(text=("a", "b"), members=tuple(members), preset="fast", folds=2), Reporter()
    run = train(make_dataset(frame, label, tiny, silent), tiny, silent, Workers(1), Deadline())
    run.model.probabilities_of(run.model.prepare(frame), members)


def _import_lightgbm() -> None:
    """Without its optional wrappers for scikit-learn and pandas, which are a third of a small run's time.

    Only for the command, in whose process no other code can want them.
    """
    hidden = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import_module("lightgbm")
    finally:
        for name in hidden:
            del sys.modules[name]
