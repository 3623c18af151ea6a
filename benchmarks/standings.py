"""Comparisons between contestants, from a folder of results and the peers' recorded scores."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from contestants import PEERS, PRESETS
from results import Result, Results
from scoring import error, noise


@dataclass(frozen=True)
class Best:
    score: float
    peer: str
    recorded: bool
    """Whether the score is from peers.tsv, and not from these results."""


class Standings:
    def __init__(self, results: Results, tasks: list[str], recorded: dict[tuple[str, str], float]) -> None:
        self.results, self.recorded = results, recorded
        self.found = {key: result for key, result in results.read().items() if result.task in tasks}
        self.tasks = [task for task in tasks if any(task == done for done, _ in self.found)]
        self.presets = [name for name in PRESETS if self.of(name)]
        self.peers = [name for name in PEERS if self.of(name)]
        self.contestants = self.presets + self.peers

    def of(self, contestant: str) -> list[Result]:
        return [self.found[task, contestant] for task in self.tasks if (task, contestant) in self.found]

    def best_peer(self, task: str) -> Best | None:
        """The best score that a peer has, in these results or in the record."""
        scores = [Best(self.found[task, p].score, p, False) for p in PEERS if (task, p) in self.found]
        scores += [Best(score, peer, True) for (name, peer), score in self.recorded.items() if name == task]
        return min(scores, key=lambda best: self.error(task, best.score), default=None)

    def metric(self, task: str) -> str:
        return next(result.metric for result in self.found.values() if result.task == task)

    def error(self, task: str, score: float) -> float:
        return error(self.metric(task), score)

    def behind(self, result: Result, score: float) -> float:
        """By how much the result is worse than `score`. Negative if it is better."""
        return self.error(result.task, result.score) - self.error(result.task, score)

    def error_ratio(self, result: Result) -> float | None:
        """The result's error over the best peer's. A perfect score has no ratio."""
        best = self.best_peer(result.task)
        if best is None:
            return None
        ours, theirs = self.error(result.task, result.score), self.error(result.task, best.score)
        return ours / theirs if ours > 0 and theirs > 0 else None

    def mean_error_ratio(self, contestant: str) -> tuple[float | None, int]:
        """The geometric mean of the error ratios, and the number of tasks in it."""
        ratios = [ratio for result in self.of(contestant) if (ratio := self.error_ratio(result))]
        return geometric_mean(ratios) if ratios else None, len(ratios)

    def noise(self, result: Result, peer: str) -> float | None:
        """The test set's noise in the difference from `peer`, if these results hold its predictions."""
        if (result.task, peer) not in self.found:
            return None
        truth, ours = self.results.predictions(result.task, result.contestant)
        return noise(result.metric, truth, ours, self.results.predictions(result.task, peer)[1])

    def speed_ups(self, ours: str, peer: str, seconds: Callable[[Result], float]) -> list[float]:
        """The peer's time over ours, for each task on which both were measured on the same machine."""
        pairs = [(result, self.found.get((result.task, peer))) for result in self.of(ours)]
        return [seconds(b) / seconds(a) for a, b in pairs if b and a.machine == b.machine]
