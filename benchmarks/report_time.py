"""The time that the report adds to a training: python benchmarks/report_time.py DATA LABEL"""

import math
import sys
import tempfile
import time

from textstack.base.options import Options
from textstack.base.progress import Deadline, Reporter
from textstack.base.workers import Workers
from textstack.training.files import train_files
from textstack.training.warm import warm_up


def main(data, label):
    taken = {}

    def finish(run, test, draft):
        started = time.perf_counter()
        from textstack.report import Report, render

        Report(render(run)).save(draft / "report.html")
        taken.update(seconds=time.perf_counter() - started, size=(draft / "report.html").stat().st_size)

    with tempfile.TemporaryDirectory() as folder:
        options = Options(data=data, label=label, out=f"{folder}/model")
        warm_up(options)
        training = train_files(options, Reporter(), Workers(), Deadline(math.inf), finish).seconds
    print(
        f"Training {training:.2f} s. Report {taken['seconds']:.3f} s with its imports "
        f"({taken['seconds'] / training:.1%}), {taken['size'] / 1000:.0f} kB."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
