"""`textstack train`"""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from textstack.cli import shared
from textstack.cli.shared import flag, option


def train(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA...", help="One or more labelled tables.", show_default=False),
    ] = None,
    label: shared.Label = None,
    out: Annotated[str | None, option("MODEL", "The model folder. Default: a new one.")] = None,
    test: Annotated[
        str | None, option("FILE", "Also predict this table, into MODEL/predictions.csv.")
    ] = None,
    like: Annotated[
        str | None, option("SAMPLE", "Shape those predictions like this sample submission.")
    ] = None,
    as_json: shared.AsJson = False,
    config: Annotated[
        Path | None, option("FILE.toml", "Read options from here. Those given here win.")
    ] = None,
    task: shared.Kind = None,
    metric: Annotated[
        str | None, option("NAME", "auc, f1, macro-f1, accuracy, logloss; qwk; rmse, mae or spearman.")
    ] = None,
    positive: Annotated[str | None, option("CLASS", "The class that F1 and thresholds are about.")] = None,
    label_separator: shared.LabelSeparator = None,
    empty: shared.Empty = None,
    preset: Annotated[str | None, option("NAME", "fast, standard (the default), deep or best.")] = None,
    time_limit: Annotated[float | None, option("SECONDS", "End with the best model so far by then.")] = None,
    members: Annotated[str | None, option("A,B", "These members instead of the preset's.")] = None,
    combiner: Annotated[str | None, option("NAME", "auto (the default), linear, vote or lightgbm.")] = None,
    encoder: Annotated[str | None, option("NAME_OR_FOLDER", "A Hugging Face encoder.")] = None,
    no_cascade: Annotated[bool, flag("--no-cascade", "Let the encoder read every row to predict.")] = False,
    tune: Annotated[int | None, option("TRIALS", "Search for settings with this many trials.")] = None,
    distill: Annotated[
        str | None, option("FILE", "Teach linear members with the stack's labels for FILE.")
    ] = None,
    text: shared.Text = None,
    category: shared.Category = None,
    number: shared.Number = None,
    date: shared.Date = None,
    ignore: shared.Ignore = None,
    use: shared.Use = None,
    id: Annotated[str | None, option("COL", "The id to write beside predictions.")] = None,
    pair: Annotated[
        list[str] | None, option("A,B[:ordered]", "Compare these two texts: in either order, or as ordered.")
    ] = None,
    weight: Annotated[str | None, option("COL", "How much each row counts.")] = None,
    folds: shared.Folds = None,
    repeats: Annotated[int | None, option("N", "Validate on N random splits instead.")] = None,
    holdout: Annotated[float | None, option("SHARE", "The share that such a split holds out.")] = None,
    group: shared.Group = None,
    fold_column: Annotated[str | None, option("COL", "Take each row's fold from this column.")] = None,
    order_by: Annotated[str | None, option("COL", "Validate on later rows by this date or number.")] = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    separator: shared.Separator = None,
    no_quotes: shared.NoQuotes = False,
    sheet: shared.Sheet = None,
    seed: shared.Seed = None,
    threads: shared.Threads = None,
    cluster: shared.Cluster = None,
    no_report: Annotated[bool, flag("--no-report", "Do not write report.html.")] = False,
) -> None:
    """Train and score a model, and write its folder."""
    given: dict[str, Any] = {
        name: value
        for name, value in dict(locals()).items()
        if value not in (None, [], ()) and value is not False
    }
    started = time.time()
    from textstack.base.options import Options, read_config

    given.pop("as_json", None)
    if members is not None:
        given["members"] = [name for name in members.split(",") if name.strip()]
    options = Options.of((read_config(given.pop("config")) if config else {}) | given)

    from textstack.cli.training import run_training

    run_training(options, started, as_json, config)
