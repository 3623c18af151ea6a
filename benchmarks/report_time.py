"""The time that the report adds to a training."""

import argparse
import math
import tempfile
import time

from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.training.files import train_files
from textstack.training.warm import warm_up


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="any table that textstack reads")
    parser.add_argument("label", help="the column to predict")
    args = parser.parse_args()
    taken = {}

    def finish(run, test, draft):
        started = time.perf_counter()
        from textstack.report import Report, render

        Report(render(run)).save(draft / "report.html")
        taken.update(seconds=time.perf_counter() - started, size=(draft / "report.html").stat().st_size)

    with tempfile.TemporaryDirectory() as folder:
        options = Options(data=args.data, label=args.label, out=f"{folder}/model")
        warm_up(options)
        training = train_files(options, Reporter(), Workers(), Deadline(math.inf), finish).seconds
    print(
        f"Training {training:.2f} s. Report {taken['seconds']:.3f} s with its imports "
        f"({taken['seconds'] / training:.1%}), {taken['size'] / 1000:.0f} kB."
    )


if __name__ == "__main__":
    main()
