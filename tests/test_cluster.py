"""A real scheduler and real worker processes, on loopback."""

import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import count, islice

import made_up
import numpy as np
import polars as pl
import pytest

from textstack.base import cluster, errors
from textstack.base.errors import TextstackError
from textstack.base.progress import OutOfTime, Reporter
from textstack.features.sparse.rows import Sparse

distributed = pytest.importorskip("distributed")


class Dask:
    def __init__(self, folder):
        self.folder, self.processes, self.client = folder, [], None

    def open(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        self.address = until(lambda: file.exists() and file.read_text().endswith("}") and read(file))[
            "address"
        ]
        self.client = distributed.Client(self.address, set_as_default=False)

    def start(self, *arguments, **environment):
        loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *map(str, arguments), *loopback],
            cwd=self.folder,
            env={**os.environ, "DASK_TEMPORARY_DIRECTORY": str(self.folder), **environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def workers(self, number, **environment):
        """Without a nanny, so that one that is killed stays dead."""
        wanted = len(self.client.nthreads()) + number
        arguments = "worker", self.address, "--nthreads", 1, "--no-nanny"
        started = [self.start(*arguments, **environment) for _ in range(number)]
        self.client.wait_for_workers(wanted, timeout=120)
        return started

    def kill(self, worker):
        left = len(self.client.nthreads()) - 1
        worker.kill()
        until(lambda: len(self.client.nthreads()) == left)

    def done_by_worker(self):
        return self.client.run(lambda dask_worker: dask_worker.state.executed_count)

    @contextmanager
    def killing(self, worker, after):
        """Kill `worker` in the middle of a task, once it has finished `after` more of them."""
        address = next(a for a, pid in self.client.run(os.getpid).items() if pid == worker.pid)
        goal, over = self.done_by_worker()[address] + after, threading.Event()

        def at_work(dask_worker):
            return dask_worker.state.executed_count >= goal and dask_worker.state.executing_count > 0

        def watch():
            while not over.wait(0.005):
                if self.client.run(at_work, workers=[address])[address]:
                    return worker.kill()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
        assert worker.wait(5) != 0


def read(file):
    return json.loads(file.read_text())


def until(condition):
    for _ in range(2400):
        if found := condition():
            return found
        time.sleep(0.05)
    raise TimeoutError


@contextmanager
def running(folder):
    dask = Dask(folder)
    try:
        dask.open()
        yield dask
    finally:
        if dask.client:
            dask.client.close()
        for process in dask.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def dask(tmp_path_factory):
    with running(tmp_path_factory.mktemp("dask")) as dask:
        dask.pair = dask.workers(2)
        yield dask


@contextmanager
def connected(dask):
    reporter = Reporter()
    with cluster.connect(dask.address, 1, reporter) as workers:
        yield workers, reporter


def test_map_keeps_order_and_opens_what_is_shared_once_on_each_worker(dask):
    def work(shared, item):
        time.sleep(0.02)
        return int(shared[item]), shared.flags.writeable, os.getpid(), id(shared), np.zeros(1 << 16)

    with connected(dask) as (workers, _):
        squares = np.arange(100_000) ** 2
        results = workers.map(work, squares, range(12)) + workers.map(work, squares.copy(), range(12, 24))
        assert workers.map(work, squares, []) == []
    values, writeable, processes, objects, arrays = zip(*results, strict=True)
    assert list(values) == [item**2 for item in range(24)]
    assert set(processes) == {worker.pid for worker in dask.pair}
    assert len(set(zip(processes, objects, strict=True))) == 2
    assert all(writeable)
    assert all(array.flags.writeable for array in arrays)


@pytest.mark.parametrize("kind", [OutOfTime, TextstackError, OSError])
def test_work_raises_as_it_would_locally(dask, kind):
    def fail(shared, item):
        raise shared(f"item {item}")

    with connected(dask) as (workers, reporter), pytest.raises(kind, match="item 0"):
        workers.map(fail, kind, range(5))
    assert not reporter.warnings


def test_a_stream_reads_only_a_few_items_ahead(dask):
    endless = count()
    with connected(dask) as (workers, _):
        results = workers.stream(lambda shared, item: shared * item, 3, endless)
        assert list(islice(results, 10)) == list(range(0, 30, 3))
        results.close()
    assert next(endless) <= 14


def test_a_folder_is_predicted_as_it_is_locally(dask, command, tmp_path):
    made_up.mixed().write_csv("train.csv")
    command("train", "train.csv", "--label", "label", "--preset", "fast", "--out", "model", "--no-report")
    (tmp_path / "parts").mkdir()
    for part in range(7):
        rows = made_up.mixed(20 + 30 * (part % 3), seed=part).drop("label").cast({"price": pl.String})
        rows[0, "price"] = "dear"
        rows.write_parquet(f"parts/{part}.parquet")
    before = sum(dask.done_by_worker().values())
    there = command("predict", "model", "parts", "--proba", "--cluster", dask.address)
    assert sum(dask.done_by_worker().values()) >= before + 7
    assert there.stdout == command("predict", "model", "parts", "--proba").stdout
    assert there.stderr.count("'dear'") == 1

    made_up.mixed().drop("text").write_parquet("parts/8.parquet")
    refusal = command("predict", "model", "parts", "--out", "out.csv", "--cluster", dask.address, status=2)
    assert 'No column "text"' in refusal.stderr
    assert not (tmp_path / "out.csv").exists()


def test_tuned_training_equals_the_local_run_even_if_a_worker_is_killed(dask, command):
    made_up.mixed(200).write_csv("train.csv")
    made_up.mixed(50, seed=9).write_csv("test.csv")

    def train(out, *more):
        options = "--label", "label", "--test", "test.csv", "--tune", 2, "--folds", 2, "--no-report", "--json"
        summary = json.loads(command("train", "train.csv", *options, "--out", out, *more).stdout)
        files = "predictions.csv", "members-test.csv", "oof.csv"
        tables = [pl.read_csv(f"{out}/{file}").select(pl.selectors.float()).to_numpy() for file in files]
        return summary, np.concatenate([table.ravel() for table in tables])

    local, expected = train("local")
    assert "trees" in local["members"]
    before = dask.done_by_worker()
    runs = [train("whole", "--cluster", dask.address)]
    assert all(done > before[worker] + 10 for worker, done in dask.done_by_worker().items())
    with dask.killing(dask.pair[0], after=8):
        runs.append(train("killed", "--cluster", dask.address))
    dask.pair[0] = dask.workers(1)[0]
    for summary, found in runs:
        assert summary["warnings"] == local["warnings"]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_a_cluster_that_cannot_work_is_refused_and_one_that_is_lost_costs_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "ABSENT_SECONDS", 0)
    other = tmp_path / "other" / "textstack"
    other.mkdir(parents=True)
    (other / "__init__.py").write_text('__version__ = "0.0.1"')
    with running(tmp_path) as dask:
        with monkeypatch.context() as hurried:
            hurried.setattr(cluster, "WORKER_SECONDS", 0.1)
            with pytest.raises(TextstackError, match=r"has no workers.*dask worker tcp"), connected(dask):
                pass
        [stranger] = dask.workers(1, PYTHONPATH=str(other.parent))
        with pytest.raises(TextstackError, match=r"tcp://127\S+ has 0\.0\.1"), connected(dask):
            pass
        dask.kill(stranger)

        [only] = dask.workers(1)
        with connected(dask) as (streaming, first), connected(dask) as (mapping, second):
            results = streaming.stream(lambda shared, item: (shared + item, os.getpid()), 100, range(20))
            found = list(islice(results, 3))
            dask.kill(only)
            found += results
            dask.scheduler.kill()
            assert mapping.map(lambda shared, item: shared + item, 1, range(3)) == [1, 2, 3]
    assert [value for value, _ in found] == list(range(100, 120))
    assert (found[0][1], found[-1][1]) == (only.pid, os.getpid())
    assert first.warnings == ["The cluster has no workers left, so the rest runs on this machine."]
    assert second.warnings == ["The cluster can no longer be reached, so the rest runs on this machine."]


