"""`textstack predict`"""

from pathlib import Path
from typing import Annotated

from textstack.base.errors import TextstackError
from textstack.cli import shared
from textstack.cli.shared import flag, option

_SHOWN_CLASSES = 20
"""The most often predicted, so that the closing table fits a screen."""


def predict(
    model: shared.ModelFolder,
    data: shared.Data,
    out: Annotated[
        Path | None, option("FILE", ".csv, .tsv, .xlsx, .parquet or .jsonl. Default: standard output.")
    ] = None,
    proba: Annotated[bool, flag("--proba", "Add a p_<class> column for each class.")] = False,
    like: Annotated[
        str | None, option("SAMPLE", "Copy this sample submission's columns and id order.")
    ] = None,
    member: shared.MemberName = None,
    keep: Annotated[bool, flag("--keep", "Keep the input's columns.")] = False,
    confidence: Annotated[bool, flag("--confidence", "Add the probability that the label is right.")] = False,
    top: Annotated[int, option("K", "Add the K likeliest classes.")] = 0,
    abstain: Annotated[
        float | None, option("PRECISION", "Label only rows sure enough for this precision.")
    ] = None,
    threshold: Annotated[
        list[str] | None,
        option("P|CLASS=P", "Give every class, or one, from this probability. Can be repeated."),
    ] = None,
    min_precision: Annotated[
        float | None, option("P", "Use the threshold with the best recall at P.")
    ] = None,
    min_recall: Annotated[
        float | None, option("R", "Use the threshold with the best precision at R.")
    ] = None,
    interval: Annotated[
        float | None, option("SHARE", "For a regression, add the bounds that hold this share of true values.")
    ] = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
    threads: shared.Threads = None,
    cluster: shared.Cluster = None,
) -> None:
    """Predict each row of a table, in order."""
    import numpy as np

    from textstack.base.atomic import check_not_input
    from textstack.base.placement import workers_for
    from textstack.cli.display import Display, table_lines
    from textstack.io.options import ReadOptions
    from textstack.kernels.compile import compile_notice
    from textstack.model.answers import Rule
    from textstack.model.format.folder import MODEL_FILES
    from textstack.model.model import load
    from textstack.model.predictions import Predictor, Wanted
    from textstack.model.streaming import predict_file

    check_not_input(out, "--out", *(model / name for name in MODEL_FILES))
    display, loaded = Display(), load(model)
    wanted = Wanted(
        member=member,
        proba=proba,
        keep=keep,
        confidence=confidence,
        top=top,
        abstain=abstain,
        interval=interval,
        rule=Rule(_thresholds(threshold or []) or None, min_precision, min_recall),
    )
    predictor = Predictor(loaded, wanted, "standard input" if data == "-" else data)
    reading = ReadOptions.from_flags(no_header, encoding, separator, no_quotes, sheet)
    with compile_notice(display), workers_for(threads, cluster, display) as workers:
        rows, counts = predict_file(predictor, data, out, like, reading, display, workers)

    rule = loaded.decisions(member, wanted.rule)[0].describe()
    if "threshold" in rule and (min_precision or min_recall):
        display.note(f"The threshold is {rule['threshold']:g}.")
    shown = np.argsort(-counts, kind="stable")[:_SHOWN_CLASSES]
    lines = [
        [loaded.classes[c], int(counts[c]), float(counts[c] / max(rows, 1)), float(loaded.shares[c])]
        for c in shown
    ]
    if lines:
        display.note(table_lines(["class", "rows", "share", "in training"], lines))
    if least := predictor.least_confidences[0]:
        display.note(f"Rows with a confidence below {least:g} have no label.")
    display.note(f"Predicted {rows:,} rows" + (f" into {out}." if out else "."))


def _thresholds(given: list[str]) -> dict[str | None, float]:
    """By class, with a plain P under None."""
    found: dict[str | None, float] = {}
    for text in given:
        name, equals, value = text.rpartition("=")
        try:
            found[name if equals else None] = float(value)
        except ValueError:
            raise TextstackError(
                f'--threshold takes a probability, as in 0.3 or billing=0.3, not "{text}".'
            ) from None
    return found
