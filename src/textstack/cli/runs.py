"""`textstack runs`: the table of past trainings."""

import json
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from textstack.runs import RunRecord


def runs(
    as_json: Annotated[bool, typer.Option("--json", help="Print the runs as a JSON list.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the runs to this file.")] = None,
    leaderboard: Annotated[
        tuple[int, float] | None, typer.Option(metavar="RUN SCORE", help="Note a run's leaderboard score.")
    ] = None,
) -> None:
    """List the trainings started from this folder."""
    from textstack.base.errors import listed
    from textstack.runs import FILE_NAME, read_runs, record_leaderboard

    if leaderboard:
        record_leaderboard(*leaderboard)
    table = read_runs()
    if table.damaged:
        typer.echo(f"Warning: skipped damaged lines of {FILE_NAME}: {listed(table.damaged)}.", err=True)
    if csv:
        _export(table.runs, csv)
        typer.echo(f"Wrote {csv}.", err=True)
    if as_json:
        typer.echo(json.dumps([asdict(run) for run in table.runs], indent=2))
    elif not table.runs:
        typer.echo("No runs in this folder yet. Each `textstack train` adds one.")
    elif not csv:
        _show(table.runs)


def _export(entries: "list[RunRecord]", path: Path) -> None:
    import polars as pl

    from textstack.io.write import write_table
    from textstack.runs import RunRecord

    rows = [asdict(run) | {"members": ",".join(run.members)} for run in entries]
    frame = pl.DataFrame({field.name: [row[field.name] for row in rows] for field in fields(RunRecord)})
    write_table([frame], path, free_text=["data", "model", "members"])


def _show(entries: "list[RunRecord]") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    def figures(*values: float | None) -> str:
        return "\n".join("" if value is None else f"{value:.4f}" for value in values)

    # Cells stack up to three fields, so that all of them fit in 80 columns.
    table = Table(
        Column("Run", justify="right"),
        Column("Date\nTime\nCommit", no_wrap=True),
        Column("Data\nFingerprint\nModel", overflow="fold"),
        Column("Preset\nSeconds\nMembers", overflow="fold"),
        Column("Metric\nScore\nLeaderboard", justify="right", no_wrap=True),
        Column("Precision\nRecall\nF1", justify="right", no_wrap=True),
        box=box.HORIZONTALS,
        show_edge=False,
        show_lines=True,
        pad_edge=False,
        collapse_padding=True,
    )
    for run in entries:
        table.add_row(
            str(run.run),
            f"{run.date[:10]}\n{run.date[11:19]}\n{run.commit or ''}",
            f"{run.data}\n{run.fingerprint or ''}\n{run.model}",
            f"{run.preset}\n{run.seconds:.1f}\n{', '.join(run.members)}",
            f"{run.metric}\n{figures(run.score, run.leaderboard)}",
            figures(run.precision, run.recall, run.f1),
        )
    Console(markup=False, emoji=False, highlight=False).print(table)