def test_an_address_without_a_scheduler_is_refused(dask, command, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        dashboard = read(dask.folder / "scheduler.json")["services"]["dashboard"]
        ports = closed.getsockname()[1], silent.getsockname()[1], dashboard
        malformed = f"nonsense://127.0.0.1:{ports[0]}", "127.0.0.1:port", ""
        for address in (*(f"127.0.0.1:{port}" for port in ports), *dask.client.nthreads(), *malformed):
            refusal = command("train", "train.csv", "--label", "label", "--cluster", address, status=2)
            assert "such as tcp://" in refusal.stderr


def test_a_missing_extra_names_the_install_command(command, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    refusal = command("train", "train.csv", "--label", "label", "--cluster", "unused", status=2)
    assert "pip install '.[dask]'" in refusal.stderr


@pytest.mark.parametrize("rows", [[2, 0, 1, 0], []])
def test_sparse_rows_are_sent_without_the_entries_between_them(rows):
    entries = np.arange(100_000)
    starts = np.array([10, 500, 90_000])
    whole = Sparse(
        starts, np.add(starts, [3, 0, 2]), entries.astype(np.uint32), entries.astype(np.float32), 100_000
    )
    chosen = whole[np.array(rows, int)]
    sent = pickle.dumps(chosen)
    assert len(sent) < 1000
    np.testing.assert_array_equal(pickle.loads(sent).to_scipy().toarray(), chosen.to_scipy().toarray())
