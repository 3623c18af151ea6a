"""All that relies on parts of Numba that are not public. Check it before allowing a newer Numba."""

import pickle
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import llvmlite
import numba
from numba import types
from numba.core import caching, compiler, config, event, serialize, sigutils

from textstack.kernels import cache
from textstack.kernels.fingerprint import fingerprint

NO_C_WRAPPER = {"no_cfunc_wrapper": True}
NO_PYTHON_WRAPPER = {"no_cpython_wrapper": True}
"""Options of `njit`. Each saves compiling the code through which that language would call the function."""


def keep_on_disk(dispatcher: Any) -> None:
    """In place of `cache=True`, which notices a change only in the kernel's own file and trusts the disk."""
    dispatcher._cache = _KernelCache(dispatcher.py_func)


class _KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        data = cache.read(self._key(signature, context))
        if data is None:
            return None
        return compiler.CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        # Code that holds an address, as of a large global array, is valid only in this process.
        if not result.library.has_dynamic_globals:
            cache.write(self._key(signature, result.target_context), serialize.dumps(result._reduce()))

    def _key(self, signature: Any, context: Any) -> str:
        arguments, returned = sigutils.normalize_signature(signature)
        digest = fingerprint(
            self._function,
            tuple(_describe_type(kind) for kind in (*arguments, returned)),
            context.codegen().magic_tuple(),  # The system, the processor and its features.
            (numba.__version__, llvmlite.__version__, repr(config.OPT), config.BOUNDSCHECK),
        )
        return f"{self._function.__name__}-{digest[:32]}"


def _describe_type(kind: Any) -> Any:
    """A named tuple comes with its class, because Numba's name for it leaves out the names of the fields."""
    if isinstance(kind, types.BaseTuple):
        return getattr(kind, "instance_class", tuple), tuple(_describe_type(item) for item in kind)
    return str(kind)


def compile_once_per_type(dispatcher: Any) -> None:
    """Numba would otherwise compile a function again for each constant that it is called with."""
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: template(tuple(map(types.unliteral, kinds)), named)


def on_compile(callback: Callable[[], None]) -> AbstractContextManager[None]:
    """Within the block, call `callback` whenever Numba starts to compile a function."""
    return event.install_listener("numba:compile", _CompileListener(callback))


class _CompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, _: Any) -> None:
        self._callback()

    def on_end(self, _: Any) -> None:
        pass


def array_data(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    """In an intrinsic, the pointer to an array's first item."""
    return context.make_array(kind)(context, builder, array).data
