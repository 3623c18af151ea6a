"""`Workers` on a Dask cluster.

Everything travels as bytes that are pickled here. Dask's own serialisation may hand over read-only arrays,
for which Numba would compile every kernel again.
"""

import asyncio
import hashlib
import importlib.metadata
import logging
import pickle
import pkgutil
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

from textstack import __version__
from textstack.base.blas import one_blas_thread
from textstack.base.errors import TextstackError, listed, require_extra
from textstack.base.progress import Reporter
from textstack.base.workers import Item, Result, Shared, Workers

CONNECT_SECONDS = 5
"""How long to wait for the scheduler. Longer suits a slow network, but delays the news of a wrong address."""
WORKER_SECONDS = 5
"""How long to wait for a first worker."""
ABSENT_SECONDS = 20
"""How long a cluster that has lost every worker may take to bring one back."""
_KEPT_SHARED_DATA = 3
"""How many maps' shared data stay on the cluster. More saves sending it again, and costs workers' memory."""
_STREAMED_PER_CORE = 2
"""A stream keeps one item running and one waiting for each core, so none idles and few are in memory."""
_LIBRARIES = ("numpy", "numba", "polars", "lightgbm", "scikit-learn")
"""Those whose versions can change a result."""
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1TB"}
"""The shared data travels inside a task on purpose, so Dask's warning about large ones is silenced."""


class _SharedData:
    """What a map's items share. It moves between workers as bytes, and each worker opens it once."""

    def __init__(self, payload: bytes) -> None:
        self.payload = payload
        self._opened: list[Any] = []
        self._lock = threading.Lock()

    def open(self) -> Any:
        with self._lock:
            if not self._opened:
                self._opened.append(pickle.loads(self.payload))
            return self._opened[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return _SharedData, (self.payload,)

    def __sizeof__(self) -> int:
        return len(self.payload)


def _run(data: _SharedData, call: bytes, version: str) -> bytes:
    """On a worker. One that joined after the start has not had its version checked."""
    if version != __version__:
        raise TextstackError(f"A worker has textstack {__version__}. Install {version} on it.")
    shared = data.open()
    function, item = pickle.loads(call)
    # Never lifted, because the worker's other threads may be in the middle of their work.
    one_blas_thread()
    return _pickled(function(shared, item))


def _pickled(value: Any) -> bytes:
    # For users' own estimators, which may be defined in a script or a notebook.
    import cloudpickle

    return cloudpickle.dumps(value, protocol=5)


class ClusterWorkers(Workers):
    """`map` and `stream` run on the cluster, or on this machine once the cluster is lost."""

    def __init__(self, client: Any, threads: int | None, reporter: Reporter) -> None:
        super().__init__(threads)
        self._client, self._reporter = client, reporter
        self._executor: Executor = client.get_executor(pure=False)
        self._sent: dict[bytes, Any] = {}
        self._lock = threading.Lock()
        self._lost = False
        self._cores = sum(client.nthreads().values())

    @property
    def slots(self) -> int:
        return max(self._cores, self.threads)

    def map(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> list[Result]:
        todo = list(items)
        results = list(self._remotely(function, shared, iter(todo), deque(), len(todo)))
        return results + super().map(function, shared, todo[len(results) :])

    def stream(
        self, function: Callable[[Shared, Item], Result], shared: Shared, items: Iterable[Item]
    ) -> Iterator[Result]:
        todo, unanswered = iter(items), deque[Item]()
        yield from self._remotely(function, shared, todo, unanswered, _STREAMED_PER_CORE * self._cores)
        yield from super().stream(function, shared, unanswered)
        yield from super().stream(function, shared, todo)

    def leave(self) -> None:
        """After Ctrl-C, threads that still wait for results must not report the cluster as lost."""
        self._lost = True

    def _remotely(
        self,
        function: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Iterator[Item],
        unanswered: deque[Item],
        ahead: int,
    ) -> Iterator[Result]:
        """Results in order, with at most `ahead` items under way. Ends early if the cluster is lost."""
        if self._lost or not ahead:
            return
        futures: deque[Future[bytes]] = deque()
        try:
            data = self._send(shared)
            for item in items:
                unanswered.append(item)
                futures.append(self._submit(function, data, item))
                if len(futures) >= ahead:
                    yield self._first_result(futures, unanswered)
            while futures:
                yield self._first_result(futures, unanswered)
        except _Lost as reason:
            if not self._lost:
                self._lost = True
                self._reporter.warn(f"The cluster {reason}, so the rest runs on this machine.")
        finally:
            with self._lock:
                for future in futures:
                    if self._client.status == "running":
                        future.cancel()

    def _send(self, shared: Any) -> Any:
        """A Dask task, not scattered data, so that the scheduler can make it again if its worker dies."""
        payload = _pickled(shared)
        digest = hashlib.sha256(payload).digest()
        with self._lock, self._connected():
            data = self._sent.pop(digest, None)
            if data is None:
                data = self._client.submit(_SharedData, payload, key=f"shared-{uuid.uuid4().hex}")
            self._sent[digest] = data
            if len(self._sent) > _KEPT_SHARED_DATA:
                del self._sent[next(iter(self._sent))]
            return data

    def _submit(self, function: Callable[..., Any], data: Any, item: Any) -> Future[bytes]:
        # Dask learns how long tasks take by the first part of their keys.
        key = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"
        call = _pickled((function, item))
        with self._connected():
            return self._executor.submit(_run, data, call, __version__, key=key)  # type: ignore[call-arg]

    def _first_result(self, futures: deque[Future[bytes]], unanswered: deque[Any]) -> Any:
        from distributed import KilledWorker

        alone_since = time.monotonic()
        while not wait([futures[0]], timeout=1).done:
            with self._connected():
                if self._client.nthreads():
                    alone_since = time.monotonic()
            if time.monotonic() - alone_since > ABSENT_SECONDS:
                raise _Lost("has no workers left")
        if futures[0].cancelled():
            raise _Lost("can no longer be reached")
        try:
            result = pickle.loads(futures[0].result())
        except KilledWorker as error:
            raise _Lost("lost several workers to one task, perhaps for want of memory") from error
        futures.popleft()
        unanswered.popleft()
        return result

    @contextmanager
    def _connected(self) -> Iterator[None]:
        if self._lost or self._client.status != "running":
            raise _Lost("can no longer be reached")
        try:
            yield
        except Exception as error:  # Dask raises several kinds for a connection that has closed.
            raise _Lost("can no longer be reached") from error


class _Lost(Exception):
    """The cluster cannot finish the work. The message completes "The cluster ..."."""


@contextmanager
def connect(address: str, threads: int | None, reporter: Reporter) -> Iterator[Workers]:
    """Workers on the Dask scheduler at `address`, once it is known to be able to run this textstack."""
    require_extra("dask", "--cluster", "distributed")
    import dask
    import distributed

    if not address.strip():
        raise TextstackError("--cluster needs a scheduler's address, such as tcp://10.0.0.5:8786.")
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_SETTINGS))
        # Dask logs a lost connection with a traceback. The warning says what it means for the run.
        log = logging.getLogger("distributed")
        stack.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        try:
            # In a thread of its own, because a notebook's already has an event loop.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _check_scheduler(address)).result()
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # What another kind of server says can make Dask raise anything.
            raise TextstackError(
                f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give the "
                "address that it prints, such as tcp://10.0.0.5:8786."
            ) from error
        stack.callback(client.close)
        try:
            client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError as error:
            raise TextstackError(
                f"The Dask scheduler at {address} has no workers. Start some with: dask worker {address}"
            ) from error
        _check_versions(client, reporter)
        cores = client.nthreads()
        reporter.note(f"Cluster: {len(cores):,} workers with {sum(cores.values()):,} threads at {address}.")
        workers = ClusterWorkers(client, threads, reporter)
        stack.callback(workers.leave)
        yield workers


