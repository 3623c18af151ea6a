"""Run textstack's presets and the peers on a folder of tasks, and print scores, times and peak memory."""

import argparse
import shlex
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from contestants import PEERS, PRESETS, can_run
from processes import Failed, measure
from results import Results
from scoring import METRICS
from standings import Standings
from summary import summarise
from tasks import Task, load_tasks, recorded_scores

from textstack.base.errors import TextstackError, unknown

TRIAL = Path(__file__).with_name("trial.py")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="holds tasks.toml and, optionally, peers.tsv")
    add("--tasks", default="", metavar="A,B", help="default: all")
    add("--run", default="fast,standard,sklearn", metavar="A,B", help=f"from {', '.join(PRESETS + PEERS)}")
    add("--results", type=Path, default=Path("build/benchmark"), help="where results accumulate")
    add("--missing", action="store_true", help="run only what the results folder lacks")
    add("--summary", action="store_true", help="run nothing: print the summary again")
    add("--peer-python", default=sys.executable, help="the Python that has the peers installed")
    add("--random-splits", default="", metavar="A,B", help="tasks to average cv_score minus test score over")
    add("--train-options", default="", help='for textstack train: --train-options="--time-limit 600"')
    return parser.parse_args()


def chosen(kind: str, names: str, valid: Iterable[str]) -> list[str]:
    wanted = names.split(",") if names else []
    for name in wanted:
        if name not in valid:
            raise unknown(kind, name, valid)
    return wanted


def run_trials(args: argparse.Namespace, todo: list[tuple[Task, str]], results: Results) -> list[str]:
    """Run one trial at a time, and return the names of those that failed."""
    failed = []
    for task, name in todo:
        python = args.peer_python if name in PEERS else sys.executable
        # An earlier result must not stand in for a trial that fails.
        results.forget(task.name, name)
        try:
            measure(
                python, TRIAL, args.folder, task.name, name, results.folder, *shlex.split(args.train_options)
            )
        except Failed as error:
            failed.append(f"{name} on {task.name}")
            print(error, file=sys.stderr)
        else:
            result = results.read()[task.name, name]
            figures = (
                f"{task.metric} {result.score:.4f}, {result.train_seconds:.2f} s, {result.peak_mb:,.0f} MB"
            )
            print(f"{task.name}, {name}: {figures}", file=sys.stderr)
    return failed


def main() -> None:
    args = arguments()
    tasks, results = load_tasks(args.folder), Results(args.results)
    names = chosen("task", args.tasks, tasks) or list(tasks)
    contestants = chosen("contestant", args.run, PRESETS + PEERS)
    random_splits = chosen("task", args.random_splits, tasks)
    chosen("metric", ",".join(tasks[name].metric for name in names), METRICS)
    todo = [
        (tasks[task], name)
        for task in names
        for name in contestants
        if can_run(name, tasks[task]) and not (args.missing and results.has(task, name))
    ]
    failed = [] if args.summary else run_trials(args, todo, results)

    standings = Standings(results, names, recorded_scores(args.folder))
    if not standings.found:
        sys.exit(f"{args.results} holds no results for these tasks.")
    summary = summarise(standings, random_splits)
    (args.results / "summary.md").write_text(summary, "utf-8")
    print(summary)
    if find_spec("matplotlib"):
        from chart import draw

        draw(standings, args.results / "chart.svg")
    else:
        print("No chart: it needs matplotlib.", file=sys.stderr)
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        main()
    except (TextstackError, FileNotFoundError, Failed) as error:
        sys.exit(str(error))
