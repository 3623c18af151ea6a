"""`textstack thresholds`"""

from pathlib import Path
from typing import Annotated

from textstack.cli import shared
from textstack.cli.shared import option

_SHOWN = [step / 20 for step in range(1, 20)]
"""Every 0.05, so that one class fits a screen. `--out` has every threshold."""


def thresholds(
    model: shared.ModelFolder,
    out: Annotated[Path | None, option("FILE", "Write the whole sweep to this file.")] = None,
    name: Annotated[str | None, option("CLASS", "Show only this class.", "--class")] = None,
) -> None:
    """Show precision, recall and F1 at each threshold, from the out-of-fold rows."""
    import polars as pl

    from textstack.cli.display import table_lines
    from textstack.io.write import write_table
    from textstack.model.model import load
    from textstack.schema.frames import find_name

    loaded = load(model)
    loaded.require_classes("`textstack thresholds`")
    sweep = loaded.sweep
    table = sweep.table()
    if name is not None:
        table = table.filter(pl.col("class") == find_name("class", name, sweep.names, "the sweep"))
    if out:
        write_table([table], out)
    else:
        coarse = table.filter(pl.col("threshold").is_in(_SHOWN))
        print(table_lines([column.replace("_", " ") for column in coarse.columns], coarse.rows()))
