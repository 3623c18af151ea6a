"""A folder of results: for each task and contestant, its figures as JSON and its test predictions."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Result:
    task: str
    contestant: str
    metric: str
    score: float
    train_seconds: float
    peak_mb: float
    """While training."""
    rows_per_second: float
    row_seconds: float
    machine: str
    date: str
    cv_score: float | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, task: str, contestant: str, suffix: str) -> Path:
        return self.folder / f"{task}.{contestant}.{suffix}"

    def has(self, task: str, contestant: str) -> bool:
        return self._path(task, contestant, "json").exists()

    def forget(self, task: str, contestant: str) -> None:
        self._path(task, contestant, "json").unlink(missing_ok=True)

    def save(self, result: Result, truth: np.ndarray, predicted: np.ndarray) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        np.savez(self._path(result.task, result.contestant, "npz"), truth=truth, predicted=predicted)
        figures = json.dumps(dataclasses.asdict(result), indent=1)
        self._path(result.task, result.contestant, "json").write_text(figures)

    def read(self) -> dict[tuple[str, str], Result]:
        found = [Result(**json.loads(path.read_text())) for path in self.folder.glob("*.*.json")]
        return {(result.task, result.contestant): result for result in found}

    def predictions(self, task: str, contestant: str) -> tuple[np.ndarray, np.ndarray]:
        """The test file's labels, and what the contestant made of them."""
        with np.load(self._path(task, contestant, "npz")) as arrays:
            return arrays["truth"], arrays["predicted"]
