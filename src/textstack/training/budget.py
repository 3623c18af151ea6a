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
_BYTES_PER_CHARACTER = 50
_BYTES_PER_ROW = 500
_BYTES_PER_MEMBER_SCORE = 12
_BYTES_PER_SCORE = 16
"""The estimate of peak memory. Higher figures refuse tables that would fit, and lower ones risk a crash."""
_SMALL_NEED = _GB // 4
"""A run that needs less is taken to fit, without asking the system."""
_USABLE_SHARE = 0.8
"""Of the free memory. The rest is a margin for the estimate's error."""
_MODEST_MEMORY = 6 * _GB
_MOST_GROWTH = 1.6
"""Running members at once is faster, but may raise the need only to `_MODEST_MEMORY` or by this factor."""

_WRITING_SECONDS = 0.3
_WRITING_SHARE = 0.01
_WRITING_SECONDS_PER_CELL = 4e-7
_STACKING_SHARE = 0.03
_STACKING_SECONDS_PER_CELL = 1e-7
"""The time kept back for the files and the stack. More is taken from the members, and less overruns."""
_MOST_RESERVED = 0.6
"""The largest share of the time left that is kept back, so that the members always get some."""
_OTHER_OOF_COLUMNS = 3
"""The row, the fold and the label, which `oof.csv` has beside the probabilities."""

_SAMPLE_CHARACTERS = 150_000
_FEWEST_SAMPLE_ROWS = 100
"""The size of the sample on which the first member is timed. A larger one times it better, but costs more."""
_FEWEST_SAMPLES = 8
"""A table is timed only if it is this many times the sample. Otherwise the timing costs too much of a fit."""
_CHARACTERS_PER_SCORE = 10
"""What a row's score for one class counts as in a table's size, so that many classes shrink the sample."""
_SLOWDOWN = 2.5
"""Larger tables miss the processor's cache more often, and their results must be stacked and written."""


def memory_needed(features: Features, width: int, members: int) -> int:
    """Bytes at the peak, with the members run one at a time."""
    text = _BYTES_PER_CHARACTER * features.characters
    if features.layout.pairs:
        text *= 2
    row = _BYTES_PER_ROW + width * (_BYTES_PER_MEMBER_SCORE * members + _BYTES_PER_SCORE)
    return int(text + len(features) * row)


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
    if needed < _SMALL_NEED:
        return members
    free = memory_free()
    if needed > free:
        rows = int(_USABLE_SHARE * len(features) * max(free, 0) / needed)
        raise TextstackError(
            f"Training on these {len(features):,} rows needs about {needed / _GB:.1f} GB of memory, and "
            f"{max(free, 0) / _GB:.1f} GB is free. Train on a sample of about {rows:,} rows, leave out long "
            "columns with --ignore, or use a larger machine."
        )
    # The first member is the largest: each further one needs about half as much.
    room = min(_USABLE_SHARE * free, max(_MODEST_MEMORY, _MOST_GROWTH * needed))
    return 1 + max(0, int((room - needed) / (needed / 2)))


def deadlines(job: Job, members: int) -> tuple[Deadline, Deadline]:
    """When the members must end, and when the stack must, to leave time for the files and the report."""
    if not job.deadline.limited:
        return job.deadline, job.deadline
    left = max(job.deadline.left, 0)
    cells = len(job.cv.rows) * (job.task.width + _OTHER_OOF_COLUMNS)
    writing = _WRITING_SECONDS + _WRITING_SHARE * left + _WRITING_SECONDS_PER_CELL * cells
    stacking = _STACKING_SHARE * left + _STACKING_SECONDS_PER_CELL * cells * members
    reserved = min(_MOST_RESERVED * left, writing + stacking)
    return Deadline(job.deadline.at - reserved), Deadline(job.deadline.at - writing)


def affordable(job: Job, first: Member) -> tuple[Job, np.ndarray | None]:
    """The job itself, or one on a sample of its rows (and those rows) if time allows no member on all."""
    size = job.features.characters + len(job.labels) * _CHARACTERS_PER_SCORE * job.task.width
    if not job.deadline.limited or not first.light or size < _FEWEST_SAMPLES * _SAMPLE_CHARACTERS:
        return job, None
    sample = sample_job(job, max(_FEWEST_SAMPLE_ROWS, int(len(job.labels) * _SAMPLE_CHARACTERS / size)))
    started = time.perf_counter()
    first.fit(replace(sample, deadline=Deadline()))
    per_row = _SLOWDOWN * (time.perf_counter() - started) / len(sample.labels)
    count = max(int(job.deadline.left / per_row), len(sample.labels))
    rows = np.sort(np.random.default_rng(job.seed).permutation(len(job.labels))[:count])
    cv = restricted(job.cv, rows) if count < len(job.labels) else None
    if cv is None:
        return job, None
    job.reporter.warn(
        f"The time limit allows only {count:,} of the {len(job.labels):,} rows. Raise it to use all."
    )
    features = job.features.sample(rows)
    return replace(job, features=features, labels=job.labels[rows], cv=cv), rows
