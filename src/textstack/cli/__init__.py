"""The `textstack` command. Its modules import the rest of textstack only when a command runs."""

import gc
import os
import signal
import sys
from typing import NoReturn

from textstack.base.errors import TextstackError

_INTERRUPTED, _TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM
"""The exit statuses that shells give for these signals."""


def main() -> None:
    from textstack.cli.app import app

    # A polite kill then cleans up its drafts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, _terminated)
    try:
        app(prog_name="textstack")
    except TextstackError as error:
        print(f"Error: {error}", file=sys.stderr)
        _leave(2)
    except MemoryError:
        print(
            "Error: The memory ran out. Use fewer rows or --preset fast, or a larger machine.",
            file=sys.stderr,
        )
        _leave(1)
    except SystemExit as stop:
        if stop.code in (_INTERRUPTED, _TERMINATED):
            print("Interrupted. Earlier models and files are as they were.", file=sys.stderr)
            _leave(int(stop.code))
        # Collecting the libraries' objects at exit would take longer than many commands do.
        gc.freeze()
        raise


def _terminated(number: int, frame: object) -> NoReturn:
    raise SystemExit(_TERMINATED)


def _leave(status: int) -> NoReturn:
    """Exit without waiting for worker threads, which may be deep in a kernel."""
    sys.stderr.flush()
    try:
        sys.stdout.flush()
    finally:
        os._exit(status)
