"""Comparisons between contestants, from a folder of results and the peers' recorded scores."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import geometric_mean

from contestants import PEERS, PRESETS
from results import Result, Results
from scoring import noise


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
        """The highest score that a peer has, in these results or in the record."""
        scores = [Best(self.found[task, p].score, p, False) for p in PEERS if (task, p) in self.found]
        scores += [Best(score, peer, True) for (name, peer), score in self.recorded.items() if name == task]
        return max(scores, key=lambda best: best.score, default=None)

    def error_ratio(self, result: Result) -> float | None:
        """The result's error, 1 minus its score, over the best peer's. A perfect score has no ratio."""
        best = self.best_peer(result.task)
        return (1 - result.score) / (1 - best.score) if best and max(best.score, result.score) < 1 else None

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
