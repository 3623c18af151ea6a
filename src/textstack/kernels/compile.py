"""How textstack's Numba kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import event

from textstack.base.progress import Reporter

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    try:
        return cast(Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:
        # Neither the install folder nor the home folder can be written: compile in each process.
        return cast(Function, njit(**_OPTIONS)(function))


def subkernel(function: Function) -> Function:
    """A part of kernels, which Python does not call. It is compiled into them, in less time than a kernel."""
    compiled: Any = njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    # Numba would otherwise compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)
    return cast(Function, compiled)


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
