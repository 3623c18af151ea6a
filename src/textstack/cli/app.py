"""The list of commands."""

from typing import Annotated

import typer

from textstack import __version__
from textstack.cli.audit import audit
from textstack.cli.evaluate import evaluate
from textstack.cli.explain import explain
from textstack.cli.export import export
from textstack.cli.predict import predict
from textstack.cli.runs import runs
from textstack.cli.serve import serve
from textstack.cli.thresholds import thresholds
from textstack.cli.train import train

# Rich's help pages take longer to import than the rest of the command together.
app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"textstack {__version__}")
        raise typer.Exit


@app.callback()
def textstack(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn a labelled table of text, in any language, into a classifier."""


for command in (train, predict, evaluate, thresholds, explain, audit, serve, runs, export):
    app.command()(command)