async def _check_scheduler(address: str) -> None:
    """A Dask client would wait for ever at a port that is open but silent, such as the dashboard's."""
    from distributed import Security, rpc

    arguments = Security().get_connection_args("client")
    async with asyncio.timeout(CONNECT_SECONDS), rpc(address, connection_args=arguments) as other:
        if "workers" not in await other.identity():
            raise ConnectionError("This is a worker's address.")


def _check_versions(client: Any, reporter: Reporter) -> None:
    """With the standard library's functions, because ours cannot be called where textstack is missing."""
    question = pkgutil.resolve_name, "textstack:__version__"
    found = client.run(*question, on_error="return")
    try:
        found["the scheduler"] = client.run_on_scheduler(*question)
    except (ImportError, AttributeError) as error:
        found["the scheduler"] = error
    wrong = [
        f"{where} has {version if isinstance(version, str) else 'none'}"
        for where, version in found.items()
        if version != __version__
    ]
    if wrong:
        raise TextstackError(
            f"The cluster needs textstack {__version__} on every machine, but {listed(wrong, 5)}. "
            "Install this version there, with the [dask] extra, and start Dask again."
        )
    differing = []
    for name in _LIBRARIES:
        on_workers = client.run(importlib.metadata.version, name, on_error="return").values()
        if any(version != importlib.metadata.version(name) for version in on_workers):
            differing.append(name)
    if differing:
        reporter.warn(
            f"Some workers have other versions of {listed(differing)}, so results may differ slightly."
        )
