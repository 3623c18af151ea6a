"""How closely the whole command keeps to --time-limit, report included. Other arguments go to `train`."""

import argparse
import json
import tempfile
from pathlib import Path

from markdown_tables import table
from processes import TEXTSTACK, machine, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--limits", nargs="+", default=["fast=3", "standard=8"], metavar="PRESET=SECONDS")
    args, passed_on = parser.parse_known_args()
    lines = []
    for preset, limit in (pair.split("=") for pair in args.limits):
        with tempfile.TemporaryDirectory() as folder:
            options = "--preset", preset, "--time-limit", limit, "--json", "--out", f"{folder}/model"
            # An empty cache, so that encoding is part of the job.
            done = measure(
                TEXTSTACK,
                "train",
                args.data,
                *options,
                *passed_on,
                env={"TEXTSTACK_CACHE": folder},
                quiet=False,
            )
        summary = json.loads(done.output)
        took = f"{done.seconds:.1f} ({done.seconds / float(limit):.0%})"
        lines.append(
            [
                preset,
                limit,
                took,
                f"{summary['rows']:,}",
                str(len(summary["members"])),
                f"{summary['cv_score']:.4f}",
            ]
        )
    header = ["Preset", "Limit, s", "Took, s", "Rows", "Members", "cv_score"]
    print(table(f"{args.data} on {machine()}", header, lines))


if __name__ == "__main__":
    main()
