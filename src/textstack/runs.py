"""The table of runs: a JSON Lines file in the working folder.

The file is only appended to, under a lock, so a crash can damage no line but its own. Each line holds the
format version, a run's number and some of its fields; a later line for the same run adds to the earlier.
"""

import hashlib
import json
import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from textstack.base.atomic import flush
from textstack.base.errors import TextstackError

FILE_NAME = "textstack-runs.jsonl"
FORMAT = 1
_FINGERPRINT_DIGITS = 12
_COMMIT_DIGITS = 10
"""Enough to tell one folder's files and commits apart, and few enough for a column of `textstack runs`."""


@dataclass(frozen=True)
class RunRecord:
    """One training. A figure that is undefined is None."""

    run: int
    date: str
    commit: str | None
    """The working folder's git commit, with `-dirty` if tracked files had changed."""
    data: str
    fingerprint: str | None
    """The start of the data file's SHA-256."""
    model: str
    preset: str
    members: list[str]
    metric: str
    score: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    seconds: float
    leaderboard: float | None = None


@dataclass(frozen=True)
class RunTable:
    runs: list[RunRecord]
    damaged: list[int]
    """The numbers, from 1, of the lines that could not be read."""
    last: int
    """The highest run number in use."""


def record_run(
    *,
    model: Path,
    data: Path,
    preset: str,
    members: list[str],
    metric: str,
    score: float | None,
    precision: float,
    recall: float,
    f1: float,
    seconds: float,
    folder: Path = Path(),
) -> int:
    """Add a training to the table in `folder`, and return its number."""
    run = RunRecord(
        run=0,
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        commit=_commit(folder),
        data=str(data),
        fingerprint=_fingerprint(data),
        model=str(model),
        preset=preset,
        members=list(members),
        metric=metric,
        score=_finite(score),
        precision=_finite(precision),
        recall=_finite(recall),
        f1=_finite(f1),
        seconds=round(float(seconds), 3),
    )
    with _locked(folder):
        run = replace(run, run=read_runs(folder).last + 1)
        _append(folder, asdict(run))
    return run.run


def record_leaderboard(run: int, score: float, folder: Path = Path()) -> None:
    """Note the score that a run's predictions got elsewhere. A later one replaces it."""
    if not math.isfinite(score):
        raise TextstackError(f"A leaderboard score must be a finite number, not {score}.")
    numbers = [entry.run for entry in read_runs(folder).runs]
    if run not in numbers:
        known = f"The latest is {numbers[-1]}" if numbers else "It has none"
        raise TextstackError(
            f"No run {run} in {folder / FILE_NAME}. {known}: "
            "run `textstack runs` in the folder where you trained to list them."
        )
    with _locked(folder):
        _append(folder, {"run": run, "leaderboard": float(score)})


def read_runs(folder: Path = Path()) -> RunTable:
    """The runs recorded in `folder`, oldest first. Reading takes no lock, so a read-only folder will do."""
    path = folder / FILE_NAME
    try:
        lines = path.read_bytes().splitlines()
    except FileNotFoundError:
        lines = []
    except OSError as error:
        raise TextstackError(f"Cannot read {path}: {error.strerror}. Fix that, or move it away.") from error

    names = {field.name for field in fields(RunRecord)}
    runs: dict[int, RunRecord] = {}
    damaged, last = [], 0
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        match _parsed(line):
            case {"format": int(version)} if version > FORMAT:
                raise TextstackError(
                    f"{path} was written by a newer textstack (format {version}; this one reads {FORMAT}). "
                    "Upgrade textstack, or move the file away to start a new table."
                )
            case {"format": int(), "run": int(run)} as entry:
                last = max(last, run)
                values = {name: value for name, value in entry.items() if name in names}
                try:
                    runs[run] = replace(runs[run], **values) if run in runs else RunRecord(**values)
                except TypeError:
                    damaged.append(number)
            case _:
                damaged.append(number)
    return RunTable(list(runs.values()), damaged, last)


def _parsed(line: bytes) -> Any:
    with suppress(ValueError):
        return json.loads(line)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        with FileLock(folder / f"{FILE_NAME}.lock"):
            yield
    except OSError as error:
        raise TextstackError(
            f"Cannot write {folder / FILE_NAME}: {error.strerror}. Work in a folder that you can write to."
        ) from error


def _append(folder: Path, entry: dict[str, Any]) -> None:
    line = json.dumps({"format": FORMAT, **entry}).encode() + b"\n"
    with (folder / FILE_NAME).open("a+b") as file:
        if file.tell():
            # A torn last line has no line end, and must not swallow this one.
            file.seek(-1, os.SEEK_END)
            line = line if file.read(1) == b"\n" else b"\n" + line
        file.write(line)
    flush(folder / FILE_NAME, folder)


def _finite(figure: float | None) -> float | None:
    return float(figure) if figure is not None and math.isfinite(figure) else None


def _fingerprint(data: Path) -> str | None:
    # A pipe cannot be read a second time.
    if not data.is_file():
        return None
    with data.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_FINGERPRINT_DIGITS]


def _commit(folder: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", f"--abbrev={_COMMIT_DIGITS}", "--exclude=*"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
