"""Arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(metavar: str, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def flag(name: str, help: str) -> Any:
    return typer.Option(name, help=help, show_default=False)


ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that `train` wrote.")]
Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A table, a folder of tables or texts, or - for standard input.")
]
AsJson = Annotated[bool, flag("--json", "Print one JSON object on standard output.")]
Label = Annotated[
    list[str] | None, option("COL", "The column to predict. Several make one multi-label target.")
]
Kind = Annotated[
    str | None, option("KIND", "binary, multiclass, multilabel, ordinal or regression. Default: found.")
]
Empty = Annotated[str | None, option("none|unlabelled", "What an empty multi-label cell means.")]
LabelSeparator = Annotated[str | None, option("CHAR", "What joins the labels of a multi-label cell.")]
MemberName = Annotated[str | None, option("NAME", "Use one member or combiner instead of the stack.")]
Threads = Annotated[
    int | None, typer.Option(metavar="N", min=1, help="Cores to use. Default: all.", show_default=False)
]
Cluster = Annotated[str | None, option("ADDRESS", "Run on this Dask scheduler.")]

NoHeader = Annotated[bool, flag("--no-header", "The first line is data. Columns are named 1, 2, ...")]
Encoding = Annotated[str | None, option("NAME", "The file's encoding. Default: detected.")]
Separator = Annotated[str | None, option("CHAR", "What separates the cells. Default: detected.")]
NoQuotes = Annotated[bool, flag("--no-quotes", "Quotation marks are ordinary characters.")]
Sheet = Annotated[str | None, option("NAME", "The workbook's sheet, by name or number.")]

Text = Annotated[list[str] | None, option("COL", "Treat as text. Role options can be repeated.")]
Category = Annotated[list[str] | None, option("COL", "Treat as a category.")]
Number = Annotated[list[str] | None, option("COL", "Treat as a number.")]
Date = Annotated[list[str] | None, option("COL", "Treat as a date.")]
Ignore = Annotated[list[str] | None, option("COL", "Leave out.")]
Use = Annotated[
    list[str] | None, option("COL", "Learn from this column, and from none that is not named so.")
]
Folds = Annotated[int | None, option("N", "The number of folds. Default: 5.")]
Group = Annotated[str | None, option("COL", "Keep rows with the same value in one fold.")]
Seed = Annotated[int | None, option("N", "Default: 0.")]
