"""A training run from files to a model folder, with its predictions for a test file."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.io.options import ReadOptions
from textstack.io.read import read_table
from textstack.io.submission import check_like, ids_for, like
from textstack.io.write import write_table
from textstack.model.format.folder import check_destination
from textstack.model.predictions import Predictor, Wanted, probability_columns, table
from textstack.schema.frames import distinct_names
from textstack.training.dataset import Dataset, make_dataset, read_further, read_labelled
from textstack.training.presets import choose_members
from textstack.training.run import Run
from textstack.training.train import train

_DEFAULT_FOLDER = "textstack-model"


@dataclass(frozen=True)
class Saved:
    run: Run
    folder: Path
    seconds: float
    """From opening the data to the saved model, without imports, the test predictions and `finish`."""


def train_files(
    options: Options,
    reporter: Reporter,
    workers: Workers,
    deadline: Deadline,
    finish: Callable[[Run, pl.DataFrame | None, Path], None],
) -> Saved:
    """`finish(run, test, draft)` may add files before the folder is put in place."""
    if options.out:
        check_destination(Path(options.out))
    started = time.perf_counter()
    frame, label = read_labelled(options, reporter)
    test = read_further(options.test, options, frame.columns, reporter) if options.test else None
    dataset = make_dataset(frame, label, options, reporter, test)
    sample = _check_test(options, dataset, test, reporter) if test is not None else None
    paused = time.perf_counter()
    # Choosing the members imports their libraries, which is not training time.
    choose_members(options, dataset.features(), dataset.task)
    started += time.perf_counter() - paused
    run = train(dataset, options, reporter, workers, deadline)

    folder = Path(options.out) if options.out else _new_folder()
    try:
        with run.saving(folder) as draft:
            paused = time.perf_counter()
            if test is not None:
                _predict_test(run, test, sample, draft, reporter, workers)
            _predict_unlabelled(run, dataset, draft, reporter, workers)
            finish(run, test, draft)
            started += time.perf_counter() - paused
    finally:
        if not options.out and not any(folder.iterdir()):
            folder.rmdir()
    return Saved(run, folder, time.perf_counter() - started)


def _new_folder() -> Path:
    """Made at once, so that two trainings cannot choose the same name."""
    for number in count(1):
        folder = Path(_DEFAULT_FOLDER if number == 1 else f"{_DEFAULT_FOLDER}-{number}")
        try:
            folder.mkdir()
            return folder
        except FileExistsError:
            continue
        except OSError as error:
            raise TextstackError(
                f"Cannot make a folder here: {error.strerror}. Name another with --out."
            ) from error
    raise AssertionError


def _check_test(
    options: Options, dataset: Dataset, test: pl.DataFrame, reporter: Reporter
) -> pl.DataFrame | None:
    """Refuse now what would fail after training. Returns the sample submission, if there is one."""
    dataset.schema.prepare(test, str(options.test))
    if not options.like:
        return None
    sample = read_table(options.like, ReadOptions(), reporter=reporter)
    ids = ids_for(sample, test, dataset.schema.ids(test))
    reporter.note(check_like(sample, ids, dataset.task, test.height, options.metric))
    return sample


def _predict_test(
    run: Run,
    test: pl.DataFrame,
    sample: pl.DataFrame | None,
    draft: Path,
    reporter: Reporter,
    workers: Workers,
) -> None:
    model, task = run.model, run.model.task
    ids, members = model.schema.ids(test), list(model.scorers)
    with reporter.task("Predicting the test file", 0):
        answers = model.answer_table(test, reporter=reporter, where=str(run.options.test), workers=workers)
        by_member = model.probabilities_of(answers.prepared, [model.head(name) for name in members], workers)
    predicted = [task.decode(answers.predicted), *probability_columns(task, answers.probabilities)]
    given = [] if ids is None else [ids]
    if sample is None:
        predictions = table(given, predicted)
    else:
        sample_ids = ids_for(sample, test, ids)
        predictions = like(sample, table([], predicted), sample_ids, task, run.options.metric)
    write_table([predictions], draft / "predictions.csv")

    columns = [pl.Series("row", np.arange(test.height))]
    for name, member_probabilities in zip(members, by_member, strict=True):
        columns += probability_columns(task, member_probabilities, f"{name}:")
    write_table([table(given, columns)], draft / "members-test.csv")
    write_table(run.out_of_fold(members=True), draft / "members-oof.csv")


def _predict_unlabelled(
    run: Run, dataset: Dataset, draft: Path, reporter: Reporter, workers: Workers
) -> None:
    if len(dataset.rows) == dataset.frame.height:
        return
    rows = np.setdiff1d(np.arange(dataset.frame.height), dataset.rows)
    predictor = Predictor(run.model, Wanted(proba=True, keep=True, confidence=True))
    batch, _, surprises = predictor.batch(dataset.frame[rows], reporter, workers)
    if surprises.total_row is not None:
        surprises.total_row = int(rows[surprises.total_row])
    run.model.warn_of(surprises, reporter)
    predictions = batch.get_columns()
    row_name = distinct_names([*(column.name for column in predictions), "row"])[-1]
    numbered = pl.DataFrame([pl.Series(row_name, rows), *predictions])
    write_table([numbered], draft / "unlabelled.csv", predictor.free_text(numbered))
    reporter.note(f"The {len(rows):,} rows without a label are predicted in unlabelled.csv.")
