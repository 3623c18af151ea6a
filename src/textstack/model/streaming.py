"""Predict a file batch by batch, so that memory does not grow with its size."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from textstack.base.atomic import check_not_input
from textstack.base.errors import TextstackError
from textstack.base.progress import Reporter
from textstack.base.workers import Workers
from textstack.io.options import ReadOptions
from textstack.io.read import read_batches, read_table
from textstack.io.submission import check_like, ids_for, like
from textstack.io.write import write_table
from textstack.model.model import Model
from textstack.model.predictions import Predictor
from textstack.model.surprises import Surprises

_CELLS_AT_ONCE = 2_000_000


def batches(model: Model, data: str, reading: ReadOptions, reporter: Reporter) -> Iterator[pl.DataFrame]:
    """The rows of a file to predict."""
    rows = min(50_000, _CELLS_AT_ONCE // model.task.width)
    return read_batches(data, reading, model.schema.features, rows, reporter)


def predict_file(
    predictor: Predictor,
    data: str,
    out: Path | None,
    sample: str | None,
    reading: ReadOptions,
    reporter: Reporter,
    workers: Workers,
) -> tuple[int, np.ndarray]:
    """Returns the number of rows, and how many were given each class."""
    model = predictor.model
    check_not_input(out, "--out", data, sample)
    if sample is not None:
        wanted = predictor.wanted
        if wanted.keep or wanted.top or wanted.confidence or wanted.abstain is not None:
            raise TextstackError("--like sets the columns. Drop --keep, --top, --confidence and --abstain.")
        shape = read_table(sample, reporter=reporter)
        predictor = replace(predictor, wanted=replace(wanted, proba=True))
    counts = np.zeros(len(model.classes), np.int64)

    surprises = Surprises()
    ids: list[pl.Series | None] = []

    def frames() -> Iterator[pl.DataFrame]:
        for frame in batches(model, data, reading, reporter):
            if sample is not None:
                ids.append(ids_for(shape, frame, model.schema.ids(frame)))
            yield frame

    def predicted() -> Iterator[pl.DataFrame]:
        with reporter.task("Predicting", 0) if out else nullcontext():
            for predictions, given, found, warnings in workers.stream(
                _batch, (predictor, reporter, workers), frames()
            ):
                for warning in warnings:
                    reporter.warn(warning)
                counts[:] += given
                surprises.add(found)
                yield predictions
        model.warn_of(surprises, reporter)

    parts = predicted()
    first = next(parts)
    if sample is None:
        return write_table(chain([first], parts), out, predictor.free_text(first)), counts
    whole = pl.concat([first, *parts], how="vertical_relaxed")
    found = [part.to_frame() for part in ids if part is not None]
    every = pl.concat(found, how="vertical_relaxed").to_series() if len(found) == len(ids) else None
    reporter.note(check_like(shape, every, model.task, whole.height, model.metric))
    return write_table([like(shape, whole, every, model.task, model.metric)], out), counts


def _batch(
    shared: tuple[Predictor, Reporter, Workers], frame: pl.DataFrame
) -> tuple[pl.DataFrame, np.ndarray, Surprises, list[str]]:
    """With the warnings so far, because on a cluster nobody sees the reporter."""
    predictor, reporter, workers = shared
    return *predictor.batch(frame, reporter, workers), list(reporter.warnings)
