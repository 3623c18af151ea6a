"""A training run from files to a model folder, with its predictions for a test file."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl

from textstack.base.atomic import check_not_input, is_same_file
from textstack.base.errors import TextstackError
from textstack.base.options import Options, read_config
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.io.options import ReadOptions
from textstack.io.read import read_table
from textstack.io.submission import check_like, ids_for, like
from textstack.io.write import write_table
from textstack.model.format.folder import MODEL_FILES, check_destination
from textstack.model.predictions import Predictor, Wanted, probability_columns, table
from textstack.schema.frames import distinct_names
from textstack.tasks.label_columns import label_headers
from textstack.training.dataset import Dataset, make_dataset
from textstack.training.inputs import read_further, read_labelled
from textstack.training.run import CONFIG, LOG, OUT_OF_FOLD, Run, despite_faults
from textstack.training.train import train
from textstack.training.warm import import_libraries

PREDICTIONS, UNLABELLED, REPORT = "predictions.csv", "unlabelled.csv", "report.html"
_MEMBERS_TEST, _MEMBERS_OUT_OF_FOLD = "members-test.csv", "members-oof.csv"
_DEFAULT_FOLDER = "textstack-model"


@dataclass(frozen=True)
class Saved:
    run: Run
    folder: Path
    files: list[str]
    """The names of the predictions and the report, as far as this run wrote them."""
    seconds: float
    """From opening the data to the saved model, without imports, the test predictions and `finish`."""
    failures: list[str]
    """A message for each thing that was asked for and is missing."""


def train_files(
    options: Options,
    reporter: Reporter,
    workers: Workers,
    deadline: Deadline,
    finish: Callable[[Run, pl.DataFrame | None, Path], None],
    config: Path | None = None,
) -> Saved:
    """`finish(run, test, draft)` may add files before the folder is put in place.

    `config` is the file that the options were read from.
    """
    if options.out:
        check_destination(Path(options.out))
    else:
        _new_folder().rmdir()
    started = time.perf_counter()
    frame, label, unasked = read_labelled(options, reporter)
    test = read_further(options.test, options, frame.columns, reporter) if options.test else None
    dataset = make_dataset(frame, label, options, reporter, test, unasked=unasked)
    sample = _check_test(options, dataset, test, reporter) if test is not None else None
    inputs = [each for each in (*options.data, options.test, options.like, options.distill, config) if each]
    if options.out:
        _check_inputs_stay(Path(options.out), inputs, options, dataset, config)
    paused = time.perf_counter()
    import_libraries(options, dataset)
    started += time.perf_counter() - paused
    run = train(dataset, options, reporter, workers, deadline)

    def save(folder: Path) -> Saved:
        failures: list[str] = []
        with run.saving(folder, inputs, reporter) as draft:
            paused = time.perf_counter()
            if test is not None:
                with despite_faults(f"The predictions for {options.test} are incomplete", failures.append):
                    _predict_test(run, test, sample, draft, reporter, workers)
            with despite_faults("The rows without a label could not be predicted", reporter.warn):
                _predict_unlabelled(run, dataset, draft, reporter, workers)
            finish(run, test, draft)
            files = [name for name in (PREDICTIONS, UNLABELLED, REPORT) if (draft / name).exists()]
            run.log.extend(f"Error: {failure}" for failure in failures)
            pause = time.perf_counter() - paused
        return Saved(run, folder, files, time.perf_counter() - started - pause, failures)

    def save_model_alone(folder: Path) -> Saved:
        run.model.save(folder)
        return Saved(run, folder, [], time.perf_counter() - started, [])

    return _save_somewhere(options.out, save, save_model_alone)


def _check_inputs_stay(
    folder: Path, inputs: list[str | Path], options: Options, dataset: Dataset, config: Path | None
) -> None:
    """An input may lie in the model folder, but not under a name that this run writes."""
    names = [*MODEL_FILES, OUT_OF_FOLD, LOG]
    if not (config and is_same_file(folder / CONFIG, config) and _repeats(config, options)):
        names.append(CONFIG)
    if not options.no_report:
        names.append(REPORT)
    if options.test:
        names += [PREDICTIONS, _MEMBERS_TEST, _MEMBERS_OUT_OF_FOLD]
    if len(dataset.unlabelled):
        names.append(UNLABELLED)
    for name in names:
        check_not_input(folder / name, "--out", *inputs)


def _repeats(config: Path, options: Options) -> bool:
    """Whether the config alone gives this run, so that the new model can keep it as its own."""
    with suppress(TextstackError):
        return Options.of(read_config(config)).to_toml() == options.to_toml()
    return False


def _save_somewhere(
    out: str | None, save: Callable[[Path], Saved], save_model_alone: Callable[[Path], Saved]
) -> Saved:
    """Where it was asked for if possible, and else wherever the trained model can be kept."""
    faults: list[str] = []
    with despite_faults(f"The model could not be saved{f' in {out}' if out else ''}", faults.append):
        return save(Path(out)) if out else _save_in(_new_folder(), save)
    temporary_folder = partial(tempfile.mkdtemp, prefix=f"{_DEFAULT_FOLDER}-")
    for write in (save, save_model_alone):
        for new_folder in (_new_folder, temporary_folder):
            with despite_faults("", faults.append):
                saved = _save_in(Path(new_folder()), write)
                kept = f"{faults[0]} The trained model is kept in {saved.folder.absolute()}"
                return replace(saved, failures=[*saved.failures, kept])
    raise TextstackError(f"{faults[0]} Nor could it be kept in the working or the temporary folder.")


def _save_in(new_folder: Path, save: Callable[[Path], Saved]) -> Saved:
    try:
        return save(new_folder)
    except BaseException:
        with suppress(OSError):
            new_folder.rmdir()
        raise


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
    predicted = [task.decode(answers.predicted)]
    if task.classes:
        predicted += probability_columns(task, answers.probabilities)
    given = [] if ids is None else [ids]
    if sample is None:
        predictions = table(given, predicted)
    else:
        sample_ids = ids_for(sample, test, ids)
        predictions = like(sample, table([], predicted), sample_ids, task, run.options.metric)
    write_table([predictions], draft / PREDICTIONS, headers=label_headers(task))

    with reporter.task("Predicting it with each member", 0):
        by_member = model.probabilities_of(answers.prepared, [model.head(name) for name in members], workers)
    columns = [pl.Series("row", np.arange(test.height))]
    for name, member_probabilities in zip(members, by_member, strict=True):
        columns += probability_columns(task, member_probabilities, f"{name}:")
    write_table([table(given, columns)], draft / _MEMBERS_TEST)
    write_table(run.out_of_fold(members=True), draft / _MEMBERS_OUT_OF_FOLD)


def _predict_unlabelled(
    run: Run, dataset: Dataset, draft: Path, reporter: Reporter, workers: Workers
) -> None:
    rows = dataset.unlabelled
    if not len(rows):
        return
    of_classes = bool(run.model.classes)
    predictor = Predictor(run.model, Wanted(proba=of_classes, keep=True, confidence=of_classes))
    batch, _, surprises = predictor.batch(dataset.frame[rows], reporter, workers)
    if surprises.total_row is not None:
        surprises.total_row = int(rows[surprises.total_row])
    run.model.warn_of(surprises, reporter)
    predictions = batch.get_columns()
    row_name = distinct_names([*(column.name for column in predictions), "row"])[-1]
    numbered = pl.DataFrame([pl.Series(row_name, rows), *predictions])
    write_table([numbered], draft / UNLABELLED, predictor.free_text(numbered), label_headers(dataset.task))
    reporter.note(f"The {len(rows):,} rows without a label are predicted in {UNLABELLED}.")
