"""How textstack's Numba kernels are compiled."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast

from numba import njit

from textstack.base.progress import Reporter
from textstack.kernels import internals

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "error_model": "numpy", **internals.NO_C_WRAPPER}


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    compiled = njit(**_OPTIONS)(function)
    internals.keep_on_disk(compiled)
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """A part of kernels, which Python does not call. It is compiled into them, in less time than a kernel."""
    compiled = njit(**_OPTIONS, **internals.NO_PYTHON_WRAPPER)(function)
    internals.compile_once_per_type(compiled)
    return cast(Function, compiled)


@contextmanager
def compile_notice(reporter: Reporter) -> Iterator[None]:
    """Say so once if a kernel has to be compiled."""
    said = False

    def say() -> None:
        nonlocal said
        if not said:
            said = True
            reporter.show("Compiling for this machine. This takes some seconds, on first use only.", False)

    with internals.on_compile(say):
        yield
