"""Where independent pieces of work run."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

_SLICES_PER_THREAD = 2
"""More slices even out the threads' loads, and each costs a call."""
_SLICE_ROWS = 256
"""The default for the fewest rows that are worth handing to another thread."""

_thread = threading.local()


def usable_cores() -> int:
    """The number of cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, because a forked child inherits a pool's state but not its threads."""
    return ThreadPoolExecutor(threads, "textstack", initializer=lambda: setattr(_thread, "pooled", True))


def _in_pool() -> bool:
    """Whether this thread belongs to a pool. Work that waited for its own pool could deadlock it."""
    return getattr(_thread, "pooled", False)


class Workers:
    """A pool of local threads. The kernels and the libraries under them release the GIL."""

    def __init__(self, threads: int | None = None) -> None:
        self.threads = threads or usable_cores()

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function(item)` for each item, in order and always on this machine, so closures are fine."""
        todo = list(items)
        if _in_pool() or len(todo) < 2 or self.threads == 1:
            return [function(item) for item in todo]
        return list(_pool(self.threads, os.getpid()).map(function, todo))

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        """`function(shared, item)` for each item, in order.

        This is the unit that a cluster distributes, so all three must pickle, and the function must
        not rely on changing `shared`.
        """
        return self.each(lambda item: function(shared, item), items)

    def stream(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        """Like `map`, but only a few items are in memory at once. Locally, one at a time."""
        return (function(shared, item) for item in items)

    @property
    def slots(self) -> int:
        """How many of a `map`'s items can run at once."""
        return self.threads

    def over(self, rows: int, function: Callable[[slice], Result], least: int = _SLICE_ROWS) -> list[Result]:
        """`function(part)` for slices of at least `least` rows, a few for each thread."""
        parts = min(_SLICES_PER_THREAD * self.threads, rows // least)
        if parts < 2 or self.threads == 1 or _in_pool():
            return [function(slice(0, rows))]
        return self.each(function, [slice(rows * n // parts, rows * (n + 1) // parts) for n in range(parts)])

    def __reduce__(self) -> tuple[Any, ...]:
        """On a cluster, the scheduler hands out the cores: each piece of work runs on one thread."""
        return Workers, (1,)
