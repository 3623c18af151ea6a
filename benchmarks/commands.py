"""Time whole commands, from start to exit, against the imports that they should beat."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from markdown_tables import table
from processes import TEXTSTACK, Failed, machine, measure, train
from tasks import read

EXAMPLE = Path(__file__).parents[1] / "examples" / "tickets.csv"


def race(name: str, command: list[object], module: str, repeats: int) -> list[str]:
    """Median times of the command and of importing `module`. They take turns, so both meet the same load."""
    commands = [command, [sys.executable, "-c", f"import {module}"]]
    rounds = [[measure(*words).seconds for words in commands] for _ in range(repeats + 1)]
    ours, theirs = map(statistics.median, zip(*rounds[1:], strict=True))
    return [name, f"{ours:.3f}", f"`import {module}`", f"{theirs:.3f}", f"{ours / theirs:.2f}"]


def first_run(preset: str, scratch: Path) -> list[str]:
    """Train on the example table with an empty cache of compiled kernels, then with the cache filled."""
    cache = {"NUMBA_CACHE_DIR": str(scratch / f"cache-{preset}")}
    cold, warm = (
        train(EXAMPLE, "team", scratch / f"{preset}-{turn}", "--preset", preset, env=cache)[1]
        for turn in (1, 2)
    )
    seconds = (cold.seconds, warm.seconds, cold.seconds - warm.seconds)
    return [
        preset,
        *(f"{value:.1f}" for value in seconds),
        "yes" if cold.compiled else "no",
    ]


def size_mb(path: Path) -> str:
    return f"{sum(file.stat().st_size for file in [path, *path.rglob('*')] if file.is_file()) / 1e6:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=EXAMPLE, help="a UTF-8 CSV or Parquet file")
    parser.add_argument("--label", default="team")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--no-first-run", action="store_true", help="skip the slow part, which compiles")
    args = parser.parse_args()

    print(f"Measured on {machine()}, with a `fast` model of {args.data}.\n")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model, rows, exported = scratch / "model", scratch / "rows.csv", scratch / "exported"
        train(args.data, args.label, model, "--preset", "fast")
        read(args.data).drop(args.label).head(100).write_csv(rows)
        races = [
            race("`textstack --help`", [TEXTSTACK, "--help"], "polars", args.repeats),
            race(
                "`predict`, 100 rows",
                [TEXTSTACK, "predict", model, rows],
                "sklearn.linear_model",
                args.repeats,
            ),
        ]
        print(
            table("Whole commands", ["Command", "Seconds", "Against", "Seconds", "Ratio"], races), flush=True
        )
        if not args.no_first_run:
            header = ["Preset", "First run", "Second run", "Compiling", "Says so"]
            firsts = [first_run(preset, scratch) for preset in ("fast", "standard")]
            print(table("First run on the example table, seconds", header, firsts), flush=True)
        measure(TEXTSTACK, "export", model, exported)
        print(table("Size, MB", ["Model folder", "Exported"], [[size_mb(model), size_mb(exported)]]))


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
