"""Messages and progress bars on standard error. Users' text is never read as markup."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from textstack.base.progress import Reporter

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_CLASSES = 30
_WEAKEST_CLASSES = 15
"""Past the first number of classes, only the second is shown, so that the table fits a screen."""


def printable(text: str) -> str:
    """Without the characters that a terminal would obey."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str, stream: IO[str]) -> OSError | None:
    """Print a message that must not stop the work, as a closed pipe would. Returns the fault, if any."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as fault:
        # What is left in the buffer would fail again at exit, and change the status.
        with suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        return fault
    return None


class Display(Reporter):
    def __init__(self) -> None:
        super().__init__()
        self._bars: Any = None

    def show(self, message: str, warning: bool) -> None:
        prefix = "Warning: " if warning else ""
        say(prefix + printable(message), sys.stderr)

    @contextmanager
    def task(self, title: str, steps: int) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            yield lambda done: None
            return
        outermost = self._bars is None
        if outermost:
            from rich import progress
            from rich.console import Console

            self._bars = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True, markup=False, highlight=False),
                transient=True,
                redirect_stdout=False,
            )
            self._bars.start()
        bars = self._bars
        task = bars.add_task(printable(title), total=steps or None)
        try:
            yield lambda done: bars.advance(task, done)
        finally:
            bars.remove_task(task)
            if outermost:
                bars.stop()
                self._bars = None


def table_lines(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    """A plain table: text to the left, numbers to the right."""
    from rich.cells import cell_len

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4f}"
        return f"{value:,}" if isinstance(value, int) else printable(" ".join(str(value or "").split()))

    lines = [[cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    numeric = [
        any(isinstance(value, int | float) for value in column) for column in zip(header, *rows, strict=True)
    ]

    def pad(text: str, width: int, right: bool) -> str:
        space = " " * (width - cell_len(text))
        return space + text if right else text + space

    return "\n".join("  ".join(map(pad, line, widths, numeric)).rstrip() for line in lines)


def class_table(classes: dict[str, dict[str, float]]) -> str:
    """Precision, recall and F1 of each class, or of the weakest if there are many."""
    shown = list(classes)
    if len(classes) > _MOST_CLASSES:
        shown = sorted(classes, key=lambda name: classes[name]["f1"])[:_WEAKEST_CLASSES]
    rows: list[list[Any]] = [[name, *classes[name].values()] for name in shown]
    lines = table_lines(["class", "precision", "recall", "F1", "rows"], rows)
    if len(shown) == len(classes):
        return lines
    return f"{lines}\nThese are the {len(shown)} weakest of {len(classes):,} classes. --json lists all."


def print_json(value: Any, file: IO[str] | None = None) -> None:
    import json

    print(json.dumps(value, indent=2, allow_nan=False), file=file)
