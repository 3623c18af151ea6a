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
from textstack.schema.evidence import Evidence, is_typed
from textstack.tasks.label_columns import label_headers

_BATCH_ROWS = 50_000
_CELLS_AT_ONCE = 2_000_000
"""Larger batches spread their fixed cost, and take more memory. A cell here is one score of one row."""


class _Spellings:
    """The first pass over a file, which gathers the evidence for the spelling of its numbers and dates."""

    def __init__(self, model: Model, where: str) -> None:
        self.model, self.where = model, where
        self.names = (*model.layout.numbers, *model.layout.dates)
        self.evidence = {name: Evidence() for name in self.names}

    def needs(self, empty: pl.DataFrame) -> list[str]:
        sources = self._sources(empty)
        return [each.name for name, each in sources.items() if name in self.names and not is_typed(each)]

    def add(self, frame: pl.DataFrame) -> None:
        for name, found in self.model.schema.evidence(self._sources(frame)).items():
            self.evidence[name] += found

    def _sources(self, frame: pl.DataFrame) -> dict[str, pl.Series]:
        return self.model.schema.sources(frame, self.where, self.model.side_columns)


def batches(
    model: Model, data: str, reading: ReadOptions, reporter: Reporter
) -> tuple[Model, Iterator[pl.DataFrame]]:
    """The model that reads every batch of this file in one spelling, and the batches."""
    rows = min(_BATCH_ROWS, _CELLS_AT_ONCE // model.task.width)
    spellings = _Spellings(model, "standard input" if data == "-" else data)
    first_pass = spellings if spellings.names else None
    frames = read_batches(data, reading, model.schema.features, rows, reporter, first_pass)
    # Asking for a batch runs the first pass.
    first = next(frames)
    schema = model.schema.settled(spellings.evidence, spellings.where, reporter)
    return replace(model, schema=schema), chain([first], frames)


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
    check_not_input(out, "--out", data, sample)
    if sample is not None:
        wanted = predictor.wanted
        if (
            wanted.keep
            or wanted.top
            or wanted.confidence
            or (wanted.abstain, wanted.interval) != (None, None)
        ):
            raise TextstackError(
                "--like sets the columns. Drop --keep, --top, --confidence, --abstain and --interval."
            )
        shape = read_table(sample, reporter=reporter)
        predictor = replace(predictor, wanted=replace(wanted, proba=bool(predictor.model.classes)))
    model, given_frames = batches(predictor.model, data, reading, reporter)
    predictor = replace(predictor, model=model)
    counts = np.zeros(len(model.classes), np.int64)

    surprises = Surprises()
    ids: list[pl.Series | None] = []

    def frames() -> Iterator[pl.DataFrame]:
        for frame in given_frames:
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
    first, headers = next(parts), label_headers(model.task)
    if sample is None:
        return write_table(chain([first], parts), out, predictor.free_text(first), headers), counts
    whole = pl.concat([first, *parts], how="vertical_relaxed")
    found = [part.to_frame() for part in ids if part is not None]
    every = pl.concat(found, how="vertical_relaxed").to_series() if len(found) == len(ids) else None
    reporter.note(check_like(shape, every, model.task, whole.height, model.metric))
    return write_table([like(shape, whole, every, model.task, model.metric)], out, (), headers), counts


def _batch(
    shared: tuple[Predictor, Reporter, Workers], frame: pl.DataFrame
) -> tuple[pl.DataFrame, np.ndarray, Surprises, list[str]]:
    """With the warnings so far, because on a cluster nobody sees the reporter."""
    predictor, reporter, workers = shared
    return *predictor.batch(frame, reporter, workers), list(reporter.warnings)
