"""How textstack's Numba kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

from textstack.base.progress import Reporter

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:
        # Neither the install folder nor the home folder can be written: compile in each process.
        return cast(Function, njit(**options)(function))


class _Notice(event.Listener):
    def __init__(self, reporter: Reporter) -> None:
        self.reporter, self.said = reporter, False

    def on_start(self, _: Any) -> None:
        if not self.said:
            self.said = True
            self.reporter.show(
                "Compiling for this machine. This takes some seconds, on first use only.", False
            )

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def compile_notice(reporter: Reporter) -> Iterator[None]:
    """Say so once if a kernel has to be compiled."""
    with event.install_listener("numba:compile", _Notice(reporter)):
        yield
