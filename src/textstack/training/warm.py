"""Load or compile the kernels and libraries before the clock starts."""

from importlib import import_module

import polars as pl

from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.io import read
from textstack.training.dataset import Dataset, make_dataset
from textstack.training.presets import choose_combiners, choose_members
from textstack.training.train import train

_ROWS = 100
"""Enough for a clear signal, so that there are no nested folds."""


def warm_up(options: Options) -> None:
    """Train members that use most of the preset's kernels, on a few made-up rows."""
    members = ["chars-nb"]
    if options.preset != "fast" and not options.members:
        members += ["pair-masks", "network", "sequence"]
    read.warm_up()
    words = [f"{row % 2} and {row} é" for row in range(_ROWS)]
    frame, label = pl.DataFrame({"a": words, "b": words}), pl.Series("label", ["0", "1"] * (_ROWS // 2))
    tiny, silent = Options(text=("a", "b"), members=tuple(members), preset="fast", folds=2), Reporter()
    run = train(make_dataset(frame, label, tiny, silent), tiny, silent, Workers(1), Deadline())
    run.model.probabilities_of(run.model.prepare(frame), [run.model.head(name) for name in members])


def import_libraries(options: Options, dataset: Dataset) -> None:
    """Those of this run's members and combiners. Choosing them imports their own modules."""
    members = choose_members(options, dataset.features(), dataset.task) | choose_combiners(
        options, dataset.task
    )
    for member in members.values():
        for library in member.libraries:
            import_module(library)
