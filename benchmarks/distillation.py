"""The share of a deep stack's gain that distillation keeps.

A sample of a task's training rows keeps its labels, and the others are the unlabelled rows.
"""

import argparse
import json
import tempfile
from pathlib import Path

from markdown_tables import table
from processes import TEXTSTACK, measure, train
from tasks import load_tasks, read


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder with a tasks.toml")
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--labelled", type=int, default=1500, help="rows that keep their labels")
    args = parser.parse_args()
    tasks, lines = load_tasks(args.folder), []
    for name in args.tasks:
        task = tasks[name]
        rows = read(task.train).sample(fraction=1, shuffle=True, seed=0)
        with tempfile.TemporaryDirectory() as folder:
            labelled, unlabelled, model = Path(folder, "a.csv"), Path(folder, "b.csv"), Path(folder, "model")
            rows[: args.labelled].write_csv(labelled)
            rows[args.labelled :].drop(task.label).write_csv(unlabelled)
            scores = []
            for options in (["fast"], ["deep"], ["deep", "--distill", unlabelled]):
                summary, _ = train(labelled, task.label, model, "--metric", task.metric, "--preset", *options)
                scores.append(
                    json.loads(measure(TEXTSTACK, "evaluate", model, task.test, "--json").output)["score"]
                )
        fast, teacher, student = scores
        figures = [f"{score:.4f}" for score in (*scores, summary["cv_score"])]
        lines.append(
            [
                task.name,
                f"{len(rows) - args.labelled:,}",
                *figures,
                f"{(student - fast) / (teacher - fast):.0%}",
            ]
        )
    header = ["Task", "Unlabelled rows", "`fast`", "`deep`", "Student", "Its `cv_score`", "Gain kept"]
    print(table(f"Test scores with {args.labelled:,} labelled rows", header, lines))


if __name__ == "__main__":
    main()
