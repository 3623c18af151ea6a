"""Fitting a run into the machine's memory and the user's time."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from textstack.base.errors import TextstackError
from textstack.base.progress import Deadline
from textstack.features.store import Features
from textstack.members.protocol import Job, Member
from textstack.training.plan import sample_job
from textstack.validation.folds import restricted

_GB = 1 << 30
_SAMPLE_CHARACTERS = 150_000


def memory_needed(features: Features, width: int, members: int) -> int:
    """Bytes at the peak, with the members run one at a time."""
    characters = features.characters
    text = 50 * characters * (2 if features.layout.pairs else 1)
    return int(text + len(features) * (500 + width * (12 * members + 16)))


def memory_free() -> int:
    """What the system has to spare, within this process's own caps."""
    import psutil

    process = psutil.Process()
    free = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(cap - process.memory_info().vms)
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (text := container.read_text().strip()).isdigit():
        free.append(int(text) - process.memory_info().rss)
    return min(free)


def check_memory(features: Features, width: int, members: int) -> int:
    """Refuse a table that would not fit. Returns how many members there is room to run at once."""
    needed = memory_needed(features, width, members)
    if needed < _GB // 4:
        return members
    free = memory_free()
    if needed > free:
        rows = int(0.8 * len(features) * max(free, 0) / needed)
        raise TextstackError(
            f"Training on these {len(features):,} rows needs about {needed / _GB:.1f} GB of memory, and "
            f"{max(free, 0) / _GB:.1f} GB is free. Train on a sample of about {rows:,} rows, leave out long "
            "columns with --ignore, or use a larger machine."
        )
    # The first member is the largest: each further one needs about half as much.
    room = min(0.8 * free, max(6 * _GB, 1.6 * needed))
    return 1 + max(0, int((room - needed) / (needed / 2)))


def deadlines(job: Job, members: int) -> tuple[Deadline, Deadline]:
    """When the members must end, and when the stack must, to leave time for the files and the report."""
    if not job.deadline.limited:
        return job.deadline, job.deadline
    left = max(job.deadline.left, 0)
    cells = len(job.cv.rows) * (job.task.width + 3)
    writing = 0.3 + 0.01 * left + 4e-7 * cells
    stacking = 0.03 * left + 1e-7 * cells * members
    return Deadline(job.deadline.at - min(0.6 * left, writing + stacking)), Deadline(
        job.deadline.at - writing
    )


def affordable(job: Job, first: Member) -> tuple[Job, np.ndarray | None]:
    """The job itself, or one on a sample of its rows (and those rows) if time allows no member on all."""
    size = job.features.characters + len(job.labels) * 10 * job.task.width
    if not job.deadline.limited or not first.light or size < 8 * _SAMPLE_CHARACTERS:
        return job, None
    sample = sample_job(job, max(100, int(len(job.labels) * _SAMPLE_CHARACTERS / size)))
    started = time.perf_counter()
    first.fit(replace(sample, deadline=Deadline()))
    # Larger tables miss the processor's cache more often, and their results must be stacked and written.
    per_row = 2.5 * (time.perf_counter() - started) / len(sample.labels)
    count = max(int(job.deadline.left / per_row), len(sample.labels))
    rows = np.sort(np.random.default_rng(job.seed).permutation(len(job.labels))[:count])
    validation = restricted(job.cv, rows) if count < len(job.labels) else None
    if validation is None:
        return job, None
    job.reporter.warn(
        f"The time limit allows only {count:,} of the {len(job.labels):,} rows. Raise it to use all."
    )
    features = Features(job.features.frame[rows], job.features.layout, job.workers, training=True)
    return replace(job, features=features, labels=job.labels[rows], cv=validation), rows
