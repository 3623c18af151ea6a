"""Run a command in its own process, and measure its time and peak memory."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TEXTSTACK = Path(sys.executable).with_name("textstack")

# A process inherits its parent's peak memory, so the parent of a measured command has to be tiny.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Failed(Exception):
    """A measured command did not end well."""


@dataclass(frozen=True)
class Finished:
    output: str
    messages: str
    seconds: float
    peak_mb: float
    """The peak resident memory of the command's largest process."""

    @property
    def compiled(self) -> bool:
        """Whether textstack said that it was compiling kernels."""
        return "Compiling" in self.messages


def megabytes(maxrss: float) -> float:
    """`ru_maxrss` is in bytes on macOS and in KiB on Linux."""
    return maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {platform.system()}"


def measure(*command: object, env: dict[str, str] | None = None, quiet: bool = True) -> Finished:
    """Run `command`, with `env` added to the environment. Unless `quiet`, its standard error shows."""
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as usage:
        done = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _LAUNCHER, usage.name, *words],
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if quiet else None,
            encoding="utf-8",
            errors="replace",
        )
        messages = done.stderr or ""
        if done.returncode:
            raise Failed(f"{' '.join(words)} ended with status {done.returncode}\n{messages[-3000:]}")
        seconds, peak = map(float, usage.read().split())
    return Finished(done.stdout, messages, seconds, megabytes(peak))


def train(
    data: Path, label: str, model: Path, *options: object, **how: Any
) -> tuple[dict[str, Any], Finished]:
    """`textstack train`: the summary that it prints, and its process. `how` goes to `measure`."""
    fixed = ["--label", label, "--out", model, "--json", "--no-report"]
    finished = measure(TEXTSTACK, "train", data, *fixed, *options, **how)
    return json.loads(finished.output), finished


def train_warm(data: Path, label: str, model: Path, *options: object) -> tuple[dict[str, Any], Finished]:
    """`train`, repeated if it had to compile, so that the compiler is in neither its time nor its memory."""
    summary, finished = train(data, label, model, *options)
    return train(data, label, model, *options) if finished.compiled else (summary, finished)
