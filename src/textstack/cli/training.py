"""What `textstack train` does around the pipeline: the clock, the report, the table of runs, the summary."""

import json
import math
import sys
from pathlib import Path

import polars as pl
import typer

from textstack.audit.alarms import warn_of_findings
from textstack.base.options import Options
from textstack.base.placement import workers_for
from textstack.base.progress import Deadline
from textstack.cli.display import Display, printable, say
from textstack.cli.summary import score_summary
from textstack.kernels.compile import compile_notice
from textstack.runs import record_run
from textstack.training.files import REPORT, Saved, train_files
from textstack.training.run import Run, despite_faults
from textstack.training.warm import warm_up


def run_training(options: Options, started: float, as_json: bool, config: Path | None = None) -> None:
    """`config` is the file that the options were read from."""
    display, scores = Display(), ""

    def finish(run: Run, test: pl.DataFrame | None, draft: Path) -> None:
        nonlocal scores
        warn_of_findings(run, test, display)
        if not scores:
            with despite_faults("The scores could not be listed", display.warn):
                scores = score_summary(run)
                run.log.append(scores)
        if not options.no_report:
            with despite_faults("The report could not be made", display.warn):
                from textstack.report import Report, render

                Report(render(run)).save(draft / REPORT)

    with compile_notice(display), workers_for(options.threads, options.cluster, display) as workers:
        warm_up(options)
        deadline = Deadline(started + (options.time_limit or math.inf))
        saved = train_files(options, display, workers, deadline, finish, config)
        with despite_faults("The model is saved, but the run is not in the table of runs", display.warn):
            _record(saved)

    files = {name: str(saved.folder / name) for name in saved.files}
    places = "".join(f"\n  {path}" for path in files.values())
    closing = f"{scores}\n\nTrained in {saved.seconds:.1f} s. The model is in {saved.folder}{places}"
    say("\n" + printable(closing.lstrip("\n")), sys.stderr if as_json else sys.stdout)
    failures = list(saved.failures)
    if as_json:
        with despite_faults("The model is saved, but the JSON could not be printed", failures.append):
            where = {"seconds": saved.seconds, "model": str(saved.folder), "files": files}
            fault = say(json.dumps(saved.run.summary() | where, indent=2, allow_nan=False), sys.stdout)
            # A reader that has gone wanted no more of it.
            if fault and not isinstance(fault, BrokenPipeError):
                raise fault
    for failure in failures:
        say(f"Error: {printable(failure)}", sys.stderr)
    if failures:
        raise typer.Exit(1)


def _record(saved: Saved) -> None:
    run, model = saved.run, saved.run.model
    precision, recall, f1 = model.task.overall(run.counts)
    record_run(
        model=saved.folder,
        data=Path(run.options.data[0]),
        preset=run.options.preset,
        members=list(model.scorers),
        metric=model.metric,
        score=model.facts["cv_score"],
        precision=precision,
        recall=recall,
        f1=f1,
        seconds=saved.seconds,
    )
