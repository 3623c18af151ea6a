"""The `textstack` command. Its modules import the rest of textstack only when a command runs."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from textstack.base.errors import TextstackError

_INTERRUPTED, _TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM
"""The exit statuses that shells give for these signals."""


def main() -> None:
    from textstack.cli.app import app

    # A polite kill then cleans up its drafts, as Ctrl-C does.
    signal.signal(signal.SIGTERM, _terminated)
    for name in ("stdout", "stderr"):
        # Python has None for a stream that was closed at the start, as by `2>&-`.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        app(prog_name="textstack")
    except TextstackError as error:
        _leave(2, f"Error: {error}")
    except MemoryError as error:
        reason = str(error).rstrip(".") or "The memory ran out"
        _leave(1, f"Error: {reason}. Use fewer rows, fewer --threads, --preset fast, or more memory.")
    except SystemExit as stop:
        if stop.code in (_INTERRUPTED, _TERMINATED):
            _leave(int(stop.code), "Interrupted. No model or file is left half written.")
        # Collecting the libraries' objects at exit would take longer than many commands do.
        gc.freeze()
        raise


def _terminated(number: int, frame: object) -> NoReturn:
    raise SystemExit(_TERMINATED)


def _leave(status: int, message: str) -> NoReturn:
    """Exit without waiting for worker threads, which may be deep in a kernel."""
    try:
        with suppress(OSError):
            print(message, file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(status)
