"""The standings as Markdown tables."""

from collections.abc import Callable
from statistics import geometric_mean, mean

from markdown_tables import table
from results import Result
from standings import Standings

TIMES: dict[str, Callable[[Result], float]] = {
    "Training": lambda result: result.train_seconds,
    "Batch prediction": lambda result: 1 / result.rows_per_second,
    "One row": lambda result: result.row_seconds,
}


def _cells(standings: Standings, task: str, names: list[str], show: Callable[[Result], str]) -> list[str]:
    return [show(result) if (result := standings.found.get((task, name))) else "" for name in names]


def _by_task(standings: Standings, title: str, show: Callable[[Result], str]) -> str:
    names = standings.contestants
    return table(title, ["Task", *names], [[t, *_cells(standings, t, names, show)] for t in standings.tasks])


def _scores(standings: Standings) -> str:
    rows = []
    for task in standings.tasks:
        best = standings.best_peer(task)
        rival = f"{best.score:.4f} {best.peer}" if best else ""
        if best and best.recorded:
            rival += " (recorded)"
        scores = _cells(standings, task, standings.contestants, lambda result: f"{result.score:.4f}")
        rows.append([task, standings.metric(task), *scores, rival])
    return table("Test scores", ["Task", "Metric", *standings.contestants, "Best peer"], rows)


def _error_ratios(standings: Standings) -> str:
    def show(result: Result) -> str:
        ratio = standings.error_ratio(result)
        return f"{ratio:.3f}" if ratio else ""

    names = standings.contestants
    rows = [[task, *_cells(standings, task, names, show)] for task in standings.tasks]
    means = [standings.mean_error_ratio(name) for name in names]
    rows.append(
        ["Geometric mean", *(f"{ratio:.3f} ({count} tasks)" if ratio else "" for ratio, count in means)]
    )
    return table("Error over the best peer's error", ["Task", *names], rows)


def _wins(standings: Standings) -> str:
    """A peer's score in these results, or else its recorded one."""
    scores = standings.recorded | {key: result.score for key, result in standings.found.items()}
    peers = sorted({name for _, name in scores} - set(standings.presets))
    rows = []
    for preset in standings.presets:
        cells = []
        for peer in peers:
            won = [
                standings.behind(r, scores[r.task, peer]) <= 0
                for r in standings.of(preset)
                if (r.task, peer) in scores
            ]
            cells.append(f"{sum(won)} of {len(won)}")
        rows.append([preset, *cells])
    return table("Tasks with a score at least as good as the peer's", ["Preset", *peers], rows)


def _losses(standings: Standings) -> str:
    rows = []
    for preset in standings.presets:
        for result in standings.of(preset):
            best = standings.best_peer(result.task)
            if best and (behind := standings.behind(result, best.score)) > 0:
                noise = standings.noise(result, best.peer)
                if noise is None:
                    verdict = ["", "not tested"]
                else:
                    verdict = [f"{noise:.4f}", "yes" if behind > noise else "no"]
                rows.append([preset, result.task, best.peer, f"{behind:.4f}", *verdict])
    header = ["Preset", "Task", "Peer", "Behind by", "Noise", "Beyond noise"]
    return table("Losses to the best peer", header, rows or [["none", *[""] * 5]])


def _optimism(standings: Standings, random_splits: list[str]) -> str:
    presets = standings.presets
    rows = [
        [task, *_cells(standings, task, presets, lambda r: f"{r.cv_score - r.score:+.4f}")]
        for task in standings.tasks
    ]
    chosen = [task for task in standings.tasks if task in random_splits] if random_splits else standings.tasks
    optimism = [[r.cv_score - r.score for r in standings.of(name) if r.task in chosen] for name in presets]
    title = "Mean of the random splits" if random_splits else "Mean"
    rows.append([title, *(f"{mean(each):+.4f} ({len(each)} tasks)" if each else "" for each in optimism)])
    return table("cv_score minus test score", ["Task", *presets], rows)


def _speed_ups(standings: Standings) -> str:
    rows = []
    for preset in standings.presets:
        for peer in standings.peers:
            ratios = [standings.speed_ups(preset, peer, seconds) for seconds in TIMES.values()]
            if ratios[0]:
                rows.append([preset, peer, len(ratios[0]), *(f"{geometric_mean(r):.1f}x" for r in ratios)])
    header = ["Preset", "Peer", "Tasks", *TIMES]
    return table("Times as fast as the peer (geometric mean)", header, rows) if rows else ""


def summarise(standings: Standings, random_splits: list[str]) -> str:
    results = standings.found.values()
    places = sorted({f"{result.machine} on {result.date}" for result in results})
    parts = [f"Measured on {'; '.join(places)}.\n"]
    options = {" ".join(result.details.get("options", [])) for result in results}
    parts += [f"Some results used `{words}`.\n" for words in sorted(options) if len(words.split()) > 2]
    parts += [_scores(standings), _error_ratios(standings)]
    if standings.presets:
        parts += [_wins(standings), _losses(standings), _optimism(standings, random_splits)]
    parts += [
        _speed_ups(standings),
        _by_task(standings, "Training, seconds", lambda result: f"{result.train_seconds:.2f}"),
        _by_task(standings, "Peak memory in training, MB", lambda result: f"{result.peak_mb:,.0f}"),
        _by_task(standings, "Prediction, rows a second", lambda result: f"{result.rows_per_second:,.0f}"),
        _by_task(standings, "One row, milliseconds", lambda result: f"{1000 * result.row_seconds:.3f}"),
    ]
    return "\n".join(filter(None, parts))
