"""`textstack serve`"""

from typing import Annotated

import typer

from textstack.base.errors import require_extra
from textstack.cli import shared
from textstack.cli.shared import option


def serve(
    model: shared.ModelFolder,
    host: Annotated[
        str, typer.Option("--host", metavar="HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 takes a free one.")
    ] = 8000,
    allow_host: Annotated[
        list[str] | None, option("NAME", "On a loopback address, also answer to this name. May be repeated.")
    ] = None,
) -> None:
    """Answer predictions over HTTP."""
    require_extra("serve", "textstack serve", "fastapi", "uvicorn")

    from textstack.cli.display import Display
    from textstack.model.model import load
    from textstack.server.listen import run

    run(load(model), host, port, allow_host or [], Display())
