"""Slow members are kept on disk until the run ends, so that an interrupted run need not fit them again."""

import hashlib
import shutil
import time
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from textstack import __version__
from textstack.base.atomic import atomic_file
from textstack.base.cache import cache_folder
from textstack.base.errors import TextstackError
from textstack.members.protocol import FitResult, Job, Member
from textstack.model.format.archive import read_archive, write_archive
from textstack.model.format.types import UnknownType

WORTH_KEEPING = 3.0
"""Seconds. A quicker member costs little to fit again, so it is not written to disk."""
_STALE_SECONDS = 7 * 24 * 3600
"""How long an interrupted run can be resumed. Longer keeps more leftovers on the disk."""


class Checkpoints:
    """Found again only by the same rows, labels, weights, splits, seed, time limit and member settings."""

    def __init__(self, job: Job, time_limit: float | None) -> None:
        self._job, self._time_limit = job, time_limit
        self._root = cache_folder() / "resume"

    @cached_property
    def _folder(self) -> Path:
        job = self._job
        facts = (__version__, job.features.layout, job.task, job.metric, job.seed, self._time_limit)
        digest = hashlib.sha256(repr(facts).encode())
        arrays = [job.features.column(name).hash().to_numpy() for name in job.features.frame.columns]
        for array in [*arrays, job.labels, job.cv.groups, *([] if job.weights is None else [job.weights])]:
            digest.update(array.tobytes())
        for split in job.cv.splits:
            digest.update(split.train_rows.tobytes() + b"|" + split.validation_rows.tobytes())
        return self._root / digest.hexdigest()[:32]

    def _file(self, member: Member) -> Path:
        return self._folder / hashlib.sha256(repr(member).encode()).hexdigest()[:32]

    def _has_checkpoints(self) -> bool:
        return any(self._root.glob("*"))

    def load(self, member: Member) -> FitResult | None:
        with suppress(OSError, ValueError, UnknownType):
            if self._has_checkpoints() and self._file(member).exists():
                return read_archive(self._file(member))
        return None

    def keep(self, member: Member, fitted: FitResult, seconds: float) -> None:
        """A checkpoint is a convenience: failing to write one does not stop the run."""
        if seconds >= WORTH_KEEPING and not member.light:
            with (
                suppress(OSError, TypeError, TextstackError, MemoryError),
                atomic_file(self._file(member)) as draft,
            ):
                write_archive(fitted, draft)

    def discard(self) -> None:
        """Remove this run's checkpoints, and those of runs that nobody came back to."""
        with suppress(OSError):
            for folder in list(self._root.glob("*")):
                if folder == self._folder or time.time() - folder.stat().st_mtime > _STALE_SECONDS:
                    shutil.rmtree(folder, ignore_errors=True)
