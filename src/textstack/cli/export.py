"""`textstack export`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from textstack.cli import shared


def export(
    model: shared.ModelFolder,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The folder to write.")],
) -> None:
    """Write only what prediction needs: no training rows, log or report."""
    from textstack.cli.display import say
    from textstack.model.compact import export_model

    size = export_model(model, out)
    say(f"Wrote {out} ({size / 1e6:,.1f} MB).", sys.stdout)
