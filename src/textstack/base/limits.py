"""The stated limits on input, and their refusals. docs/limits.md explains each."""

from textstack.base.errors import TextstackError

MEGABYTE = 1_000_000
CELL_BYTES = 10 * MEGABYTE
ROW_BYTES = 32 * MEGABYTE
COLUMNS = 2_000
CLASSES = 5_000
SHEET_CELLS = 50_000_000
EXPANSION_RATIO = 200
EXPANSION_ALLOWANCE = 64 * MEGABYTE
"""An archive may always expand to this size, whatever its ratio."""
LOADED_ALLOWANCE = 500 * MEGABYTE
"""A table that is read whole may always take this much memory, however small its file."""


def check_cell(size: int, where: str) -> None:
    if size > CELL_BYTES:
        raise TextstackError(
            f"A cell in {where} is over the limit of {CELL_BYTES // MEGABYTE} MB. Shorten or split that text."
        )


def check_row(size: int, where: str) -> None:
    if size > ROW_BYTES:
        raise TextstackError(
            f"A row in {where} is over the limit of {ROW_BYTES // MEGABYTE} MB ({CELL_BYTES // MEGABYTE} MB "
            "for one cell). Shorten it. If a quote was opened and never closed, give --no-quotes."
        )


def check_columns(count: int, where: str) -> None:
    if count > COLUMNS:
        raise TextstackError(
            f"There are {count:,} columns in {where}, over the limit of {COLUMNS:,}. "
            "Keep the text, the label and the columns that matter."
        )


def check_classes(count: int, label: str) -> None:
    if count > CLASSES:
        raise TextstackError(
            f'The label "{label}" has {count:,} classes, over the limit of {CLASSES:,}. '
            "Check that --label names the right column, or merge the rare classes."
        )


def check_sheet(rows: int, columns: int, where: str) -> None:
    if rows * columns > SHEET_CELLS:
        raise TextstackError(
            f"A sheet in {where} spans {rows:,} rows and {columns:,} columns, over the limit of "
            f"{SHEET_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."
        )


def check_loaded(stored: int, loaded: int, where: str) -> None:
    """For a table held whole in memory. Parquet can store a billion equal rows in a few kilobytes."""
    if loaded > LOADED_ALLOWANCE:
        check_expansion(stored, loaded, where)


def check_expansion(packed: int, unpacked: int, where: str) -> None:
    if unpacked > max(EXPANSION_ALLOWANCE, EXPANSION_RATIO * packed):
        raise TextstackError(
            f"{where} expands to more than {EXPANSION_RATIO} times its size, which is over the limit for an "
            "archive. If you trust it, give the table as a plain CSV file."
        )
