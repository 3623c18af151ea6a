"""What the `encoder` extra adds to a fresh install, and how long a one-row `predict` then takes."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from processes import measure

ROOT = Path(__file__).parent.parent
REPEATS = 5


def megabytes_in(folder: Path) -> float:
    return (
        sum(file.stat().st_size for file in folder.rglob("*") if file.is_file() and not file.is_symlink())
        / 1e6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        venv, model, row = (Path(scratch, name) for name in ("venv", "model", "row.csv"))
        measure(sys.executable, "-m", "venv", venv)
        sizes = []
        for extra in ("", "[encoder]"):
            measure(venv / "bin/pip", "install", f"{ROOT}{extra}")
            sizes.append(megabytes_in(venv))
        textstack, data = venv / "bin/textstack", ROOT / "examples/tickets.csv"
        # Without the cascade, so that the row is sure to reach the encoder.
        options = "--preset", "deep", "--encoder", args.encoder, "--no-cascade", "--out", model
        measure(textstack, "train", data, "--label", "team", *options)
        row.write_text("".join((ROOT / "examples/tickets-new.csv").read_text().splitlines(True)[:2]))
        seconds = [measure(textstack, "predict", model, row).seconds for _ in range(1 + REPEATS)][1:]
    print(
        f"The core takes {sizes[0]:,.0f} MB, and the extra {sizes[1] - sizes[0]:,.0f} MB more. "
        f"One row is predicted in {statistics.median(seconds):.2f} s."
    )


if __name__ == "__main__":
    main()
