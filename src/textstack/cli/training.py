"""What `textstack train` does around the pipeline: the clock, the report, the table of runs, the summary."""

import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from textstack.audit.alarms import serious
from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.placement import workers_for
from textstack.base.progress import Deadline
from textstack.cli.display import Display, class_table, print_json, printable, table_lines
from textstack.kernels.compile import compile_notice
from textstack.runs import record_run
from textstack.training.files import Saved, train_files
from textstack.training.run import Run
from textstack.training.warm import warm_up

_FILES = ("predictions.csv", "unlabelled.csv", "report.html")
_FEW_CLASSES = 3
"""Each class takes three columns in the table of splits, so more would not fit a terminal."""


def run_training(options: Options, started: float, as_json: bool) -> None:
    display = Display()

    def finish(run: Run, test: pl.DataFrame | None, draft: Path) -> None:
        for finding in serious(run, test):
            display.warn(finding)
        run.log.append(_scores(run))
        if not options.no_report:
            from textstack.report import Report, render

            try:
                report = Report(render(run))
            except Exception as error:  # A fault in the report must not cost the trained model.
                display.warn(f"The report could not be made: {error!r}.")
            else:
                report.save(draft / "report.html")

    with compile_notice(display), workers_for(options.threads, options.cluster, display) as workers:
        warm_up(options)
        deadline = Deadline(started + (options.time_limit or math.inf))
        saved = train_files(options, display, workers, deadline, finish)
    _record(saved, display)
    files = {name: str(saved.folder / name) for name in _FILES if (saved.folder / name).exists()}
    places = "\n".join(f"  {path}" for path in files.values())
    closing = (
        f"{_scores(saved.run)}\n\nTrained in {saved.seconds:.1f} s. The model is in {saved.folder}\n{places}"
    )
    print("\n" + printable(closing.rstrip()), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print_json(
            {**saved.run.summary(), "seconds": saved.seconds, "model": str(saved.folder), "files": files}
        )


def _record(saved: Saved, display: Display) -> None:
    run, model = saved.run, saved.run.model
    precision, recall, f1 = model.task.overall(run.counts)
    try:
        record_run(
            model=saved.folder,
            data=Path(str(run.options.data)),
            preset=run.options.preset,
            members=list(model.scorers),
            metric=model.metric,
            score=model.facts["cv_score"],
            precision=precision,
            recall=recall,
            f1=f1,
            seconds=saved.seconds,
        )
    except (TextstackError, OSError) as error:
        display.warn(f"The model is saved, but the run is not in the table of runs: {error}")


def _scores(run: Run) -> str:
    model, facts = run.model, run.model.facts
    rows: list[list[Any]] = [
        [f"{prefix}{name}", each["score"], each["spread"], "<- used" if name == facts["chosen"] else ""]
        for prefix, part in (("", "members"), ("stack: ", "combiners"))
        for name, each in facts[part].items()
    ]
    parts = [
        table_lines(["member", model.metric, "spread", ""], rows),
        class_table(run.counts.table(model.task.classes)),
    ]
    if run.options.repeats or run.options.order_by:
        parts.append(_split_table(run))
    verdict = f"Cross-validated {model.metric}: {facts['cv_score']:.4f}"
    verdict += f" ± {facts['cv_spread']:.4f} over the folds" if np.ptp(run.stack.folds) else " on one split"
    if facts["text_only_score"] is not None:
        verdict += f" (from the text alone: {facts['text_only_score']:.4f})"
    rule = model.head().decision.describe()
    if rule["rule"] == "threshold":
        verdict += f'\nA row is "{rule["class"]}" from a probability of {rule["threshold"]:.3f}.'
    return "\n\n".join([*parts, verdict])


def _split_table(run: Run) -> str:
    """Each split and their mean: per class for a few classes, else averaged over the classes."""
    folds, classes = run.per_fold(), run.model.classes
    measures = ("precision", "recall", "f1")
    values = np.array([[[each[m] for m in measures] for each in fold["classes"].values()] for fold in folds])
    if len(classes) > _FEW_CLASSES:
        classes, values = ["mean"], values.mean(axis=1, keepdims=True)
    numbers = np.column_stack([[fold["auc"] or np.nan for fold in folds], values.reshape(len(folds), -1)])
    rows = [[fold["fold"], *line] for fold, line in zip(folds, numbers.tolist(), strict=True)]
    header = ["split", "AUC", *(f"{name} {short}" for name in classes for short in ("P", "R", "F1"))]
    return table_lines(header, [*rows, ["mean", *numbers.mean(axis=0).tolist()]])
