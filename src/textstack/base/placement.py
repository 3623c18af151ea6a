"""Where a run's work goes: to local threads, or to a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from textstack.base.progress import Reporter
from textstack.base.workers import Workers


@contextmanager
def workers_for(threads: int | None, cluster: str | None, reporter: Reporter) -> Iterator[Workers]:
    """Local threads, or a connection to a Dask scheduler."""
    if cluster is None:
        yield Workers(threads)
        return
    from textstack.base.cluster import connect

    with connect(cluster, threads, reporter) as workers:
        yield workers
