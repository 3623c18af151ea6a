"""How the core tells a front end what it is doing, and how long it may go on."""

import math
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from textstack.base.errors import TextstackWarning


class Reporter:
    """Keeps the log and the warnings. Front ends override `show` and `task` to display them."""

    def __init__(self) -> None:
        self.log: list[str] = []
        self.warnings: list[str] = []

    def note(self, message: str) -> None:
        """Something that the user should be able to see: a default, a choice, a figure."""
        self.log.append(message)
        self.show(message, warning=False)

    def warn(self, message: str) -> None:
        """Something that the user may need to act on. A repeated warning is said once."""
        if message not in self.warnings:
            self.warnings.append(message)
            self.log.append(f"Warning: {message}")
            self.show(message, warning=True)

    def show(self, message: str, warning: bool) -> None:
        """Display a message."""

    @contextmanager
    def task(self, title: str, steps: int) -> Iterator[Callable[[int], None]]:
        """A progress bar. Call the function that it yields with the number of steps just done."""
        yield lambda done: None

    def __reduce__(self) -> tuple[Any, ...]:
        """Work on another machine has no display: it returns what it has to say."""
        return Reporter, ()


class PythonWarnings(Reporter):
    """For a call that returns only an array, and so has nowhere else to put its warnings."""

    def show(self, message: str, warning: bool) -> None:
        if warning:
            # The warning points at the user's line, however deep in textstack it arose.
            frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
            ours = takewhile(
                lambda frame: frame.f_globals.get("__name__", "").startswith("textstack."), frames
            )
            warnings.warn(message, TextstackWarning, stacklevel=1 + len(list(ours)))


@dataclass(frozen=True)
class Deadline:
    """The wall-clock time at which work must end. Without a time limit it never comes."""

    at: float = math.inf

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(math.inf if seconds is None else time.time() + seconds)

    @property
    def limited(self) -> bool:
        return math.isfinite(self.at)

    @property
    def left(self) -> float:
        return self.at - time.time()

    def check(self) -> None:
        """Raise `OutOfTime` if the deadline has passed."""
        if self.left <= 0:
            raise OutOfTime


class OutOfTime(Exception):
    """A member could not reach a usable state before its deadline."""
