"""How time and memory grow with the rows, the length of the texts and the number of classes.

Give 0 to an option to skip its part. Other arguments go to `textstack train`.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import synthetic
from markdown_tables import table
from processes import TEXTSTACK, Failed, machine, measure, train_warm
from tasks import read

HEADER = ["Job", "Rows", "Seconds", "Microseconds a row", "Peak MB"]


def arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("data", type=Path, help="a UTF-8 CSV or Parquet file; only its text and label columns are used")
    add("--label", default="label")
    add("--text", action="append", help="a text column (repeatable); default: the one with the most text")
    add("--preset", default="fast")
    add("--rows", type=int, nargs="+", default=[100_000, 300_000, 1_000_000], help="rows to train on")
    add("--predict-millions", type=float, nargs="+", default=[1, 5], help="millions of rows to predict")
    add("--documents", type=int, default=500, help="long documents to train on")
    add("--characters", type=int, default=100_000, help="the length of each")
    add("--classes", type=int, default=1000, help="classes of the synthetic table")
    add("--class-rows", type=int, default=50_000, help="its rows")
    return parser.parse_known_args()


def written(batches: Iterable[pl.DataFrame], path: Path) -> Path:
    with path.open("wb") as file:
        for number, batch in enumerate(batches):
            batch.write_csv(file, include_header=number == 0)
    return path


def main() -> None:
    args, passed_on = arguments()
    source = read(args.data)
    strings = source.drop(args.label).select(pl.col(pl.String))
    text = args.text or [max(strings.columns, key=lambda name: strings[name].str.len_chars().sum())]
    source = source.select(*text, args.label)
    lines = []

    def note(job: str, rows: int, seconds: float, peak_mb: float) -> None:
        lines.append([job, f"{rows:,}", f"{seconds:.1f}", f"{1e6 * seconds / rows:,.1f}", f"{peak_mb:,.0f}"])
        print(*lines[-1], sep="; ", file=sys.stderr)

    def fit(job: str, batches: Iterable[pl.DataFrame], label: str) -> Path:
        model = scratch / f"model-{len(lines)}"
        data = written(batches, scratch / "train.csv")
        summary, process = train_warm(data, label, model, "--preset", args.preset, *passed_on)
        note(job, summary["rows"], summary["seconds"], process.peak_mb)
        return model

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        model = fit("Train on the file", [source], args.label)
        for rows in filter(None, args.rows):
            fit("Train on perturbed copies", synthetic.perturbed(source, text, rows, seed=0), args.label)
        for millions in filter(None, args.predict_millions):
            rows, out = round(millions * 1e6), scratch / f"predictions-{millions}.csv"
            data = written(synthetic.perturbed(source.select(text), text, rows, seed=1), scratch / "new.csv")
            process = measure(TEXTSTACK, "predict", model, data, "--out", out)
            if (found := pl.scan_csv(out, infer_schema=False).select(pl.len()).collect().item()) != rows:
                raise Failed(f"{rows:,} rows got {found:,} predictions.")
            note("Predict with the file's model (whole command)", rows, process.seconds, process.peak_mb)
        if args.documents:
            long = synthetic.documents(source, text[0], args.label, args.documents, args.characters)
            fit(f"Train on texts of {args.characters:,} characters", [long], args.label)
        if args.classes:
            fit(
                f"Train on {args.classes:,} classes",
                [synthetic.many_classes(args.class_rows, args.classes)],
                "label",
            )
    print(table(f"`{args.preset}` at scale, on {machine()}", HEADER, lines))


if __name__ == "__main__":
    try:
        main()
    except Failed as error:
        sys.exit(str(error))
