"""What `textstack train` does around the pipeline: the clock, the report, the table of runs, the summary."""

import math
import sys
from pathlib import Path

import polars as pl

from textstack.audit.alarms import warn_of_findings
from textstack.base.errors import TextstackError
from textstack.base.options import Options
from textstack.base.placement import workers_for
from textstack.base.progress import Deadline
from textstack.cli.display import Display, print_json, printable
from textstack.cli.summary import score_summary
from textstack.kernels.compile import compile_notice
from textstack.runs import record_run
from textstack.training.files import Saved, train_files
from textstack.training.run import Run
from textstack.training.warm import warm_up

_FILES = ("predictions.csv", "unlabelled.csv", "report.html")


def run_training(options: Options, started: float, as_json: bool) -> None:
    display = Display()

    def finish(run: Run, test: pl.DataFrame | None, draft: Path) -> None:
        warn_of_findings(run, test, display)
        run.log.append(score_summary(run))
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
        f"{score_summary(saved.run)}\n\n"
        f"Trained in {saved.seconds:.1f} s. The model is in {saved.folder}\n{places}"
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
